"""Potential voting, as in the papers: crop after crop, each around the voxel that has been seen least.

A voxel's potential measures how often, and how centrally, it has been in a crop.
"""

from collections.abc import Iterator

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.block_store import Block
from tilelabel.geometry.hashing import scramble_rows
from tilelabel.geometry.voxels import MM_PER_METRE, VoxelGrid
from tilelabel.inference.network import Network, Request
from tilelabel.inference.rotation import rotated_inputs
from tilelabel.inference.vote_weights import crop_average

_JITTER = 0.035  # of a crop's radius, on each axis
_MAX_INITIAL_POTENTIAL = 1e-3  # only breaks ties


def crop_around(centres: np.ndarray, middle: np.ndarray, settings: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of the crop around `middle`, and their squared distances from it over the squared radius.

    `centres` is (V, 3) and `middle` is (3,), in mm.
    """
    offsets = centres - middle.astype(np.float32)
    squared_distances = np.einsum("ij,ij->i", offsets, offsets)
    squared_radius = _squared_radius(squared_distances, settings)
    inside = np.flatnonzero(squared_distances <= squared_radius)
    return inside, squared_distances[inside] / squared_radius


def _squared_radius(squared_distances: np.ndarray, settings: Preprocessing) -> float:
    """In mm²: the model's fixed radius, or else one that takes in `crop_voxels` voxels."""
    if settings.crop_radius:
        return (settings.crop_radius * MM_PER_METRE) ** 2
    if len(squared_distances) <= settings.crop_voxels:
        return np.inf
    last = settings.crop_voxels - 1
    return float(np.partition(squared_distances, last)[last])


def plan_crops(centres: np.ndarray, wanted: np.ndarray, votes: int, settings: Preprocessing) -> list[np.ndarray]:
    """The (3,) middles, in mm, of crops that raise the potential of every `wanted` voxel above `votes` - 0.5.

    The plan is finite: each crop adds nearly 1 to the lowest potential, and none falls.
    """
    potentials = np.full(len(centres), np.inf)
    potentials[wanted] = _MAX_INITIAL_POTENTIAL * scramble_rows(centres[wanted])
    random = np.random.default_rng(0)
    middles = []
    while potentials.min() <= votes - 0.5:
        least_seen = centres[potentials.argmin()]
        squared_distances = np.square(centres - least_seen, dtype=np.float32).sum(axis=1)
        radius = np.sqrt(min(_squared_radius(squared_distances, settings), squared_distances.max()))
        middle = least_seen + random.uniform(-_JITTER, _JITTER, 3) * radius
        middles.append(middle)
        inside, relative_squares = crop_around(centres, middle, settings)
        potentials[inside] += np.square(1 - relative_squares)
    return middles


def add_crop_votes(
    block: Block, grid: VoxelGrid, points: np.ndarray, sums: np.ndarray, network: Network, votes: int
) -> Iterator[float]:
    """Add `votes` whole votes on the block's `points` to their (len(points), classes) `sums`.

    After each crop, it yields the crop's share of the work.
    """
    settings = network.card.preprocessing
    voxels = grid.voxel_of_point[points]
    middles = plan_crops(grid.centres, np.unique(voxels), votes, settings)
    running = np.zeros_like(sums)
    for rotation, middle in enumerate(middles):
        crop_voxels, _ = crop_around(grid.centres, middle, settings)
        is_in_crop = np.zeros(len(grid.centres), bool)
        is_in_crop[crop_voxels] = True
        block_rows = np.flatnonzero(is_in_crop[grid.voxel_of_point])
        seen = np.flatnonzero(is_in_crop[voxels])  # rows of `points`
        seen_in_crop = block_rows.searchsorted(points[seen]).astype(np.int32)

        inputs = rotated_inputs(block, block_rows, rotation, settings)
        latest = np.zeros_like(sums[seen])
        network.add_probabilities([Request(inputs, seen_in_crop, latest)])
        running[seen] = crop_average(running[seen], latest)
        yield 1 / len(middles)
    sums += votes * running / running.sum(axis=1, keepdims=True)
