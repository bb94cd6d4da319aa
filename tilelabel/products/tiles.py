"""Samples sorted into square tiles of a world-anchored grid, by way of a scratch file.

Only tiles with samples cost anything, so a corridor or a stray point costs no more than its points.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from io import SEEK_END
from typing import BinaryIO

import numpy as np

from tilelabel.runtime.kernel import kernel

TILE = 256  # cells along a side
_SAMPLE_BYTES = 16

TileKey = tuple[int, int]


@kernel
def _group(samples: np.ndarray, halo: int) -> tuple[list[TileKey], np.ndarray, np.ndarray]:
    """The tiles within `halo` cells of the points, where each one's run ends, and those runs of point indices."""
    numbers, keys, last, number = {(0, 0): 0}, [(0, 0)], (0, 0), 0
    tile_of, point_of, used = np.empty(4 * len(samples), np.int32), np.empty(4 * len(samples), np.int32), 0
    for point in range(len(samples)):
        column, row = int(np.floor(samples[point, 0])), int(np.floor(samples[point, 1]))
        for east in range((column - halo) // TILE, (column + halo) // TILE + 1):
            for north in range((row - halo) // TILE, (row + halo) // TILE + 1):
                if (east, north) != last:
                    last = east, north
                    number = numbers.setdefault(last, len(keys))
                    if number == len(keys):
                        keys.append(last)
                tile_of[used], point_of[used], used = number, point, used + 1
    ends, runs = np.zeros(len(keys) + 1, np.int64), np.empty(used, np.int32)
    for at in range(used):
        ends[tile_of[at] + 1] += 1
    ends = ends.cumsum()[:-1]
    for at in range(used):
        runs[ends[tile_of[at]]] = point_of[at]
        ends[tile_of[at]] += 1
    return keys, ends, runs


def by_tile(samples: np.ndarray, halo: int) -> Iterator[tuple[TileKey, np.ndarray]]:
    keys, ends, runs = _group(samples, halo)
    return ((key, run) for key, run in zip(keys, np.split(runs, ends[:-1]), strict=True) if len(run))


@kernel
def _pack(samples: np.ndarray, chosen: np.ndarray, west: int, south: int) -> np.ndarray:
    packed = np.empty((len(chosen), 4), np.float32)
    for row, at in enumerate(chosen):
        # Rounded down to what 32 bits hold, so that no sample crosses into the next cell.
        packed[row, 0] = np.floor(samples[at, 0] * 4096) / 4096 - west
        packed[row, 1] = np.floor(samples[at, 1] * 4096) / 4096 - south
        packed[row, 2], packed[row, 3] = samples[at, 2], samples[at, 3]
    return packed


class Tiles:
    """A sample is x and y in cells, a height, and one number more. Several stores may share a scratch file."""

    def __init__(self, scratch: BinaryIO, halo: int = 0) -> None:
        self._scratch, self._halo = scratch, halo
        self._runs: dict[TileKey, array[int]] = defaultdict(lambda: array("q"))  # offsets and counts in turn
        self.counts: Counter[TileKey] = Counter()

    def add(self, samples: np.ndarray) -> None:
        """`samples` is (N, 4) float64."""
        for key, chosen in by_tile(samples, self._halo):
            self._runs[key].extend((self._scratch.seek(0, SEEK_END), len(chosen)))
            self._scratch.write(_pack(samples, chosen, *(TILE * each - self._halo for each in key)).data)
            self.counts[key] += len(chosen)

    def read(self, key: TileKey) -> Iterator[np.ndarray]:
        """(N, 4) float32 in pieces, with x and y from the south-west corner of the tile's halo."""
        runs = self._runs.get(key, array("q"))
        for start, count in zip(runs[::2], runs[1::2], strict=True):
            self._scratch.seek(start)
            yield np.frombuffer(self._scratch.read(count * _SAMPLE_BYTES), np.float32).reshape(-1, 4)
