"""Nearest neighbours among voxel centres, found by widening rings of columns."""

import numpy as np

from tilelabel.geometry.kernel import kernel
from tilelabel.geometry.voxels import VoxelGrid

REACH = 10  # columns; bounds the work for a lone voxel
TALL_COLUMN = 256  # voxels; of a taller column, only this many around the query's height are searched

# A candidate is one integer, squared distance above index: sorting breaks ties by index, with no branches.
_INDEX_BITS = 26
_FARTHEST = (1 << (62 - _INDEX_BITS)) - 1  # mm², about 260 m
_NOBODY = 1 << 62


@kernel
def _offer(centres: np.ndarray, voxel: int, start: int, end: int, best: np.ndarray) -> None:
    """Merge the voxels from start to end into the sorted candidates `best`."""
    x, y, z = np.int64(centres[voxel, 0]), np.int64(centres[voxel, 1]), np.int64(centres[voxel, 2])
    for other in range(start, end):
        dx, dy, dz = centres[other, 0] - x, centres[other, 1] - y, centres[other, 2] - z
        candidate = min(dx * dx + dy * dy + dz * dz, _FARTHEST) << _INDEX_BITS | other
        if candidate < best[-1]:
            for rank in range(len(best)):
                best[rank], candidate = min(best[rank], candidate), max(best[rank], candidate)


@kernel
def _offer_tall(grid: VoxelGrid, voxel: int, first_column: int, last_column: int, best: np.ndarray) -> None:
    for column in range(first_column, last_column + 1):
        start, end = np.int64(grid.column_start[column]), np.int64(grid.column_start[column + 1])
        if end - start > TALL_COLUMN:
            level = start + np.searchsorted(grid.centres[start:end, 2], grid.centres[voxel, 2])
            start, end = max(start, level - TALL_COLUMN // 2), min(end, level + TALL_COLUMN // 2)
        _offer(grid.centres, voxel, int(start), int(end), best)


@kernel
def nearest_neighbours(grid: VoxelGrid, count: int) -> np.ndarray:
    """(V, count) voxel indices, nearest first. A voxel is its own first neighbour, and pads a short list."""
    centres, column_start, columns_y = grid.centres, grid.column_start, grid.columns_y
    result = np.empty((len(centres), count), np.int32)
    best = np.empty(count, np.int64)
    for voxel in range(len(centres)):
        x, y = divmod(grid.column[voxel], columns_y)
        inside_x = centres[voxel, 0] - grid.corner_x - x * grid.width
        inside_y = centres[voxel, 1] - grid.corner_y - y * grid.width
        to_border = min(inside_x, inside_y, grid.width - inside_x, grid.width - inside_y)
        best[:] = _NOBODY
        for ring in range(1, REACH + 1):
            for row in range(max(x - ring, 0), min(x + ring + 1, grid.columns_x)):
                # Inner rows add only their two ends; the first ring takes the centre too.
                whole = ring == 1 or abs(row - x) == ring
                for side in range(1 if whole else 2):
                    first = y + ring if side else y - ring
                    last = y + ring if whole else first
                    first, last = row * columns_y + max(first, 0), row * columns_y + min(last, columns_y - 1)
                    if first > last:
                        continue
                    start, end = column_start[first], column_start[last + 1]
                    if end - start > TALL_COLUMN:
                        _offer_tall(grid, voxel, first, last, best)
                    elif end > start:
                        _offer(centres, voxel, start, end, best)
            if best[-1] >> _INDEX_BITS < (ring * grid.width + to_border) ** 2:
                break
        for rank in range(count):
            result[voxel, rank] = voxel if best[rank] == _NOBODY else best[rank] & ((1 << _INDEX_BITS) - 1)
    return result
