"""A surface through scattered heights, smooth over the gaps, made one tile at a time.

Each level of a pyramid has cells twice as wide as the one below. A tile starts from its parent's surface, is pinned
where it has samples, and relaxes in between. Its halo is wider than that reaches, so tiles meet without seams.
"""

from functools import cached_property
from typing import BinaryIO

import numpy as np

from tilelabel.geometry.terrain import bilinear
from tilelabel.products.tiles import TILE, TileKey, Tiles
from tilelabel.runtime.kernel import kernel

HALO = 16  # cells; a level spoils the outer 5, and its child needs 9
WINDOW = TILE + 2 * HALO
INNER = slice(HALO, HALO + TILE)
_PASSES = 2  # more would let slopes sag at the edge of the data
_CACHED_WINDOWS = 128  # 42 MB


@kernel
def _add_moments(sums: np.ndarray, samples: np.ndarray, shrink: int) -> None:
    """For each cell, the weighted sums of x, y and height, and the weight. A cell is `shrink` of the samples' wide."""
    for at in range(len(samples)):
        x, y, weight = int(samples[at, 0] / shrink), int(samples[at, 1] / shrink), np.float64(samples[at, 3])
        for axis in range(3):
            sums[x, y, axis] += weight * samples[at, axis]
        sums[x, y, 3] += weight


@kernel
def centroids(sums: np.ndarray, west: int, south: int, shrink: int) -> np.ndarray:
    """One sample for each cell that has any, as `Surface.add` takes them."""
    samples, count = np.empty((np.count_nonzero(sums[:, :, 3]), 4)), 0
    for x, y in np.ndindex(sums.shape[:2]):
        weight = sums[x, y, 3]
        if weight:
            samples[count, 0] = (sums[x, y, 0] / weight + west) / shrink
            samples[count, 1] = (sums[x, y, 1] / weight + south) / shrink
            samples[count, 2], samples[count, 3], count = sums[x, y, 2] / weight, weight, count + 1
    return samples


@kernel
def _gentler(before: float, after: float) -> float:
    """The slope that both sides of a cell bear out, so that the ground beside a wall stays level."""
    return 0.0 if before * after <= 0 else before if abs(before) < abs(after) else after


@kernel
def _follow(parent: np.ndarray, west: float, south: float, sums: np.ndarray, has_steps: bool) -> np.ndarray:
    """The parent's surface, moved by how far it misses the samples nearby. That carries slopes past the last of them.

    Beside steps it would overshoot, so there the samples' mean serves. `west` and `south` are in the parent's cells.
    """
    misses, known = np.zeros((WINDOW, WINDOW), np.float32), np.zeros((WINDOW, WINDOW), np.float32)
    for x, y in np.ndindex(WINDOW, WINDOW):
        weight = sums[x, y, 3]
        if weight:
            expected = bilinear(parent, west + sums[x, y, 0] / weight / 2, south + sums[x, y, 1] / weight / 2)
            misses[x, y], known[x, y] = sums[x, y, 2] / weight - (0 if has_steps else expected), 1
    near_misses, near_known = _blurred(_blurred(misses)), _blurred(_blurred(known))
    surface = np.empty((WINDOW, WINDOW), np.float32)
    for x, y in np.ndindex(WINDOW, WINDOW):
        miss = misses[x, y] if known[x, y] else near_misses[x, y] / max(near_known[x, y], 1)
        is_mean = has_steps and near_known[x, y] > 0
        surface[x, y] = miss if is_mean else bilinear(parent, west + (x + 0.5) / 2, south + (y + 0.5) / 2) + miss
    return surface


@kernel
def _blurred(values: np.ndarray) -> np.ndarray:
    """Sums over 3 x 3 cells."""
    across, sums = np.zeros_like(values), np.zeros_like(values)
    for x in range(1, WINDOW - 1):
        for y in range(WINDOW):
            across[x, y] = values[x - 1, y] + values[x, y] + values[x + 1, y]
    for x in range(WINDOW):
        for y in range(1, WINDOW - 1):
            sums[x, y] = across[x, y - 1] + across[x, y] + across[x, y + 1]
    return sums


