"""Heights above the predicted ground."""

import numpy as np

from tilelabel.geometry.voxels import MM_PER_METRE, cell_of
from tilelabel.runtime.kernel import kernel

_SMOOTHING_PASSES = 4


@kernel
def bilinear(raster: np.ndarray, x: float, y: float) -> float:
    """Bilinear, in cells from the raster's corner."""
    last_x, last_y = raster.shape[0] - 1, raster.shape[1] - 1
    x, y = min(max(x - 0.5, 0.0), last_x), min(max(y - 0.5, 0.0), last_y)
    west, south = int(x), int(y)
    east, north = min(west + 1, last_x), min(south + 1, last_y)
    lower = raster[west, south] + (raster[east, south] - raster[west, south]) * (x - west)
    upper = raster[west, north] + (raster[east, north] - raster[west, north]) * (x - west)
    return float(lower + (upper - lower) * (y - south))


@kernel
def sample_raster(raster: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.array([bilinear(raster, x[at], y[at]) for at in range(len(x))])


@kernel
def fill_gaps(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mean heights, with a membrane over the empty cells: halve until nothing is empty, then refine and relax."""
    levels = [(sums, counts)]
    while levels[-1][0].size > 1:
        sums, counts = levels[-1]
        shape = ((sums.shape[0] + 1) // 2, (sums.shape[1] + 1) // 2)
        levels.append((np.zeros(shape), np.zeros(shape)))
        coarse_sums, coarse_counts = levels[-1]
        for x, y in np.ndindex(sums.shape):
            coarse_sums[x // 2, y // 2] += sums[x, y]
            coarse_counts[x // 2, y // 2] += counts[x, y]
    surface: np.ndarray = np.zeros((1, 1))
    for sums, counts in levels[::-1]:
        coarse, surface = surface, np.empty(sums.shape)
        last_x, last_y = sums.shape[0] - 1, sums.shape[1] - 1
        for x, y in np.ndindex(sums.shape):
            surface[x, y] = sums[x, y] / counts[x, y] if counts[x, y] else bilinear(coarse, x / 2 + 0.25, y / 2 + 0.25)
        for _ in range(_SMOOTHING_PASSES):
            for x, y in np.ndindex(sums.shape):
                if not counts[x, y]:
                    along_x = surface[max(x - 1, 0), y] + surface[min(x + 1, last_x), y]
                    surface[x, y] = (along_x + surface[x, max(y - 1, 0)] + surface[x, min(y + 1, last_y)]) / 4
    return surface


@kernel
def heights_above_ground(xyz: np.ndarray, is_ground: np.ndarray, cell: int) -> np.ndarray:
    """Metres, for (N >= 1, 3) points in mm. With no ground at all, the lowest point stands in for it."""
    min_x, min_y, max_x, max_y, lowest = xyz[0, 0], xyz[0, 1], xyz[0, 0], xyz[0, 1], xyz[0, 2]
    for point in range(len(xyz)):
        min_x, max_x = min(min_x, xyz[point, 0]), max(max_x, xyz[point, 0])
        min_y, max_y = min(min_y, xyz[point, 1]), max(max_y, xyz[point, 1])
        lowest = min(lowest, xyz[point, 2])
    west, south, per_cell = min_x // cell * cell, min_y // cell * cell, 1 / cell
    shape = ((max_x - west) // cell + 1, (max_y - south) // cell + 1)
    sums, counts = np.zeros(shape), np.zeros(shape)
    for point in range(len(xyz)):
        x, y = cell_of(xyz[point, 0] - west, per_cell), cell_of(xyz[point, 1] - south, per_cell)
        sums[x, y] += is_ground[point] * (xyz[point, 2] - lowest)
        counts[x, y] += is_ground[point]
    surface = fill_gaps(sums, counts)
    heights = np.empty(len(xyz), np.float32)
    for point in range(len(xyz)):
        ground = bilinear(surface, (xyz[point, 0] - west) * per_cell, (xyz[point, 1] - south) * per_cell)
        heights[point] = (xyz[point, 2] - lowest - ground) / MM_PER_METRE
    return heights
