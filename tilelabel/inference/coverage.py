"""How densely and how evenly a scan covers the land, and whether a model has learned from anything like it."""

from typing import NamedTuple

import numpy as np

from api_schemas.model_card import Training
from tilelabel.geometry.voxels import MM_PER_METRE, VoxelGrid

PATCH = 4  # columns; a patch with no points is a gap, and does not count as area
SLACK = 1.5  # a model holds this far past what it learned from
FEWEST_POINTS = 1000  # say little about a scan


class Coverage(NamedTuple):
    points: int
    density: float  # points per m²
    unevenness: float  # the points in a typical point's voxel over those in a typical voxel

    @classmethod
    def of(cls, grid: VoxelGrid, points: int) -> "Coverage":
        """`points` is more than the grid holds if those stand in for others."""
        counts, (x, y) = np.diff(grid.member_start).astype(float), np.divmod(grid.column, grid.columns_y)
        patches = np.count_nonzero(np.bincount(x // PATCH * grid.columns_y + y // PATCH))
        area = patches * (PATCH * grid.width / MM_PER_METRE) ** 2
        return cls(points, float(points / area), float(np.square(counts).mean() / counts.mean() ** 2))


def unlike_training(blocks: list[Coverage], training: Training) -> list[str]:
    """Warnings, judged by the block that the median point lies in."""
    if sum(block.points for block in blocks) < FEWEST_POINTS:
        return []
    table = np.array(blocks)
    density, unevenness = np.quantile(table[:, 1:], 0.5, axis=0, weights=table[:, 0], method="inverted_cdf")
    sparsest, densest = training.densities
    notes = {
        f"the scan has about {density:,.{2 if density < 1 else 0}f} points per m², and the model learned from "
        f"{sparsest:g} to {densest:g}: check the units, and expect more wrong labels": not (
            sparsest / SLACK <= density <= densest * SLACK
        ),
        "the points are far less evenly spread than the model learned from, as in a scan from a tripod or a vehicle: "
        "expect more wrong labels": unevenness > training.unevenness * SLACK,
    }
    return [note for note, applies in notes.items() if applies]