@kernel
def _pin(guess: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Carry each cell's mean height along the slope to its centre, and relax the cells between."""
    surface, before, is_free = guess.copy(), guess, sums[:, :, 3] == 0
    for x in range(1, WINDOW - 1):
        for y in range(1, WINDOW - 1):
            weight = sums[x, y, 3]
            if weight:
                here = before[x, y]
                east = _gentler(here - before[x - 1, y], before[x + 1, y] - here) * (x + 0.5 - sums[x, y, 0] / weight)
                north = _gentler(here - before[x, y - 1], before[x, y + 1] - here) * (y + 0.5 - sums[x, y, 1] / weight)
                surface[x, y] = sums[x, y, 2] / weight + east + north
    for _ in range(_PASSES):
        surface, before = before, surface
        for x in range(1, WINDOW - 1):
            for y in range(1, WINDOW - 1):
                around = (before[x - 1, y] + before[x + 1, y]) + (before[x, y - 1] + before[x, y + 1])
                surface[x, y] = (around + before[x, y]) * np.float32(0.2) if is_free[x, y] else before[x, y]
    return surface


class Surface:
    """Add all samples, and then ask for windows. Heights are NaN if there were none."""

    def __init__(self, scratch: BinaryIO, has_steps: bool) -> None:
        self._scratch, self._has_steps, self.samples = scratch, has_steps, Tiles(scratch, HALO)
        self._total = self._weight = 0.0
        self._recent: dict[tuple[int, TileKey], np.ndarray] = {}

    def add(self, samples: np.ndarray) -> None:
        """(N, 4): x and y in cells, height and weight."""
        self.samples.add(samples)
        self._total += (samples[:, 2] * samples[:, 3]).sum()
        self._weight += samples[:, 3].sum()

    def window(self, key: TileKey) -> np.ndarray:
        """The heights at the centres of a tile's cells and its halo's, by x and then y."""
        return self._window(0, key)

    def occupied(self, level: int, key: TileKey) -> np.ndarray:
        """Which cells of a window have samples."""
        return np.asarray(_sums(self._levels[level], key, 1)[:, :, 3] > 0)

    @cached_property
    def _levels(self) -> list[Tiles]:
        """Up to one whose cells are so wide that the mean height is a good start."""
        levels, keys = [self.samples], np.array(list(self.samples.counts) or [(0, 0)])
        for _ in range(int(TILE * (np.ptp(keys, 0).max() + 1)).bit_length() - 3):
            levels.append(Tiles(self._scratch, HALO))
            for key in levels[-2].counts:
                inner = _sums(levels[-2], key, 2)[HALO // 2 : -HALO // 2, HALO // 2 : -HALO // 2].copy()
                levels[-1].add(centroids(inner, key[0] * TILE - HALO, key[1] * TILE - HALO, 2))
        return levels

    def _window(self, level: int, key: TileKey) -> np.ndarray:
        known = self._recent.pop((level, key), None)
        self._recent[level, key] = window = self._make_window(level, key) if known is None else known
        if len(self._recent) > _CACHED_WINDOWS:
            del self._recent[next(iter(self._recent))]
        return window

    def _make_window(self, level: int, key: TileKey) -> np.ndarray:
        if level == len(self._levels):
            return np.full((WINDOW, WINDOW), self._total / self._weight if self._weight else np.nan, np.float32)
        west, south = (each % 2 * TILE / 2 + HALO / 2 for each in key)
        parent = self._window(level + 1, (key[0] // 2, key[1] // 2))
        sums = _sums(self._levels[level], key, 1)
        return _pin(_follow(parent, west, south, sums, self._has_steps), sums)


def _sums(tiles: Tiles, key: TileKey, shrink: int) -> np.ndarray:
    sums = np.zeros((WINDOW // shrink, WINDOW // shrink, 4))
    for piece in tiles.read(key):
        _add_moments(sums, piece, shrink)
    return sums
