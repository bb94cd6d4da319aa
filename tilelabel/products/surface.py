"""A surface through more samples than memory holds, interpolated one raster tile at a time.

Each level of a pyramid has cells twice as wide as the one below, and a tile is refined from its parent's surface.
A window is a tile with a halo. The halo is wider than the interpolation reaches, so neighbouring tiles agree.
"""

from functools import cached_property
from typing import BinaryIO

import numpy as np

from tilelabel.geometry.terrain import SUM_HEIGHT, SUM_X, SUM_Y, WEIGHT, level_count, refine
from tilelabel.products.raster_tiles import TILE, SampleStore, TileKey
from tilelabel.runtime.kernel import kernel

# The next finer level reads 9 cells of a window's halo: 8 under its own halo, and 1 more to interpolate.
# Those must lie clear of the outer 5, which `refine` leaves invalid.
HALO = 16  # cells
WINDOW = TILE + 2 * HALO  # cells along a side
INNER = slice(HALO, HALO + TILE)  # a window's tile, along either axis
_CACHED_WINDOWS = 128  # 42 MB


class Surface:
    """Add all samples, and then ask for windows. Heights are NaN if there were none."""

    def __init__(self, scratch: BinaryIO, has_steps: bool) -> None:
        self.samples = SampleStore(scratch, HALO)
        self._scratch = scratch
        self._has_steps = has_steps
        self._height_sum = 0.0
        self._weight_sum = 0.0
        self._cache: dict[tuple[int, TileKey], np.ndarray] = {}  # by level and tile; the least recently used is first

    def add(self, samples: np.ndarray) -> None:
        """Add (N, 4) samples: x and y in cells, height and weight."""
        heights, weights = samples[:, 2], samples[:, 3]
        self.samples.add(samples)
        self._height_sum += (heights * weights).sum()
        self._weight_sum += weights.sum()

    def window(self, key: TileKey) -> np.ndarray:
        """(WINDOW, WINDOW) float32 heights at the centres of a tile's cells and its halo's, by x and then y."""
        return self._window(0, key)

    def occupied(self, level: int, key: TileKey) -> np.ndarray:
        """(WINDOW, WINDOW) mask of the cells that have samples."""
        moments = _moments(self._levels[level], key, cell_width=1)
        return np.asarray(moments[:, :, WEIGHT] > 0)

    @cached_property
    def _levels(self) -> list[SampleStore]:
        """The samples of each level, from the finest to the coarsest."""
        keys = np.array(list(self.samples.counts) or [(0, 0)])
        extent = int(TILE * (np.ptp(keys, axis=0).max() + 1))  # cells
        levels = [self.samples]
        while len(levels) < level_count(extent):
            levels.append(self._coarsened(levels[-1]))
        return levels

    def _coarsened(self, fine: SampleStore) -> SampleStore:
        """One sample for each 2 x 2 cells, on the next level's grid."""
        coarse = SampleStore(self._scratch, HALO)
        without_halo = slice(HALO // 2, -HALO // 2)
        for key in fine.counts:
            moments = _moments(fine, key, cell_width=2)[without_halo, without_halo].copy()
            coarse.add(centroids(moments, key[0] * TILE - HALO, key[1] * TILE - HALO, 2))
        return coarse

    def _window(self, level: int, key: TileKey) -> np.ndarray:
        window = self._cache.pop((level, key), None)
        if window is None:
            window = self._make_window(level, key)
        self._cache[level, key] = window
        if len(self._cache) > _CACHED_WINDOWS:
            del self._cache[next(iter(self._cache))]
        return window

    def _make_window(self, level: int, key: TileKey) -> np.ndarray:
        if level == len(self._levels):
            mean_height = self._height_sum / self._weight_sum if self._weight_sum else np.nan
            return np.full((WINDOW, WINDOW), mean_height, np.float32)
        parent = self._window(level + 1, (key[0] // 2, key[1] // 2))
        # The window's corner, in the cells of its parent's window.
        west = (key[0] % 2 * TILE + HALO) / 2
        south = (key[1] % 2 * TILE + HALO) / 2
        moments = _moments(self._levels[level], key, cell_width=1)
        return refine(parent, west, south, moments, self._has_steps)


def _moments(store: SampleStore, key: TileKey, cell_width: int) -> np.ndarray:
    """The moments of a window's samples, in cells that are `cell_width` of the store's wide."""
    moments = np.zeros((WINDOW // cell_width, WINDOW // cell_width, 4))
    for samples in store.read(key):
        _add_moments(moments, samples, cell_width)
    return moments


@kernel
def _add_moments(moments: np.ndarray, samples: np.ndarray, cell_width: int) -> None:
    for at in range(len(samples)):
        x, y = int(samples[at, 0] / cell_width), int(samples[at, 1] / cell_width)
        weight = np.float64(samples[at, 3])
        for axis in range(3):
            moments[x, y, axis] += weight * samples[at, axis]
        moments[x, y, WEIGHT] += weight


@kernel
def centroids(moments: np.ndarray, west: int, south: int, cell_width: int) -> np.ndarray:
    """(N, 4) samples, as `Surface.add` takes them: the mean of each cell that has any.

    Their x and y are moved by `west` and `south`, and then divided by `cell_width`.
    """
    samples = np.empty((np.count_nonzero(moments[:, :, WEIGHT]), 4))
    count = 0
    for x, y in np.ndindex(moments.shape[:2]):
        weight = moments[x, y, WEIGHT]
        if weight:
            samples[count, 0] = (moments[x, y, SUM_X] / weight + west) / cell_width
            samples[count, 1] = (moments[x, y, SUM_Y] / weight + south) / cell_width
            samples[count, 2] = moments[x, y, SUM_HEIGHT] / weight
            samples[count, 3] = weight
            count += 1
    return samples
