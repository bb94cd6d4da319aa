"""Rasters of a block's lowest and highest points, against which the features measure heights."""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.planes import NO_POINTS, add_point, fit_plane
from tilelabel.geometry.voxels import VoxelGrid, cell_of
from tilelabel.runtime.kernel import kernel

OPENING_RADII = (1, 2, 4, 9, 20)  # columns; an opening removes whatever is narrower than 2r + 1
NEARBY = 3  # columns: the radius of `lowest_nearby` and `highest_nearby`
EMPTY = 1 << 30  # mm: above any point

_PIT_DEPTH = 0.4  # column widths: a neighbour is steeply above a voxel if it is this much higher,
_PIT_SLOPE = 0.5  # and higher still by this much of the distance between them
_MAX_FLOOR_STEP = 1.25  # column widths: a bottom that differs by more is left out of a column's floor plane


class Surfaces(NamedTuple):
    """Heights in mm. Rasters are flat, and indexed by `VoxelGrid.column` unless noted."""

    is_pit: np.ndarray  # (V,) lies far below its neighbours, as low noise does
    lowest: np.ndarray  # pits left out, unless the column holds nothing else; EMPTY without points
    highest: np.ndarray  # -EMPTY without points
    lowest_nearby: np.ndarray
    highest_nearby: np.ndarray
    openings: np.ndarray  # (len(OPENING_RADII), columns): morphological openings of the lowest points
    floor: np.ndarray  # (columns, 4): height at the column's corner, slope x, slope y, roughness
    quarters: np.ndarray  # (columns, 4, 2): lowest and highest point of each quarter of a column


@kernel
def minimum_filter(raster: np.ndarray, radius: int) -> np.ndarray:
    """Minimum over square windows. Each pass triples the window, so the cost grows with log(radius)."""
    rows, columns = raster.shape
    result = raster.copy()
    across = np.empty_like(raster)
    covered = 0  # the radius so far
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
    """Which quarter of its column holds a point, from 0 to 3, given its offset in mm from the grid's corner."""
    return (cell_of(grid_x, halves_per_mm) & 1) * 2 + (cell_of(grid_y, halves_per_mm) & 1)


@kernel
def _find_pits(grid: VoxelGrid, neighbours: np.ndarray) -> np.ndarray:
    """(V,) mask of the voxels that have at most one neighbour that is not steeply above them."""
    centres = grid.centres
    others = neighbours.shape[1] - 1  # the first neighbour is the voxel itself
    is_pit = np.empty(len(centres), np.bool_)
    for voxel in range(len(centres)):
        steep = 0
        for rank in range(1, neighbours.shape[1]):
            other = neighbours[voxel, rank]
            dx, dy = float(centres[other, 0] - centres[voxel, 0]), float(centres[other, 1] - centres[voxel, 1])
            rise = centres[other, 2] - centres[voxel, 2] - _PIT_DEPTH * grid.width
            steep += (rise > 0) & (rise * rise > _PIT_SLOPE * _PIT_SLOPE * (dx * dx + dy * dy))
        is_pit[voxel] = steep >= others - 1
    return is_pit


@kernel
def _fit_floor(grid: VoxelGrid, lowest: np.ndarray, bottom_voxel: np.ndarray) -> np.ndarray:
    """`Surfaces.floor`: planes through the bottom voxels of 3 x 3 columns, as a reference for low plants on slopes."""
    floor = np.zeros((len(lowest), 4), np.float32)
    for column in range(len(lowest)):
        if bottom_voxel[column] < 0:
            continue
        x, y = divmod(column, grid.columns_y)
        corner_x, corner_y = grid.corner_x + x * grid.width, grid.corner_y + y * grid.width
        sums = NO_POINTS
        for other_x in range(max(x - 1, 0), min(x + 2, grid.columns_x)):
            for other_y in range(max(y - 1, 0), min(y + 2, grid.columns_y)):
                other = other_x * grid.columns_y + other_y
                voxel = bottom_voxel[other]
                step = lowest[other] - lowest[column]
                if voxel >= 0 and abs(step) < _MAX_FLOOR_STEP * grid.width:
                    dx, dy = grid.centres[voxel, 0] - corner_x, grid.centres[voxel, 1] - corner_y
                    sums = add_point(sums, float(dx), float(dy), float(step))
        plane = fit_plane(sums, float(grid.width))
        floor[column, 0] = plane.height + lowest[column]
        floor[column, 1] = plane.slope_x
        floor[column, 2] = plane.slope_y
        floor[column, 3] = plane.roughness
    return floor


