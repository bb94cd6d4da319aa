"""Rasters of a block's lowest and highest points, against which the features measure heights."""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.planes import NO_POINTS, add_point, fit_plane
from tilelabel.geometry.voxels import VoxelGrid, cell_of
from tilelabel.runtime.kernel import kernel

OPENING_RADII = (1, 2, 4, 9, 20)  # columns; an opening removes whatever is narrower than 2r + 1
NEARBY = 3  # columns
EMPTY = 1 << 30  # mm: above any point


class Surfaces(NamedTuple):
    """Heights in mm. Rasters are flat, and indexed by `VoxelGrid.column` unless noted."""

    is_pit: np.ndarray  # (V,) lies far below its neighbours, as low noise does
    lowest: np.ndarray  # pits left out, unless the column holds nothing else
    highest: np.ndarray
    lowest_nearby: np.ndarray
    highest_nearby: np.ndarray
    openings: np.ndarray  # (len(OPENING_RADII), columns)
    floor: np.ndarray  # (columns, 4): height at the column's corner, slope x, slope y, roughness
    quarters: np.ndarray  # (columns, 4, 2): lowest and highest point of each quarter of a column


@kernel
def minimum_filter(raster: np.ndarray, radius: int) -> np.ndarray:
    """Minimum over square windows. Each pass triples the window, so the cost grows with log(radius)."""
    rows, columns = raster.shape
    result, across = raster.copy(), np.empty_like(raster)
    covered = 0
    while covered < radius:
        step = min(2 * covered + 1, radius - covered)
        for row in range(rows):
            before, after = max(row - step, 0), min(row + step, rows - 1)
            for column in range(columns):
                across[row, column] = min(result[before, column], result[row, column], result[after, column])
        for row in range(rows):
            for column in range(columns):
                before, after = max(column - step, 0), min(column + step, columns - 1)
                result[row, column] = min(across[row, before], across[row, column], across[row, after])
        covered += step
    return result


@kernel
def quarter_of(grid_x: int, grid_y: int, halves_per_mm: float) -> int:
    """Which quarter of its column holds a point, given its offset from the grid's corner."""
    return (cell_of(grid_x, halves_per_mm) & 1) * 2 + (cell_of(grid_y, halves_per_mm) & 1)


@kernel
def _find_pits(grid: VoxelGrid, neighbours: np.ndarray) -> np.ndarray:
    """A pit has at most one neighbour that is not steeply above it."""
    centres = grid.centres
    is_pit = np.empty(len(centres), np.bool_)
    for voxel in range(len(centres)):
        steep = 0
        for rank in range(1, neighbours.shape[1]):
            other = neighbours[voxel, rank]
            dx, dy = float(centres[other, 0] - centres[voxel, 0]), float(centres[other, 1] - centres[voxel, 1])
            rise = centres[other, 2] - centres[voxel, 2] - 0.4 * grid.width
            steep += (rise > 0) & (4 * rise * rise > dx * dx + dy * dy)
        is_pit[voxel] = steep >= neighbours.shape[1] - 2
    return is_pit


@kernel
def _fit_floor(grid: VoxelGrid, lowest: np.ndarray, bottom_voxel: np.ndarray) -> np.ndarray:
    """A plane through the bottom voxels of 3 x 3 columns: a reference for low plants that follows slopes."""
    floor = np.zeros((len(lowest), 4), np.float32)
    for column in range(len(lowest)):
        if bottom_voxel[column] < 0:
            continue
        x, y = divmod(column, grid.columns_y)
        corner_x, corner_y = grid.corner_x + x * grid.width, grid.corner_y + y * grid.width
        sums = NO_POINTS
        for row in range(max(x - 1, 0), min(x + 2, grid.columns_x)):
            for other in range(row * grid.columns_y + max(y - 1, 0), row * grid.columns_y + min(y + 2, grid.columns_y)):
                voxel = bottom_voxel[other]
                if voxel >= 0 and abs(lowest[other] - lowest[column]) < 1.25 * grid.width:
                    dx, dy = grid.centres[voxel, 0] - corner_x, grid.centres[voxel, 1] - corner_y
                    sums = add_point(sums, float(dx), float(dy), float(lowest[other] - lowest[column]))
        plane = fit_plane(sums, float(grid.width))
        floor[column, 0], floor[column, 1] = plane.height + lowest[column], plane.slope_x
        floor[column, 2], floor[column, 3] = plane.slope_y, plane.roughness
    return floor


@kernel
def build_surfaces(xyz: np.ndarray, grid: VoxelGrid, neighbours: np.ndarray) -> Surfaces:
    shape, columns = (grid.columns_x, grid.columns_y), grid.columns_x * grid.columns_y
    is_pit = _find_pits(grid, neighbours)
    lowest, highest = np.full(columns, EMPTY, np.int32), np.full(columns, -EMPTY, np.int32)
    supported = np.full(columns, EMPTY, np.int32)
    bottom_voxel = np.full(columns, -1, np.int32)
    quarters = np.empty((columns, 4, 2), np.int32)
    quarters[:, :, 0], quarters[:, :, 1] = EMPTY, -EMPTY
    halves_per_mm = 2 / grid.width
    for voxel in range(len(grid.centres)):
        column, bottom = grid.column[voxel], EMPTY
        for at in range(grid.member_start[voxel], grid.member_start[voxel + 1]):
            point = grid.members[at]
            z = xyz[point, 2]
            quarter = quarter_of(xyz[point, 0] - grid.corner_x, xyz[point, 1] - grid.corner_y, halves_per_mm)
            quarters[column, quarter, 0] = min(quarters[column, quarter, 0], z)
            quarters[column, quarter, 1] = max(quarters[column, quarter, 1], z)
            bottom, highest[column] = min(bottom, z), max(highest[column], z)
        if supported[column] == EMPTY:  # voxels come bottom up
            lowest[column], bottom_voxel[column] = bottom, voxel
            supported[column] = EMPTY if is_pit[voxel] else bottom

    openings = np.empty((len(OPENING_RADII), columns), np.int32)
    eroded, covered = supported.reshape(shape), 0
    inverted = np.empty(columns, np.int32)
    for index in range(len(OPENING_RADII)):
        radius = OPENING_RADII[index]
        eroded, covered = minimum_filter(eroded, radius - covered), radius
        flat = eroded.ravel()
        for column in range(columns):
            # Windows centre on occupied columns only: one hanging over a gap would fit on a roof's edge.
            inverted[column] = EMPTY if supported[column] == EMPTY else -flat[column]
        dilated = minimum_filter(inverted.reshape(shape), radius).ravel()
        for column in range(columns):
            openings[index, column] = lowest[column] if dilated[column] == EMPTY else -dilated[column]
    return Surfaces(
        is_pit,
        lowest,
        highest,
        minimum_filter(lowest.reshape(shape), NEARBY).ravel(),
        -minimum_filter((-highest).reshape(shape), NEARBY).ravel(),
        openings,
        _fit_floor(grid, lowest, bottom_voxel),
        quarters,
    )
