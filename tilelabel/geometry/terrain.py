"""The interpolation of scattered heights onto a raster, and heights above the ground that it gives.

Vegetation classes, `HeightAboveGround` and the rasters all rest on `refine`, which works from coarse cells to fine
ones on grids anchored at the world's origin. Here it runs on a block in memory; `products.surface` runs it on a whole
file, one raster tile at a time.

Samples come as moments: an (X, Y, 4) raster of each cell's weighted sums of x, y and height, and its weight.
Rasters are indexed by x and then y. Positions are in cells from the raster's corner.
"""

import numpy as np

from tilelabel.geometry.voxels import MM_PER_METRE, bounding_box, cell_of
from tilelabel.runtime.kernel import kernel

HEIGHT_CELL = 1000  # mm: of the terrain that points' heights are measured from
HEIGHT_STEPS = 1024  # to the unit of Z: finer ones would only make files larger
SUM_X, SUM_Y, SUM_HEIGHT, WEIGHT = range(4)  # the moments of a cell
_MARGIN = 5  # cells around the samples, since `refine` is not valid at a raster's border
_MIN_EXTENT = 256  # cells: a smaller raster gets as many levels as one of this size
_RELAXATION_PASSES = 2  # more would let slopes sag at the edge of the data


def heights_above_ground(
    xyz: np.ndarray, is_ground: np.ndarray, cell: int = HEIGHT_CELL, origin: tuple[int, int] = (0, 0)
) -> np.ndarray:
    """(N,) float32 metres, for (N >= 1, 3) points and a `cell` in mm. With no ground, above the lowest point.

    `origin` is where the points' x and y start in the world, in mm.
    """
    min_x, min_y, lowest, max_x, max_y, _ = bounding_box(xyz)
    if not is_ground.any():
        return ((xyz[:, 2] - lowest) / MM_PER_METRE).astype(np.float32)
    west, south = (origin[0] + min_x) // cell - _MARGIN, (origin[1] + min_y) // cell - _MARGIN
    east, north = (origin[0] + max_x) // cell + _MARGIN, (origin[1] + max_y) // cell + _MARGIN
    corner_x, corner_y = west * cell - origin[0], south * cell - origin[1]

    moments = np.zeros((east - west + 1, north - south + 1, 4))
    _add_ground(moments, xyz, is_ground, corner_x, corner_y, cell)
    ground = _interpolate(moments, west, south)
    return _heights_above(ground, xyz, corner_x, corner_y, cell)


