"""Samples sorted into square tiles of a world-anchored raster grid, by way of a scratch file.

Only tiles with samples cost anything, so a corridor or a stray point costs no more than its points.
A sample is a row of four numbers: x and y in cells, a height, and a value of the caller's, such as a weight.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from io import SEEK_END
from typing import BinaryIO

import numpy as np

from tilelabel.runtime.kernel import kernel

TILE = 256  # cells along a side
_SAMPLE_BYTES = 16  # as four float32
_STEPS_PER_CELL = 4096  # to which a stored x and y are rounded down
_MAX_TILES_PER_SAMPLE = 4  # in the halos at a corner

TileKey = tuple[int, int]  # x and y, in tiles from the origin


class SampleStore:
    """The samples of each tile and of `halo` cells around it. Several stores may share a scratch file."""

    def __init__(self, scratch: BinaryIO, halo: int = 0) -> None:
        self.counts: Counter[TileKey] = Counter()
        self._scratch = scratch
        self._halo = halo
        self._runs: dict[TileKey, array[int]] = defaultdict(lambda: array("q"))  # offsets and counts in turn

    def add(self, samples: np.ndarray) -> None:
        """Store (N, 4) float64 samples, with x and y in cells from the origin."""
        for key, rows in by_tile(samples, self._halo):
            west, south = key[0] * TILE - self._halo, key[1] * TILE - self._halo
            offset = self._scratch.seek(0, SEEK_END)
            self._scratch.write(_pack(samples, rows, west, south).data)
            self._runs[key].extend((offset, len(rows)))
            self.counts[key] += len(rows)

    def read(self, key: TileKey) -> Iterator[np.ndarray]:
        """A tile's samples in (N, 4) float32 pieces, with x and y from the south-west corner of its halo."""
        runs = self._runs.get(key, array("q"))
        for offset, count in zip(runs[::2], runs[1::2], strict=True):
            self._scratch.seek(offset)
            data = self._scratch.read(count * _SAMPLE_BYTES)
            yield np.frombuffer(data, np.float32).reshape(-1, 4)


def by_tile(samples: np.ndarray, halo: int) -> Iterator[tuple[TileKey, np.ndarray]]:
    """Each tile that has samples in it or within `halo` cells of it, with the rows of those samples."""
    keys, ends, rows = _sort_by_tile(samples, halo)
    for key, tile_rows in zip(keys, np.split(rows, ends[:-1]), strict=True):
        if len(tile_rows):
            yield key, tile_rows


@kernel
def _sort_by_tile(samples: np.ndarray, halo: int) -> tuple[list[TileKey], np.ndarray, np.ndarray]:
    """The tiles' keys, where each tile's rows end, and the rows of the samples, tile after tile."""
    keys = [(0, 0)]  # numba infers the types from a first entry
    tile_of_key = {(0, 0): 0}
    last_key = (0, 0)  # consecutive samples mostly share a tile, which spares the look-up
    tile = 0
    tile_of_copy = np.empty(_MAX_TILES_PER_SAMPLE * len(samples), np.int32)
    row_of_copy = np.empty_like(tile_of_copy)
    copies = 0
    for row in range(len(samples)):
        x, y = int(np.floor(samples[row, 0])), int(np.floor(samples[row, 1]))
        for tile_x in range((x - halo) // TILE, (x + halo) // TILE + 1):
            for tile_y in range((y - halo) // TILE, (y + halo) // TILE + 1):
                if (tile_x, tile_y) != last_key:
                    last_key = (tile_x, tile_y)
                    tile = tile_of_key.setdefault(last_key, len(keys))
                    if tile == len(keys):
                        keys.append(last_key)
                tile_of_copy[copies] = tile
                row_of_copy[copies] = row
                copies += 1

    # A counting sort. Each tile's next place moves from its start to its end.
    sizes = np.zeros(len(keys) + 1, np.int64)
    for copy in range(copies):
        sizes[tile_of_copy[copy] + 1] += 1
    next_place = sizes.cumsum()[:-1]
    rows = np.empty(copies, np.int32)
    for copy in range(copies):
        rows[next_place[tile_of_copy[copy]]] = row_of_copy[copy]
        next_place[tile_of_copy[copy]] += 1
    return keys, next_place, rows


@kernel
def _pack(samples: np.ndarray, rows: np.ndarray, west: int, south: int) -> np.ndarray:
    """These rows as float32, with x and y from `west` and `south`."""
    packed = np.empty((len(rows), 4), np.float32)
    for at, row in enumerate(rows):
        # Rounded down to what 32 bits hold, so that no sample crosses into the next cell.
        packed[at, 0] = np.floor(samples[row, 0] * _STEPS_PER_CELL) / _STEPS_PER_CELL - west
        packed[at, 1] = np.floor(samples[row, 1] * _STEPS_PER_CELL) / _STEPS_PER_CELL - south
        packed[at, 2] = samples[row, 2]
        packed[at, 3] = samples[row, 3]
    return packed
