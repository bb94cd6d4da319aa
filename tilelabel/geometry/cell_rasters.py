"""Coarse rasters of a cloud's heights, which the wide context is read from.

A stack of them is one (4, X, Y) int32 array, indexed by LOWEST, LOW, HIGH and COUNT. Heights are mm, or EMPTY.
"""

import numpy as np

from tilelabel.geometry.hashing import scramble
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.runtime.kernel import kernel

LOWEST, LOW, HIGH, COUNT = range(4)
HEIGHT_RASTERS = slice(LOWEST, COUNT)
LOW_QUANTILE = 0.2  # above the share of noise in any usable scan
HIGH_QUANTILE = 0.9
SAMPLES = 64  # heights kept for each cell; a power of two

_NO_SAMPLE = np.iinfo(np.int64).max
_HEIGHT_BITS = 32
_HEIGHT_MASK = (1 << _HEIGHT_BITS) - 1


class CellRasterBuilder:
    """Takes points in any number of parts. The result does not depend on their order."""

    def __init__(self, cell: float, columns_x: int, columns_y: int) -> None:
        """The rasters have their corner at zero, and cells of `cell` mm."""
        self._cell = cell
        self._lowest = np.full((columns_x, columns_y), EMPTY, np.int32)
        self._counts = np.zeros((columns_x, columns_y), np.int32)
        self._samples = np.full((columns_x, columns_y, SAMPLES), _NO_SAMPLE, np.int64)

    def add(self, xyz: np.ndarray) -> None:
        """`xyz` is (N, 3) int32 mm. Points outside the rasters are ignored."""
        _sample(xyz, self._cell, self._lowest, self._counts, self._samples)

    def rasters(self) -> np.ndarray:
        is_taken = self._samples != _NO_SAMPLE
        heights = np.where(is_taken, (self._samples & _HEIGHT_MASK) - EMPTY, EMPTY).astype(np.int32)
        heights.sort()
        taken = is_taken.sum(2, keepdims=True)
        ranks = (taken * np.array([LOW_QUANTILE, HIGH_QUANTILE])).astype(np.intp)
        low, high = np.moveaxis(np.take_along_axis(heights, ranks, 2), 2, 0)
        return np.stack([self._lowest, low, high, self._counts])


def cell_rasters(xyz: np.ndarray, cell: float, columns_x: int, columns_y: int) -> np.ndarray:
    """The stack for points that are all at hand."""
    builder = CellRasterBuilder(cell, columns_x, columns_y)
    builder.add(xyz)
    return builder.rasters()


@kernel
def _sample(xyz: np.ndarray, cell: float, lowest: np.ndarray, counts: np.ndarray, samples: np.ndarray) -> None:
    """A point's hash picks one of its cell's slots, and each slot keeps the point with the least hash."""
    per_cell = 1 / cell
    for point in range(len(xyz)):
        x = (xyz[point, 0] + 0.5) * per_cell
        y = (xyz[point, 1] + 0.5) * per_cell
        if not (0 <= x < counts.shape[0] and 0 <= y < counts.shape[1]):
            continue
        cell_x, cell_y = int(x), int(y)
        z = xyz[point, 2]
        lowest[cell_x, cell_y] = min(lowest[cell_x, cell_y], z)
        counts[cell_x, cell_y] += 1
        # Z stays out of the hash, so that the same points are sampled whatever the vertical datum.
        hashed = scramble(xyz[point, 0], xyz[point, 1], 0, 0)
        slot = hashed >> _HEIGHT_BITS & SAMPLES - 1
        sample = hashed & ~_HEIGHT_MASK | z + EMPTY
        samples[cell_x, cell_y, slot] = min(samples[cell_x, cell_y, slot], sample)
