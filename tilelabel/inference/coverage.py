"""How densely and how evenly a scan covers the land, and whether a model has learned from anything like it."""

from typing import NamedTuple

import numpy as np

from api_schemas.model_card import Training
from tilelabel.geometry.voxels import MM_PER_METRE, VoxelGrid

FEWEST_POINTS = 1000  # fewer say little about a scan
_PATCH = 4  # columns along a side; a patch with no points is a gap, and does not count as area
_TOLERANCE = 1.5  # the factor by which a scan may differ from the training data without a warning


class Coverage(NamedTuple):
    """The density and evenness of one block's points."""

    points: int
    density: float  # points per m²
    unevenness: float  # the points in a typical point's voxel over those in a typical voxel

    @classmethod
    def of(cls, grid: VoxelGrid, points: int) -> "Coverage":
        """The coverage of a voxelized block. If it was subsampled, `points` is more than the grid holds."""
        x, y = np.divmod(grid.column, grid.columns_y)
        patch_of_voxel = x // _PATCH * grid.columns_y + y // _PATCH
        occupied_patches = np.count_nonzero(np.bincount(patch_of_voxel))
        area = occupied_patches * (_PATCH * grid.width / MM_PER_METRE) ** 2

        voxel_points = np.diff(grid.member_start).astype(float)
        unevenness = np.square(voxel_points).mean() / voxel_points.mean() ** 2
        return cls(points, float(points / area), float(unevenness))


def unlike_training(blocks: list[Coverage], training: Training) -> list[str]:
    """Warnings if a scan's density or evenness, as a median over its points, is unlike the model's training data."""
    if sum(block.points for block in blocks) < FEWEST_POINTS:
        return []
    table = np.array(blocks)
    density, unevenness = np.quantile(table[:, 1:], 0.5, axis=0, weights=table[:, 0], method="inverted_cdf")
    sparsest, densest = training.densities

    warnings = []
    if not sparsest / _TOLERANCE <= density <= densest * _TOLERANCE:
        decimals = 2 if density < 1 else 0
        warnings.append(
            f"the scan has about {density:,.{decimals}f} points per m², and the model learned from "
            f"{sparsest:g} to {densest:g}: check the units, and expect more wrong labels"
        )
    if unevenness > training.unevenness * _TOLERANCE:
        warnings.append(
            "the points are far less evenly spread than the model learned from, "
            "as in a scan from a tripod or a vehicle: expect more wrong labels"
        )
    return warnings
