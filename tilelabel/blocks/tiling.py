"""Streaming points into blocks on a world-anchored grid, each with a halo, by way of scratch files."""

from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.geometry.voxels import MM_PER_METRE, cell_of
from tilelabel.runtime.kernel import kernel
from tilelabel.runtime.scratch import Span, put

MAX_DISTANCE = 1e8  # metres from the origin, in x and y
MAX_HEIGHT = 1e5  # metres

BlockKey = tuple[int, int]

# Some of a block's rows in a scratch file, with the offset of each of their three columns.
PIECE = np.dtype([("block", "<i4", 2), ("rows", "<i4"), ("offsets", "<i8", 3)])
NO_PIECES = np.empty(0, PIECE)


def in_range(metres: np.ndarray) -> np.ndarray:
    """Mask of the (3, N) points that can be tiled. NaN cannot."""
    return np.asarray((np.abs(metres) <= np.array([[MAX_DISTANCE], [MAX_DISTANCE], [MAX_HEIGHT]])).all(0))


@kernel
def _split_into_blocks(
    metres: np.ndarray, readings: np.ndarray, wanted: np.ndarray, first_index: int, size: int, halo: int
) -> tuple[list[BlockKey], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Copy each wanted point to the one to four blocks that see it.

    Returns the blocks' keys, where each block's rows start, and the rows: xyz, indices and readings.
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
    xyz, indices, sorted_readings = (
        np.empty((count, 3), np.int32),
        np.empty(count, np.uint32),
        np.empty(count, readings.dtype),
    )
    next_row = starts.copy()
    for copy in range(count):
        point, slot = copies[copy, 0], copies[copy, 1]
        row = next_row[slot]
        next_row[slot] += 1
        xyz[row, 0] = _millimetres(metres[0, point]) - keys[slot][0] * size
        xyz[row, 1] = _millimetres(metres[1, point]) - keys[slot][1] * size
        xyz[row, 2] = _millimetres(metres[2, point])
        indices[row], sorted_readings[row] = first_index + point, readings[point]
    return keys, starts, xyz, indices, sorted_readings


@kernel
def _millimetres(metres: float) -> int:
    return int(np.rint(metres * MM_PER_METRE))


def split_into_blocks(
    out: BinaryIO, settings: Preprocessing, metres: np.ndarray, readings: np.ndarray, wanted: np.ndarray, first: int
) -> np.ndarray:
    """Write out the `wanted` ones of (3, N) consecutive points, and return their pieces."""
    size, halo = round(settings.block_size * MM_PER_METRE), round(settings.halo * MM_PER_METRE)
    keys, starts, *columns = _split_into_blocks(metres, readings, wanted, first, size, halo)
    pieces = np.empty(len(keys), PIECE)
    pieces["block"], pieces["rows"] = keys, np.diff(starts)
    pieces["offsets"] = [put(out, column).offset for column in columns] + np.outer(starts[:-1], _row_bytes(settings))
    return pieces[pieces["rows"] > 0]


def _row_bytes(settings: Preprocessing) -> tuple[int, int, int]:
    return 12, 4, 8 if settings.channels else 1


def piece_spans(pieces: np.ndarray, settings: Preprocessing) -> Iterator[Span]:
    sizes = np.outer(pieces["rows"], _row_bytes(settings))
    return map(Span, pieces["offsets"].ravel().tolist(), sizes.ravel().tolist())


def block_sizes(pieces: np.ndarray) -> Counter[BlockKey]:
    sizes = Counter[BlockKey]()
    for (x, y), rows in zip(pieces["block"].tolist(), pieces["rows"].tolist(), strict=True):
        sizes[x, y] += rows
    return sizes
