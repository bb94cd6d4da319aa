"""The kNN pyramid: ever coarser voxels, and the indices that link them."""

from dataclasses import dataclass

import numpy as np

from tilelabel.geometry.kernel import kernel
from tilelabel.geometry.neighbours import nearest_neighbours
from tilelabel.geometry.voxels import MM_PER_METRE, VoxelGrid, voxelize


@dataclass
class Pyramid:
    """Lists run from the finest level to the coarsest; the last two link level l to level l + 1."""

    positions: list[np.ndarray]  # (V[l], 3) float32 metres from the block's middle
    neighbours: list[np.ndarray]  # (V[l], K) into level l
    pools: list[np.ndarray]  # (V[l + 1], K) into level l
    parents: list[np.ndarray]  # (V[l],) into level l + 1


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


def build_pyramid(grid: VoxelGrid, voxel_height: int, levels: int, neighbour_count: int) -> Pyramid:
    """Double the voxels of `grid` level by level, which quarters the voxels on a surface."""
    grids = [grid]
    for level in range(1, levels):
        grids.append(voxelize(grids[-1].centres, grid.width << level, voxel_height << level))
    neighbours = [nearest_neighbours(level_grid, neighbour_count) for level_grid in grids]
    middle = np.median(grids[-1].centres, axis=0).astype(np.int32)
    return Pyramid(
        positions=[(level_grid.centres - middle).astype(np.float32) / MM_PER_METRE for level_grid in grids],
        neighbours=neighbours,
        pools=[
            neighbours[level][_central_members(grids[level + 1], grids[level].centres)] for level in range(levels - 1)
        ],
        parents=[coarse.voxel_of_point for coarse in grids[1:]],
    )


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