@kernel
def _openings(grid: VoxelGrid, lowest_without_pits: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """`Surfaces.openings`: for each radius an erosion, and then a dilation. Where that finds nothing, `lowest`."""
    shape = (grid.columns_x, grid.columns_y)
    columns = len(lowest)
    openings = np.empty((len(OPENING_RADII), columns), np.int32)
    negated = np.empty(columns, np.int32)  # a minimum of these is a maximum of the heights
    eroded = lowest_without_pits.reshape(shape)
    eroded_radius = 0
    for index in range(len(OPENING_RADII)):
        radius = OPENING_RADII[index]
        eroded = minimum_filter(eroded, radius - eroded_radius)
        eroded_radius = radius
        flat = eroded.ravel()
        for column in range(columns):
            # Windows centre on occupied columns only: one hanging over a gap would fit on a roof's edge.
            negated[column] = EMPTY if lowest_without_pits[column] == EMPTY else -flat[column]
        dilated = minimum_filter(negated.reshape(shape), radius).ravel()
        for column in range(columns):
            openings[index, column] = lowest[column] if dilated[column] == EMPTY else -dilated[column]
    return openings


@kernel
def build_surfaces(xyz: np.ndarray, grid: VoxelGrid, neighbours: np.ndarray) -> Surfaces:
    """The surfaces of (N, 3) points in mm, given their voxels and those voxels' (V, K) nearest neighbours."""
    shape = (grid.columns_x, grid.columns_y)
    columns = grid.columns_x * grid.columns_y
    is_pit = _find_pits(grid, neighbours)
    lowest = np.full(columns, EMPTY, np.int32)
    lowest_without_pits = np.full(columns, EMPTY, np.int32)
    highest = np.full(columns, -EMPTY, np.int32)
    bottom_voxel = np.full(columns, -1, np.int32)  # the voxel that `lowest` comes from
    quarters = np.empty((columns, 4, 2), np.int32)
    quarters[:, :, 0] = EMPTY
    quarters[:, :, 1] = -EMPTY

    halves_per_mm = 2 / grid.width
    for voxel in range(len(grid.centres)):
        column = grid.column[voxel]
        bottom = EMPTY
        for at in range(grid.member_start[voxel], grid.member_start[voxel + 1]):
            point = grid.members[at]
            z = xyz[point, 2]
            quarter = quarter_of(xyz[point, 0] - grid.corner_x, xyz[point, 1] - grid.corner_y, halves_per_mm)
            quarters[column, quarter, 0] = min(quarters[column, quarter, 0], z)
            quarters[column, quarter, 1] = max(quarters[column, quarter, 1], z)
            bottom = min(bottom, z)
            highest[column] = max(highest[column], z)
        if lowest_without_pits[column] == EMPTY:  # a column's voxels come bottom up
            lowest[column] = bottom
            bottom_voxel[column] = voxel
            lowest_without_pits[column] = EMPTY if is_pit[voxel] else bottom

    return Surfaces(
        is_pit=is_pit,
        lowest=lowest,
        highest=highest,
        lowest_nearby=minimum_filter(lowest.reshape(shape), NEARBY).ravel(),
        highest_nearby=-minimum_filter((-highest).reshape(shape), NEARBY).ravel(),
        openings=_openings(grid, lowest_without_pits, lowest),
        floor=_fit_floor(grid, lowest, bottom_voxel),
        quarters=quarters,
    )
