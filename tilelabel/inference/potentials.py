"""The papers' voting: crop after crop, each around the voxel that has been seen least."""

from collections.abc import Iterator

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.block_store import Block
from tilelabel.geometry.hashing import scramble_rows
from tilelabel.geometry.voxels import MM_PER_METRE, VoxelGrid
from tilelabel.inference.network import Network, Request
from tilelabel.inference.rotation import rotated_inputs

SMOOTHING = 0.95  # the share of a point's probabilities that outlasts a further crop
_JITTER = 0.035  # of a crop's radius, on each axis
_FIRST_POTENTIAL = 1e-3


def crop_around(centres: np.ndarray, middle: np.ndarray, settings: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of a crop, and their squared distances from its middle over its squared radius. All in mm."""
    offsets = centres - middle.astype(np.float32)
    squares = np.einsum("ij,ij->i", offsets, offsets)
    limit = _squared_radius(squares, settings)
    inside = np.flatnonzero(squares <= limit)
    return inside, squares[inside] / limit


def _squared_radius(squares: np.ndarray, settings: Preprocessing) -> float:
    if settings.crop_radius:
        return (settings.crop_radius * MM_PER_METRE) ** 2
    if len(squares) <= settings.crop_voxels:
        return np.inf
    return float(np.partition(squares, settings.crop_voxels - 1)[settings.crop_voxels - 1])


def plan_crops(centres: np.ndarray, wanted: np.ndarray, votes: int, settings: Preprocessing) -> list[np.ndarray]:
    """The middles of crops that raise the potential of every `wanted` voxel above `votes` - 0.5.

    The plan is finite: each crop adds nearly 1 to the lowest potential, and none falls.
    """
    potentials = np.full(len(centres), np.inf)
    potentials[wanted] = _FIRST_POTENTIAL * scramble_rows(centres[wanted])
    rng, middles = np.random.default_rng(0), []
    while potentials[lowest := potentials.argmin()] <= votes - 0.5:
        squares = np.square(centres - centres[lowest], dtype=np.float32).sum(1)
        radius = np.sqrt(min(_squared_radius(squares, settings), squares.max()))
        middles.append(centres[lowest] + rng.uniform(-_JITTER, _JITTER, 3) * radius)
        inside, shares = crop_around(centres, middles[-1], settings)
        potentials[inside] += np.square(1 - shares)
    return middles


def add_crop_votes(
    block: Block, grid: VoxelGrid, voters: np.ndarray, sums: np.ndarray, network: Network, votes: int
) -> Iterator[float]:
    """Add `votes` whole votes to each voter's row of `sums`. After each crop, yield its share of the work."""
    settings, voxel_of_voter = network.card.preprocessing, grid.voxel_of_point[voters]
    middles = plan_crops(grid.centres, np.unique(voxel_of_voter), votes, settings)
    smoothed = np.zeros_like(sums)
    for rotation, middle in enumerate(middles):
        is_inside = np.zeros(len(grid.centres), bool)
        is_inside[crop_around(grid.centres, middle, settings)[0]] = True
        rows, seen = np.flatnonzero(is_inside[grid.voxel_of_point]), np.flatnonzero(is_inside[voxel_of_voter])
        points, latest = rows.searchsorted(voters[seen]).astype(np.int32), np.zeros_like(sums[seen])
        network.add_probabilities([Request(rotated_inputs(block, rows, rotation, settings), points, latest)])
        smoothed[seen] = SMOOTHING * smoothed[seen] + (1 - SMOOTHING) * latest
        yield 1 / len(middles)
    sums += votes * smoothed / smoothed.sum(1, keepdims=True)
