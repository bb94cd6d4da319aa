"""Nearest neighbours among voxel centres, found by widening rings of columns."""

import numpy as np

from tilelabel.geometry.voxels import VoxelGrid, cell_of
from tilelabel.runtime.kernel import kernel

REACH = 10  # columns; bounds the work for a lone voxel
ANY_REACH = 1 << 30  # columns: no limit
TALL_COLUMN = 256  # voxels; of a taller column, only this many around the query's height are searched

# A candidate is one integer, with the squared distance in the bits above the voxel's index.
# So sorting candidates breaks ties by index, with no branches.
_INDEX_BITS = 26
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_MAX_SQUARED_DISTANCE = (1 << (62 - _INDEX_BITS)) - 1  # mm², about 260 m
_NO_CANDIDATE = 1 << 62


@kernel
def _search_voxels(centres: np.ndarray, query: tuple[int, int, int], start: int, end: int, best: np.ndarray) -> None:
    """Merge the voxels from `start` to `end` into the sorted candidates `best`."""
    x, y, z = query
    for other in range(start, end):
        dx, dy, dz = centres[other, 0] - x, centres[other, 1] - y, centres[other, 2] - z
        squared_distance = min(dx * dx + dy * dy + dz * dz, _MAX_SQUARED_DISTANCE)
        candidate = (squared_distance << _INDEX_BITS) | other
        if candidate < best[-1]:
            for rank in range(len(best)):  # the nearer of each pair stays, and the farther moves on
                best[rank], candidate = min(best[rank], candidate), max(best[rank], candidate)


@kernel
def _search_tall_columns(
    grid: VoxelGrid, query: tuple[int, int, int], first_column: int, last_column: int, best: np.ndarray
) -> None:
    """Merge a run of columns into `best`, taking of a tall one only the voxels around the query's height."""
    for column in range(first_column, last_column + 1):
        start, end = np.int64(grid.column_start[column]), np.int64(grid.column_start[column + 1])
        if end - start > TALL_COLUMN:
            level = start + np.searchsorted(grid.centres[start:end, 2], query[2])
            start = max(start, level - TALL_COLUMN // 2)
            end = min(end, level + TALL_COLUMN // 2)
        _search_voxels(grid.centres, query, int(start), int(end), best)


@kernel
def nearest_neighbours(grid: VoxelGrid, queries: np.ndarray, count: int, reach: int) -> np.ndarray:
    """For (Q, 3) points in mm, (Q, count) voxel indices, nearest first, from within `reach` columns.

    A short row is filled up with its first entry.
    """
    centres = grid.centres
    column_start = grid.column_start
    columns_x, columns_y = grid.columns_x, grid.columns_y
    columns_per_mm = 1 / grid.width
    result = np.empty((len(queries), count), np.int32)
    best = np.empty(count, np.int64)
    for at in range(len(queries)):
        query = (int(queries[at, 0]) + 0, int(queries[at, 1]) + 0, int(queries[at, 2]) + 0)  # + 0 widens to 64 bits
        east, north = query[0] - grid.corner_x, query[1] - grid.corner_y
        x, y = cell_of(east, columns_per_mm), cell_of(north, columns_per_mm)
        inside_x, inside_y = east - x * grid.width, north - y * grid.width
        to_column_border = min(inside_x, inside_y, grid.width - inside_x, grid.width - inside_y)
        last_ring = min(reach, max(x, y, columns_x - x, columns_y - y))

        best[:] = _NO_CANDIDATE
        for ring in range(1, last_ring + 1):
            for row in range(max(x - ring, 0), min(x + ring + 1, columns_x)):
                # A ring's inner rows add only their two ends. The first ring takes the centre too.
                is_whole_row = ring == 1 or abs(row - x) == ring
                for side in range(1 if is_whole_row else 2):
                    first_y = y + ring if side else y - ring
                    last_y = y + ring if is_whole_row else first_y
                    first_column = row * columns_y + max(first_y, 0)
                    last_column = row * columns_y + min(last_y, columns_y - 1)
                    if first_column > last_column:
                        continue
                    start, end = column_start[first_column], column_start[last_column + 1]
                    if end - start > TALL_COLUMN:
                        _search_tall_columns(grid, query, first_column, last_column, best)
                    elif end > start:
                        _search_voxels(centres, query, start, end, best)
            searched_radius = ring * grid.width + to_column_border
            if (best[-1] >> _INDEX_BITS) < searched_radius**2:
                break
        for rank in range(count):
            candidate = best[0] if best[rank] == _NO_CANDIDATE else best[rank]
            result[at, rank] = candidate & _INDEX_MASK
    return result
