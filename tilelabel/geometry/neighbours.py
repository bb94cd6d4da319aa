"""Nearest neighbours among voxel centres, found by widening rings of columns."""

import numpy as np

from tilelabel.geometry.voxels import VoxelGrid, cell_of
from tilelabel.runtime.kernel import kernel

REACH = 10  # columns; bounds the work for a lone voxel
ANY_REACH = 1 << 30
TALL_COLUMN = 256  # voxels; of a taller column, only this many around the query's height are searched

# A candidate is one integer, squared distance above index: sorting breaks ties by index, with no branches.
_INDEX_BITS = 26
_FARTHEST = (1 << (62 - _INDEX_BITS)) - 1  # mm², about 260 m
_NOBODY = 1 << 62


@kernel
def _offer(centres: np.ndarray, query: tuple[int, int, int], start: int, end: int, best: np.ndarray) -> None:
    """Merge the voxels from start to end into the sorted candidates `best`."""
    x, y, z = query
    for other in range(start, end):
        dx, dy, dz = centres[other, 0] - x, centres[other, 1] - y, centres[other, 2] - z
        candidate = min(dx * dx + dy * dy + dz * dz, _FARTHEST) << _INDEX_BITS | other
        if candidate < best[-1]:
            for rank in range(len(best)):
                best[rank], candidate = min(best[rank], candidate), max(best[rank], candidate)


@kernel
def _offer_tall(
    grid: VoxelGrid, query: tuple[int, int, int], first_column: int, last_column: int, best: np.ndarray
) -> None:
    for column in range(first_column, last_column + 1):
        start, end = np.int64(grid.column_start[column]), np.int64(grid.column_start[column + 1])
        if end - start > TALL_COLUMN:
            level = start + np.searchsorted(grid.centres[start:end, 2], query[2])
            start, end = max(start, level - TALL_COLUMN // 2), min(end, level + TALL_COLUMN // 2)
        _offer(grid.centres, query, int(start), int(end), best)


@kernel
def nearest_neighbours(grid: VoxelGrid, queries: np.ndarray, count: int, reach: int) -> np.ndarray:
    """(Q, count) voxel indices, nearest first, from within `reach` columns. The nearest pads a short list."""
    centres, column_start, columns_y = grid.centres, grid.column_start, grid.columns_y
    result = np.empty((len(queries), count), np.int32)
    best, per_width = np.empty(count, np.int64), 1 / grid.width
    for at in range(len(queries)):
        query = (int(queries[at, 0]) + 0, int(queries[at, 1]) + 0, int(queries[at, 2]) + 0)  # widened to 64 bits
        x, y = cell_of(query[0] - grid.corner_x, per_width), cell_of(query[1] - grid.corner_y, per_width)
        inside_x, inside_y = query[0] - grid.corner_x - x * grid.width, query[1] - grid.corner_y - y * grid.width
        to_border = min(inside_x, inside_y, grid.width - inside_x, grid.width - inside_y)
        best[:] = _NOBODY
        for ring in range(1, min(reach, max(x, y, grid.columns_x - x, columns_y - y)) + 1):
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
                        _offer_tall(grid, query, first, last, best)
                    elif end > start:
                        _offer(centres, query, start, end, best)
            if best[-1] >> _INDEX_BITS < (ring * grid.width + to_border) ** 2:
                break
        for rank in range(count):
            result[at, rank] = best[0 if best[rank] == _NOBODY else rank] & ((1 << _INDEX_BITS) - 1)
    return result
