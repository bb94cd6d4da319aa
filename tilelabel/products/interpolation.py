"""Interpolation of scattered heights onto a raster, from coarse cells to fine ones.

The samples come as moments: an (X, Y, 4) raster of each cell's weighted sums of x, y and height, and its weight.
Rasters are indexed by x and then y. Positions are in cells from the raster's corner.
"""

import numpy as np

from tilelabel.geometry.terrain import bilinear
from tilelabel.runtime.kernel import kernel

SUM_X, SUM_Y, SUM_HEIGHT, WEIGHT = range(4)  # the moments of a cell
_RELAXATION_PASSES = 2  # more would let slopes sag at the edge of the data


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
