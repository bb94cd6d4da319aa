"""The voxel pyramid that the networks run on: ever coarser levels, and the indices that link them."""

import math
from dataclasses import dataclass

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.geometry.hashing import scramble_rows
from tilelabel.geometry.neighbours import ANY_REACH, REACH, nearest_neighbours
from tilelabel.geometry.voxels import MM_PER_METRE, VoxelGrid, voxelize
from tilelabel.runtime.kernel import kernel

RADIUS = 2.5  # voxel widths: the reach of a kernel-point convolution
_RANDOM_THINNING = 4  # a level of a random pyramid keeps one voxel in so many


@dataclass
class Pyramid:
    """Lists of arrays, from the finest level to the coarsest. `pools` and `parents` link level l to level l + 1.

    Rows of indices are sorted nearest first, and a short row is filled up with its first entry.
    """

    positions: list[np.ndarray]  # (V[l], 3) float32 metres from the block's middle
    neighbours: list[np.ndarray]  # (V[l], K) into level l
    pools: list[np.ndarray]  # (V[l + 1], K) into level l
    parents: list[np.ndarray]  # (V[l],) into level l + 1


def build_pyramid(grid: VoxelGrid, settings: Preprocessing) -> Pyramid:
    """The pyramid whose finest level is `grid`. Each level's voxels are twice as large as the last one's."""
    is_random = settings.pyramid == "random"
    coarsen = _thin_at_random if is_random else voxelize
    grids = [grid]
    for level in range(1, settings.levels):
        width, height = (size << level for size in settings.voxel_mm)
        grids.append(coarsen(grids[-1].centres, width, height))

    count = settings.neighbours
    reach = ANY_REACH if is_random else REACH
    # Neighbours beyond RADIUS may stay: they are out of every kernel point's reach.
    neighbours = [nearest_neighbours(each, each.centres, count, reach) for each in grids]

    pools = []
    parents = []
    for level in range(len(grids) - 1):
        fine, coarse = grids[level], grids[level + 1]
        if settings.pyramid == "voxel":
            pools.append(neighbours[level][_central_members(coarse, fine.centres)])
            parents.append(coarse.voxel_of_point)
        else:
            pool = nearest_neighbours(fine, coarse.centres, count, reach)
            pools.append(pool if is_random else _within_radius(pool, fine, coarse.centres))
            parents.append(nearest_neighbours(coarse, fine.centres, 1, ANY_REACH).ravel())

    middle = np.median(grids[-1].centres, axis=0).astype(np.int32)
    positions = [(each.centres - middle).astype(np.float32) / MM_PER_METRE for each in grids]
    return Pyramid(positions, neighbours, pools, parents)


def _thin_at_random(centres: np.ndarray, width: int, height: int) -> VoxelGrid:
    """A grid of a pseudo-random quarter of the centres. It sorts them into columns for the search, and merges none."""
    shuffled = np.argsort(scramble_rows(centres), kind="stable")
    kept_count = math.ceil(len(centres) / _RANDOM_THINNING)
    kept = centres[np.sort(shuffled[:kept_count])]
    grid = voxelize(kept, width, height)
    return grid._replace(centres=kept[grid.members], column_start=grid.member_start[grid.column_start])


def _within_radius(indices: np.ndarray, grid: VoxelGrid, queries: np.ndarray) -> np.ndarray:
    """The (Q, K) neighbours of the queries, with the nearest in place of those beyond RADIUS."""
    distances = np.linalg.norm(grid.centres[indices] - queries[:, None], axis=2)
    return np.where(distances <= RADIUS * grid.width, indices, indices[:, :1])


@kernel
def _central_members(coarse: VoxelGrid, fine_centres: np.ndarray) -> np.ndarray:
    """For each coarse voxel, the fine voxel nearest to its centre."""
    result = np.empty(len(coarse.centres), np.int32)
    for voxel in range(len(result)):
        nearest = np.inf
        for at in range(coarse.member_start[voxel], coarse.member_start[voxel + 1]):
            member = coarse.members[at]
            squared_distance = 0.0
            for axis in range(3):
                squared_distance += float(fine_centres[member, axis] - coarse.centres[voxel, axis]) ** 2
            if squared_distance < nearest:
                nearest = squared_distance
                result[voxel] = member
    return result


def join_pyramids(pyramids: list[Pyramid]) -> Pyramid:
    """One pyramid of several blocks, with no links between them."""
    if len(pyramids) == 1:
        return pyramids[0]
    levels = len(pyramids[0].positions)
    joined = Pyramid(positions=[], neighbours=[], pools=[], parents=[])
    for level in range(levels):
        positions = [pyramid.positions[level] for pyramid in pyramids]
        joined.positions.append(np.concatenate(positions))
        joined.neighbours.append(_join_indices([pyramid.neighbours[level] for pyramid in pyramids], positions))
        if level + 1 < levels:
            coarser = [pyramid.positions[level + 1] for pyramid in pyramids]
            joined.pools.append(_join_indices([pyramid.pools[level] for pyramid in pyramids], positions))
            joined.parents.append(_join_indices([pyramid.parents[level] for pyramid in pyramids], coarser))
    return joined


def _join_indices(indices: list[np.ndarray], targets: list[np.ndarray]) -> np.ndarray:
    """Each block's indices into its own target array, as one array of indices into the concatenated targets."""
    shifted = []
    start = 0
    for own_indices, target in zip(indices, targets, strict=True):
        shifted.append(own_indices + start)
        start += len(target)
    return np.concatenate(shifted)