def fill_gaps(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A raster of the mean heights `sums / counts`, interpolated in the cells whose count is 0. Zeros if all are."""
    if not counts.any():
        return np.zeros(sums.shape)
    sums, counts = np.pad(sums, _MARGIN), np.pad(counts, _MARGIN)
    centre_x, centre_y = np.indices(sums.shape) + 0.5
    moments = np.stack([centre_x * counts, centre_y * counts, sums, counts], axis=2)
    surface = _interpolate(moments, -_MARGIN, -_MARGIN)
    return surface[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN].astype(np.float64)


def level_count(extent: int) -> int:
    """The levels that samples over `extent` cells need, for under 8 of the coarsest cells to span them.

    On cells so wide, the mean height is a good start.
    """
    return max(extent, _MIN_EXTENT).bit_length() - 2


def _interpolate(moments: np.ndarray, west: int, south: int, levels: int | None = None) -> np.ndarray:
    """The (X, Y) float32 terrain through moments whose corner lies `west` and `south` cells from the world's origin."""
    if levels is None:
        levels = level_count(max(moments.shape))
    if levels == 0:
        mean_height = moments[:, :, SUM_HEIGHT].sum() / moments[:, :, WEIGHT].sum()
        return np.full(moments.shape[:2], mean_height, np.float32)
    coarse_west, coarse_south = west // 2 - _MARGIN, south // 2 - _MARGIN
    shift_x, shift_y = west - 2 * coarse_west, south - 2 * coarse_south  # fine cells between the two corners
    coarse = _interpolate(_coarsened(moments, shift_x, shift_y), coarse_west, coarse_south, levels - 1)
    return refine(coarse, shift_x / 2, shift_y / 2, moments, has_steps=False)


@kernel
def _add_ground(
    moments: np.ndarray, xyz: np.ndarray, is_ground: np.ndarray, corner_x: int, corner_y: int, cell: int
) -> None:
    """Fill empty moments from the ground points, with heights in metres. The corner is in the points' mm."""
    cells_per_mm = 1 / cell
    # Sums of whole millimetres are exact, so they do not depend on the points' order.
    for point in range(len(xyz)):
        if is_ground[point]:
            east, north = xyz[point, 0] - corner_x, xyz[point, 1] - corner_y
            x, y = cell_of(east, cells_per_mm), cell_of(north, cells_per_mm)
            moments[x, y, SUM_X] += east
            moments[x, y, SUM_Y] += north
            moments[x, y, SUM_HEIGHT] += xyz[point, 2]
            moments[x, y, WEIGHT] += 1
    metres_per_mm = 1 / MM_PER_METRE
    for x in range(moments.shape[0]):
        for y in range(moments.shape[1]):
            moments[x, y, SUM_X] *= cells_per_mm
            moments[x, y, SUM_Y] *= cells_per_mm
            moments[x, y, SUM_HEIGHT] *= metres_per_mm


@kernel
def _coarsened(moments: np.ndarray, shift_x: int, shift_y: int) -> np.ndarray:
    """The moments in cells twice as wide, with a margin. Their corner lies so many fine cells west and south."""
    size_x, size_y, _ = moments.shape
    coarse = np.zeros(((size_x + shift_x + 1) // 2 + _MARGIN, (size_y + shift_y + 1) // 2 + _MARGIN, 4))
    for x in range(size_x):
        for y in range(size_y):
            coarse_x, coarse_y = (x + shift_x) // 2, (y + shift_y) // 2
            weight = moments[x, y, WEIGHT]
            coarse[coarse_x, coarse_y, SUM_X] += (moments[x, y, SUM_X] + weight * shift_x) / 2
            coarse[coarse_x, coarse_y, SUM_Y] += (moments[x, y, SUM_Y] + weight * shift_y) / 2
            coarse[coarse_x, coarse_y, SUM_HEIGHT] += moments[x, y, SUM_HEIGHT]
            coarse[coarse_x, coarse_y, WEIGHT] += weight
    return coarse


@kernel
def _heights_above(ground: np.ndarray, xyz: np.ndarray, corner_x: int, corner_y: int, cell: int) -> np.ndarray:
    cells_per_mm = 1 / cell
    metres_per_mm = 1 / MM_PER_METRE
    heights = np.empty(len(xyz), np.float32)
    for point in range(len(xyz)):
        x, y = (xyz[point, 0] - corner_x) * cells_per_mm, (xyz[point, 1] - corner_y) * cells_per_mm
        heights[point] = height_above(ground, x, y, xyz[point, 2] * metres_per_mm)
    return heights


@kernel
def height_above(ground: np.ndarray, x: float, y: float, z: float) -> float:
    """How far `z` lies above a raster of the ground at x and y, rounded as `HeightAboveGround` is written."""
    return np.rint((z - bilinear(ground, x, y)) * HEIGHT_STEPS) / HEIGHT_STEPS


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


def refine(coarse: np.ndarray, west: float, south: float, moments: np.ndarray, has_steps: bool) -> np.ndarray:
    """The (X, Y) float32 heights at the centres of the cells of `moments`, given a surface of cells twice as wide.

    `west` and `south` place the corner of `moments` in the cells of `coarse`. The outer five cells are not valid.
    A surface that `has_steps`, as roofs and crowns do, does not continue slopes past its samples.
    """
    guess = _corrected_coarse(coarse, west, south, moments, has_steps)
    return _fit_and_relax(guess, moments)


@kernel
def _corrected_coarse(
    coarse: np.ndarray, west: float, south: float, moments: np.ndarray, has_steps: bool
) -> np.ndarray:
    """The coarse surface on the fine cells, plus its mean residual at the samples nearby.

    That carries slopes past the last samples. Beside steps it would overshoot, so there the samples' mean serves.
    """
    size_x, size_y, _ = moments.shape
    residuals = np.zeros((size_x, size_y), np.float32)
    has_samples = np.zeros((size_x, size_y), np.float32)
    for x in range(size_x):
        for y in range(size_y):
            weight = moments[x, y, WEIGHT]
            if weight:
                mean_x, mean_y = moments[x, y, SUM_X] / weight, moments[x, y, SUM_Y] / weight
                expected = 0.0 if has_steps else bilinear(coarse, west + mean_x / 2, south + mean_y / 2)
                residuals[x, y] = moments[x, y, SUM_HEIGHT] / weight - expected
                has_samples[x, y] = 1

    nearby_residuals = _sums_of_3_by_3(_sums_of_3_by_3(residuals))
    nearby_samples = _sums_of_3_by_3(_sums_of_3_by_3(has_samples))
    surface = np.empty((size_x, size_y), np.float32)
    for x in range(size_x):
        for y in range(size_y):
            residual = residuals[x, y] if has_samples[x, y] else nearby_residuals[x, y] / max(nearby_samples[x, y], 1)
            if has_steps and nearby_samples[x, y] > 0:
                surface[x, y] = residual
            else:
                surface[x, y] = bilinear(coarse, west + (x + 0.5) / 2, south + (y + 0.5) / 2) + residual
    return surface


@kernel
def _sums_of_3_by_3(values: np.ndarray) -> np.ndarray:
    """The sum over the 3 x 3 cells around each cell, and 0 on the border."""
    size_x, size_y = values.shape
    along_x = np.zeros_like(values)
    for x in range(1, size_x - 1):
        for y in range(size_y):
            along_x[x, y] = values[x - 1, y] + values[x, y] + values[x + 1, y]
    sums = np.zeros_like(values)
    for x in range(size_x):
        for y in range(1, size_y - 1):
            sums[x, y] = along_x[x, y - 1] + along_x[x, y] + along_x[x, y + 1]
    return sums


@kernel
def _fit_and_relax(guess: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Carry each cell's mean height along the slope of `guess` to its centre, and smooth the empty cells.

    `guess` is overwritten.
    """
    size_x, size_y = guess.shape
    surface = guess.copy()
    for x in range(1, size_x - 1):
        for y in range(1, size_y - 1):
            weight = moments[x, y, WEIGHT]
            if weight:
                here = guess[x, y]
                slope_x = _gentler_slope(here - guess[x - 1, y], guess[x + 1, y] - here)
                slope_y = _gentler_slope(here - guess[x, y - 1], guess[x, y + 1] - here)
                to_centre_x = x + 0.5 - moments[x, y, SUM_X] / weight
                to_centre_y = y + 0.5 - moments[x, y, SUM_Y] / weight
                surface[x, y] = moments[x, y, SUM_HEIGHT] / weight + slope_x * to_centre_x + slope_y * to_centre_y

    is_empty = moments[:, :, WEIGHT] == 0
    previous = guess
    for _ in range(_RELAXATION_PASSES):
        surface, previous = previous, surface
        for x in range(1, size_x - 1):
            for y in range(1, size_y - 1):
                around = (previous[x - 1, y] + previous[x + 1, y]) + (previous[x, y - 1] + previous[x, y + 1])
                mean_of_five = (around + previous[x, y]) * np.float32(0.2)
                surface[x, y] = mean_of_five if is_empty[x, y] else previous[x, y]
    return surface


@kernel
def _gentler_slope(before: float, after: float) -> float:
    """The lesser of the slopes on a cell's two sides, or 0 if they oppose. So the ground beside a wall stays level."""
    if before * after <= 0:
        return 0.0
    return before if abs(before) < abs(after) else after
