"""The pyramid: ever fewer voxels, and the indices that link its levels."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.geometry.hashing import scramble_rows
from tilelabel.geometry.neighbours import ANY_REACH, REACH, nearest_neighbours
from tilelabel.geometry.voxels import MM_PER_METRE, VoxelGrid, voxelize
from tilelabel.runtime.kernel import kernel

RADIUS = 2.5  # voxel widths: the reach of a kernel-point convolution


@dataclass
class Pyramid:
    """Lists run from the finest level to the coarsest; the last two link level l to level l + 1.

    Rows of indices are sorted nearest first, and a short row is filled up with its first entry.
    """

    positions: list[np.ndarray]  # (V[l], 3) float32 metres from the block's middle
    neighbours: list[np.ndarray]  # (V[l], K) into level l
    pools: list[np.ndarray]  # (V[l + 1], K) into level l
    parents: list[np.ndarray]  # (V[l],) into level l + 1


def build_pyramid(grid: VoxelGrid, settings: Preprocessing) -> Pyramid:
    is_random, count = settings.pyramid == "random", settings.neighbours
    grids = [grid]
    for level in range(1, settings.levels):
        width, height = (size << level for size in settings.voxel_mm)
        grids.append((_random_quarter if is_random else voxelize)(grids[-1].centres, width, height))
    # Neighbours beyond RADIUS may stay: they are out of every kernel point's reach.
    neighbours = [nearest_neighbours(each, each.centres, count, ANY_REACH if is_random else REACH) for each in grids]
    pools, parents = [], []
    for near, (fine, coarse) in zip(neighbours, pairwise(grids), strict=False):
        if settings.pyramid == "voxel":
            pools.append(near[_central_members(coarse, fine.centres)])
            parents.append(coarse.voxel_of_point)
        else:
            pool = nearest_neighbours(fine, coarse.centres, count, ANY_REACH if is_random else REACH)
            pools.append(pool if is_random else _within_radius(pool, fine, coarse.centres))
            parents.append(nearest_neighbours(coarse, fine.centres, 1, ANY_REACH).ravel())
    middle = np.median(grids[-1].centres, axis=0).astype(np.int32)
    positions = [(each.centres - middle).astype(np.float32) / MM_PER_METRE for each in grids]
    return Pyramid(positions, neighbours, pools, parents)


def _random_quarter(centres: np.ndarray, width: int, height: int) -> VoxelGrid:
    """A grid that sorts the survivors into columns, for the search, without merging any."""
    survivors = centres[np.sort(np.argsort(scramble_rows(centres), kind="stable")[: -(-len(centres) // 4)])]
    grid = voxelize(survivors, width, height)
    return grid._replace(centres=survivors[grid.members], column_start=grid.member_start[grid.column_start])


def _within_radius(indices: np.ndarray, grid: VoxelGrid, queries: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(grid.centres[indices] - queries[:, None], axis=2)
    return np.where(distances <= RADIUS * grid.width, indices, indices[:, :1])


@kernel
def _central_members(coarse: VoxelGrid, fine_centres: np.ndarray) -> np.ndarray:
    """For each coarse voxel, the fine voxel nearest to its centre."""
    result = np.empty(len(coarse.centres), np.int32)
    for voxel in range(len(result)):
        nearest = np.inf
        for at in range(coarse.member_start[voxel], coarse.member_start[voxel + 1]):
            member, distance = coarse.members[at], 0.0
            for axis in range(3):
                distance += float(fine_centres[member, axis] - coarse.centres[voxel, axis]) ** 2
            if distance < nearest:
                nearest, result[voxel] = distance, member
    return result


def join_pyramids(pyramids: list[Pyramid]) -> Pyramid:
    """One graph of several blocks, with no edges between them."""
    if len(pyramids) == 1:
        return pyramids[0]
    sizes = np.array([[len(level) for level in pyramid.positions] for pyramid in pyramids], np.int32)
    starts, levels = sizes.cumsum(0, np.int32) - sizes, sizes.shape[1]

    def indices(arrays: list[np.ndarray], into_level: int) -> np.ndarray:
        return np.concatenate([array + start for array, start in zip(arrays, starts[:, into_level], strict=True)])

    return Pyramid(
        [np.concatenate([pyramid.positions[level] for pyramid in pyramids]) for level in range(levels)],
        [indices([pyramid.neighbours[level] for pyramid in pyramids], level) for level in range(levels)],
        [indices([pyramid.pools[level] for pyramid in pyramids], level) for level in range(levels - 1)],
        [indices([pyramid.parents[level] for pyramid in pyramids], level + 1) for level in range(levels - 1)],
    )
