"""The terrain through a block's ground points, and heights above it. Rasters are indexed by x and then y."""

import numpy as np

from tilelabel.geometry.voxels import MM_PER_METRE, bounding_box, cell_of
from tilelabel.runtime.kernel import kernel

_SMOOTHING_PASSES = 4


@kernel
def bilinear(raster: np.ndarray, x: float, y: float) -> float:
    """The raster's value at x and y, in cells from its corner. Its values lie at the cells' centres."""
    last_x, last_y = raster.shape[0] - 1, raster.shape[1] - 1
    x = min(max(x - 0.5, 0.0), last_x)
    y = min(max(y - 0.5, 0.0), last_y)
    west, south = int(x), int(y)
    east, north = min(west + 1, last_x), min(south + 1, last_y)
    lower = raster[west, south] + (raster[east, south] - raster[west, south]) * (x - west)
    upper = raster[west, north] + (raster[east, north] - raster[west, north]) * (x - west)
    return float(lower + (upper - lower) * (y - south))


@kernel
def sample_raster(raster: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`bilinear` at each of (N,) positions."""
    return np.array([bilinear(raster, x[at], y[at]) for at in range(len(x))])


@kernel
def fill_gaps(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A raster of the mean heights `sums / counts`, with smooth values in the cells whose count is 0."""
    # Halve the rasters until one cell is left.
    levels = [(sums, counts)]
    while levels[-1][0].size > 1:
        sums, counts = levels[-1]
        shape = ((sums.shape[0] + 1) // 2, (sums.shape[1] + 1) // 2)
        coarse_sums = np.zeros(shape)
        coarse_counts = np.zeros(shape)
        for x, y in np.ndindex(sums.shape):
            coarse_sums[x // 2, y // 2] += sums[x, y]
            coarse_counts[x // 2, y // 2] += counts[x, y]
        levels.append((coarse_sums, coarse_counts))

    # From coarse to fine, empty cells start from the level above and are then smoothed.
    surface: np.ndarray = np.zeros((1, 1))
    for sums, counts in levels[::-1]:
        coarse = surface
        surface = np.empty(sums.shape)
        last_x, last_y = sums.shape[0] - 1, sums.shape[1] - 1
        for x, y in np.ndindex(sums.shape):
            if counts[x, y]:
                surface[x, y] = sums[x, y] / counts[x, y]
            else:
                surface[x, y] = bilinear(coarse, (x + 0.5) / 2, (y + 0.5) / 2)
        for _ in range(_SMOOTHING_PASSES):
            for x, y in np.ndindex(sums.shape):
                if not counts[x, y]:
                    along_x = surface[max(x - 1, 0), y] + surface[min(x + 1, last_x), y]
                    surface[x, y] = (along_x + surface[x, max(y - 1, 0)] + surface[x, min(y + 1, last_y)]) / 4
    return surface


@kernel
def heights_above_ground(xyz: np.ndarray, is_ground: np.ndarray, cell: int) -> np.ndarray:
    """(N,) float32 metres, for (N >= 1, 3) points and a `cell` in mm. With no ground, above the lowest point."""
    min_x, min_y, lowest, max_x, max_y, _ = bounding_box(xyz)
    west, south = min_x // cell * cell, min_y // cell * cell
    cells_per_mm = 1 / cell
    shape = ((max_x - west) // cell + 1, (max_y - south) // cell + 1)
    sums = np.zeros(shape)
    counts = np.zeros(shape)
    for point in range(len(xyz)):
        x, y = cell_of(xyz[point, 0] - west, cells_per_mm), cell_of(xyz[point, 1] - south, cells_per_mm)
        sums[x, y] += is_ground[point] * (xyz[point, 2] - lowest)
        counts[x, y] += is_ground[point]
    surface = fill_gaps(sums, counts)
    heights = np.empty(len(xyz), np.float32)
    for point in range(len(xyz)):
        ground = bilinear(surface, (xyz[point, 0] - west) * cells_per_mm, (xyz[point, 1] - south) * cells_per_mm)
        heights[point] = (xyz[point, 2] - lowest - ground) / MM_PER_METRE
    return heights
