"""Streaming points into blocks on a world-anchored grid, each with a halo, by way of a scratch file."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.geometry.kernel import kernel
from tilelabel.geometry.voxels import MM_PER_METRE, cell_of

MAX_DISTANCE = 1e8  # metres from the origin, in x and y
MAX_HEIGHT = 1e5  # metres

BlockKey = tuple[int, int]


@dataclass
class Block:
    """The points of one grid square and its halo, in file order."""

    key: BlockKey
    xyz: np.ndarray  # (N, 3) int32 mm; x and y from the square's south-west corner
    indices: np.ndarray  # (N,) uint32, in the file
    returns: np.ndarray  # (N,) uint8


def in_range(metres: np.ndarray) -> np.ndarray:
    """Mask of the (3, N) points that can be tiled. NaN cannot."""
    return np.asarray((np.abs(metres) <= np.array([[MAX_DISTANCE], [MAX_DISTANCE], [MAX_HEIGHT]])).all(0))


@kernel
def _deal(
    metres: np.ndarray, returns: np.ndarray, wanted: np.ndarray, first_index: int, size: int, halo: int
) -> tuple[list[BlockKey], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Copy each wanted point to the one to four blocks that see it.

    Returns the blocks' keys, where each block's rows start, and the rows: xyz, indices and returns.
    """
    slots, keys = {(0, 0): 0}, [(0, 0)]
    recent = np.zeros((2, 2), np.int32)  # neighbouring blocks differ in parity, so look-ups rarely reach the dict
    copies = np.empty((4 * len(wanted), 2), np.int32)
    count, per_size = 0, 1 / size
    for point in range(len(wanted)):
        if not wanted[point]:
            continue
        x, y = _millimetres(metres[0, point]), _millimetres(metres[1, point])
        for block_x in range(cell_of(x - halo, per_size), cell_of(x + halo, per_size) + 1):
            for block_y in range(cell_of(y - halo, per_size), cell_of(y + halo, per_size) + 1):
                key, slot = (block_x, block_y), recent[block_x & 1, block_y & 1]
                if keys[slot] != key:
                    if key not in slots:
                        slots[key] = len(keys)
                        keys.append(key)
                    recent[block_x & 1, block_y & 1] = slots[key]
                copies[count, 0], copies[count, 1] = point, recent[block_x & 1, block_y & 1]
                count += 1

    starts = np.zeros(len(keys) + 1, np.int64)
    for copy in range(count):
        starts[copies[copy, 1] + 1] += 1
    starts = np.cumsum(starts)
    xyz, indices, dealt = np.empty((count, 3), np.int32), np.empty(count, np.uint32), np.empty(count, np.uint8)
    next_row = starts.copy()
    for copy in range(count):
        point, slot = copies[copy, 0], copies[copy, 1]
        row = next_row[slot]
        next_row[slot] += 1
        xyz[row, 0] = _millimetres(metres[0, point]) - keys[slot][0] * size
        xyz[row, 1] = _millimetres(metres[1, point]) - keys[slot][1] * size
        xyz[row, 2] = _millimetres(metres[2, point])
        indices[row], dealt[row] = first_index + point, returns[point]
    return keys, starts, xyz, indices, dealt


@kernel
def _millimetres(metres: float) -> int:
    return int(np.rint(metres * MM_PER_METRE))


class BlockStore:
    """Blocks in a scratch file, so that memory follows the size of a block and not of the input."""

    def __init__(self, scratch: BinaryIO, settings: Preprocessing) -> None:
        self._scratch, self._lock = scratch, threading.Lock()
        self._size, self._halo = round(settings.block_size * MM_PER_METRE), round(settings.halo * MM_PER_METRE)
        self._pieces: dict[BlockKey, list[tuple[int, int]]] = defaultdict(list)  # byte offset and points

    def add(self, metres: np.ndarray, returns: np.ndarray, wanted: np.ndarray, first_index: int) -> None:
        """Take the `wanted` ones of (3, N) consecutive points."""
        keys, starts, *columns = _deal(metres, returns, wanted, first_index, self._size, self._halo)
        for key, start, end in zip(keys, starts[:-1].tolist(), starts[1:].tolist(), strict=True):
            if end > start:
                self._pieces[key].append((self._scratch.tell(), end - start))
                for column in columns:
                    self._scratch.write(column[start:end].data)

    def sizes(self) -> dict[BlockKey, int]:
        """Points in each block, sorted by x and then y: an order that keeps few seams open."""
        return {key: sum(count for _, count in self._pieces[key]) for key in sorted(self._pieces)}

    def load(self, key: BlockKey) -> Block:
        total = sum(count for _, count in self._pieces[key])
        columns = np.empty((total, 3), np.int32), np.empty(total, np.uint32), np.empty(total, np.uint8)
        row = 0
        with self._lock:
            for offset, count in self._pieces[key]:
                self._scratch.seek(offset)
                for column in columns:
                    self._scratch.readinto(column[row : row + count].data)  # type: ignore[attr-defined]
                row += count
        return Block(key, *columns)
