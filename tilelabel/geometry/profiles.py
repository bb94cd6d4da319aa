"""How the points of a cell of a few columns are spread over height, and two estimates of its floor.

Sparse ground under a closed canopy and noise under the ground look alike from close by. So the network is given both
readings: a floor through the very lowest points, and one through the lowest layers that hold many points.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.planes import NO_POINTS, Plane, add_point, fit_plane
from tilelabel.geometry.voxels import VoxelGrid, voxelize
from tilelabel.runtime.kernel import kernel

CELL_COLUMNS = 4  # across a cell
SAME_LAYER = 1.25  # voxel heights up or down
NEXT_LAYERS = 6.25  # voxel heights: the end of what counts as just below or just above
FIRM_SHARE = 0.04  # of a cell's points, in its firm layer
FIRM_POINTS = 3  # at least, in and around that layer
FIT_ROUNDS = 4
FIT_TOLERANCE = 0.4  # voxel widths above a floor, at which a seed point's weight falls to a quarter

SHARE_BELOW, POINTS_LEVEL, POINTS_BELOW, POINTS_ABOVE = range(4)
LOWEST_FLOOR, FIRM_FLOOR = range(2)


class Profiles(NamedTuple):
    """A layer is one voxel high and one cell wide."""

    layers: VoxelGrid  # its points are the block's voxels, and its columns the cells
    counts: np.ndarray  # (layers, 4), indexed by SHARE_BELOW and the rest
    floors: np.ndarray  # (2, cells, 4): height in mm at the cell's middle, slope x, slope y, roughness in mm


@kernel
def build_profiles(xyz: np.ndarray, grid: VoxelGrid, voxel_height: int) -> Profiles:
    layers = voxelize(grid.centres, CELL_COLUMNS * grid.width, voxel_height)
    layer_points = np.zeros(len(layers.centres), np.int64)
    for voxel in range(len(grid.centres)):
        layer_points[layers.voxel_of_point[voxel]] += grid.member_start[voxel + 1] - grid.member_start[voxel]
    counts = _count_around_layers(layers, layer_points, voxel_height)

    # On a slope, a cell's lowest point is just its downhill corner, so choose again along the first fit's slope.
    bottoms, bottom_cells = _column_bottoms(xyz, grid, layers)
    floors = np.zeros((2, layers.columns_x * layers.columns_y, 4))
    seeds = _lowest_along_slopes(bottoms, bottom_cells, floors[LOWEST_FLOOR])
    _fit_floors(layers, seeds, floors[LOWEST_FLOOR])
    seeds = _lowest_along_slopes(bottoms, bottom_cells, floors[LOWEST_FLOOR])
    _fit_floors(layers, seeds, floors[LOWEST_FLOOR])

    _move_to_firm_layers(seeds, grid, layers, layer_points, counts)
    _fit_floors(layers, seeds, floors[FIRM_FLOOR])
    return Profiles(layers, counts, floors)


@kernel
def cell_middle(layers: VoxelGrid, cell: int) -> tuple[float, float]:
    """In mm."""
    cell_x, cell_y = divmod(cell, layers.columns_y)
    return layers.corner_x + (cell_x + 0.5) * layers.width, layers.corner_y + (cell_y + 0.5) * layers.width


@kernel
def _count_around_layers(layers: VoxelGrid, layer_points: np.ndarray, voxel_height: int) -> np.ndarray:
    counts = np.zeros((len(layer_points), 4), np.float32)
    for cell in range(len(layers.column_start) - 1):
        first, end = layers.column_start[cell], layers.column_start[cell + 1]
        total = layer_points[first:end].sum()
        lower_points = 0
        for layer in range(first, end):
            counts[layer, POINTS_LEVEL] += layer_points[layer]
            counts[layer, SHARE_BELOW] = lower_points / total
            lower_points += layer_points[layer]
            for higher in range(layer + 1, end):
                rise = layers.centres[higher, 2] - layers.centres[layer, 2]
                if rise >= NEXT_LAYERS * voxel_height:
                    break
                is_level = rise < SAME_LAYER * voxel_height
                counts[layer, POINTS_LEVEL if is_level else POINTS_ABOVE] += layer_points[higher]
                counts[higher, POINTS_LEVEL if is_level else POINTS_BELOW] += layer_points[layer]
    return counts


@kernel
def _column_bottoms(xyz: np.ndarray, grid: VoxelGrid, layers: VoxelGrid) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) lowest point of each occupied column, and the (n,) cell that holds it."""
    voxels = grid.column_start[:-1][np.diff(grid.column_start) > 0]
    bottoms = np.empty((len(voxels), 3))
    cells = np.empty(len(voxels), np.int32)
    for index, voxel in enumerate(voxels):
        lowest = grid.members[grid.member_start[voxel]]
        for at in range(grid.member_start[voxel] + 1, grid.member_start[voxel + 1]):
            point = grid.members[at]
            # Ties go by x and y, so that the points' order does not matter.
            if (xyz[point, 2], xyz[point, 0], xyz[point, 1]) < (xyz[lowest, 2], xyz[lowest, 0], xyz[lowest, 1]):
                lowest = point
        for axis in range(3):
            bottoms[index, axis] = xyz[lowest, axis]
        cells[index] = layers.column[layers.voxel_of_point[voxel]]
    return bottoms, cells


@kernel
def _lowest_along_slopes(bottoms: np.ndarray, bottom_cells: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """(cells, 3): each cell's point that lies lowest against the slope of its floor, or NaN."""
    seeds = np.full((len(floors), 3), np.nan)
    least = np.full(len(floors), np.inf)
    for index, cell in enumerate(bottom_cells):
        height = bottoms[index, 2] - floors[cell, 1] * bottoms[index, 0] - floors[cell, 2] * bottoms[index, 1]
        if height < least[cell]:
            least[cell] = height
            for axis in range(3):
                seeds[cell, axis] = bottoms[index, axis]
    return seeds


@kernel
def _move_to_firm_layers(
    seeds: np.ndarray, grid: VoxelGrid, layers: VoxelGrid, layer_points: np.ndarray, counts: np.ndarray
) -> None:
    """Replace a cell's seed by the fullest voxel of its lowest firm layer, if it has one."""
    for cell in range(len(seeds)):
        first, end = layers.column_start[cell], layers.column_start[cell + 1]
        fewest = max(FIRM_SHARE * layer_points[first:end].sum(), FIRM_POINTS - 1)
        for layer in range(first, end):
            if layer_points[layer] >= fewest and counts[layer, POINTS_LEVEL] >= FIRM_POINTS:
                voxel = fullest_voxel(grid, layers.members[layers.member_start[layer] : layers.member_start[layer + 1]])
                for axis in range(3):
                    seeds[cell, axis] = grid.centres[voxel, axis]
                break


@kernel
def fullest_voxel(grid: VoxelGrid, voxels: np.ndarray | range) -> int:
    """The first of those with the most points."""
    fullest = most = 0
    for voxel in voxels:
        points = grid.member_start[voxel + 1] - grid.member_start[voxel]
        if points > most:
            fullest, most = voxel, points
    return fullest


@kernel
def _fit_floors(layers: VoxelGrid, seeds: np.ndarray, floors: np.ndarray) -> None:
    """Fit a plane to the seeds of each 3 x 3 cells, again and again, with ever less weight on those above it."""
    per_tolerance = CELL_COLUMNS / (FIT_TOLERANCE * layers.width)
    around = np.empty((9, 4))  # x, y and z from the cell's middle and seed, and a weight
    for cell in range(len(seeds)):
        if np.isnan(seeds[cell, 2]):
            continue
        count = _seeds_around(layers, seeds, cell, around)
        plane = Plane(np.inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)  # no seed is above it
        for _ in range(FIT_ROUNDS):
            sums = NO_POINTS
            for index in range(count):
                x, y, z = around[index, 0], around[index, 1], around[index, 2]
                above = max(z - plane.height - plane.slope_x * x - plane.slope_y * y, 0.0) * per_tolerance
                sums = add_point(sums, x, y, z, around[index, 3] / (1 + above * above) ** 2)
            plane = fit_plane(sums, float(layers.width))
        floors[cell, 0] = seeds[cell, 2] + plane.height
        floors[cell, 1] = plane.slope_x
        floors[cell, 2] = plane.slope_y
        floors[cell, 3] = plane.roughness


@kernel
def _seeds_around(layers: VoxelGrid, seeds: np.ndarray, cell: int, around: np.ndarray) -> int:
    """Fill the first rows of `around`, with more weight on nearer seeds, and return how many."""
    cell_x, cell_y = divmod(cell, layers.columns_y)
    middle_x, middle_y = cell_middle(layers, cell)
    count = 0
    for other_x in range(max(cell_x - 1, 0), min(cell_x + 2, layers.columns_x)):
        for other_y in range(max(cell_y - 1, 0), min(cell_y + 2, layers.columns_y)):
            other = other_x * layers.columns_y + other_y
            if np.isnan(seeds[other, 2]):
                continue
            x, y = seeds[other, 0] - middle_x, seeds[other, 1] - middle_y
            around[count, 0] = x
            around[count, 1] = y
            around[count, 2] = seeds[other, 2] - seeds[cell, 2]
            around[count, 3] = 1 / (1 + 2 * (x * x + y * y) / layers.width**2)
            count += 1
    return count
