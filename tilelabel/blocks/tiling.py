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

BlockKey = tuple[int, int]  # x and y, in blocks from the origin

# A piece is a run of one block's rows in a scratch file. It has the offsets of their xyz, indices and readings.
PIECE = np.dtype([("block", "<i4", 2), ("rows", "<i4"), ("offsets", "<i8", 3)])
NO_PIECES = np.empty(0, PIECE)

_MAX_BLOCKS_PER_POINT = 4  # in the halos at a corner


def in_range(metres: np.ndarray) -> np.ndarray:
    """Mask of the (3, N) points that can be tiled. NaN cannot."""
    limits = np.array([[MAX_DISTANCE], [MAX_DISTANCE], [MAX_HEIGHT]])
    return np.asarray((np.abs(metres) <= limits).all(axis=0))


def split_into_blocks(
    out: BinaryIO, settings: Preprocessing, metres: np.ndarray, readings: np.ndarray, wanted: np.ndarray, first: int
) -> np.ndarray:
    """Write out the `wanted` ones of (3, N) consecutive points, sorted by block, and return their pieces.

    `first` is the index in its file of the first point.
    """
    size = round(settings.block_size * MM_PER_METRE)
    halo = round(settings.halo * MM_PER_METRE)
    keys, starts, *columns = _split_into_blocks(metres, readings, wanted, first, size, halo)
    column_offsets = [put(out, column).offset for column in columns]

    pieces = np.empty(len(keys), PIECE)
    pieces["block"] = keys
    pieces["rows"] = np.diff(starts)
    pieces["offsets"] = column_offsets + np.outer(starts[:-1], _row_bytes(settings))
    return pieces[pieces["rows"] > 0]


def piece_spans(pieces: np.ndarray, settings: Preprocessing) -> Iterator[Span]:
    """The spans of the scratch file that hold the pieces' rows."""
    sizes = np.outer(pieces["rows"], _row_bytes(settings))
    return map(Span, pieces["offsets"].ravel().tolist(), sizes.ravel().tolist())


def block_sizes(pieces: np.ndarray) -> Counter[BlockKey]:
    """The number of points that the pieces hold of each block."""
    sizes = Counter[BlockKey]()
    for (x, y), rows in zip(pieces["block"].tolist(), pieces["rows"].tolist(), strict=True):
        sizes[x, y] += rows
    return sizes


def _row_bytes(settings: Preprocessing) -> tuple[int, int, int]:
    """The bytes of one point's xyz, index and readings."""
    return 12, 4, (8 if settings.channels else 1)


@kernel
def _split_into_blocks(
    metres: np.ndarray, readings: np.ndarray, wanted: np.ndarray, first_index: int, size: int, halo: int
) -> tuple[list[BlockKey], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Copy each wanted point to the one to four blocks whose square or halo holds it. `size` and `halo` are in mm.

    Returns the blocks' keys, where each block's rows start, and the rows: xyz, indices and readings.
    """
    keys, copies = _assign_blocks(metres, wanted, size, halo)
    count = len(copies)
    starts = np.zeros(len(keys) + 1, np.int64)
    for copy in range(count):
        starts[copies[copy, 1] + 1] += 1
    starts = np.cumsum(starts)

    xyz = np.empty((count, 3), np.int32)
    indices = np.empty(count, np.uint32)
    sorted_readings = np.empty(count, readings.dtype)
    next_row = starts.copy()
    for copy in range(count):
        point = copies[copy, 0]
        block = copies[copy, 1]
        row = next_row[block]
        next_row[block] += 1
        xyz[row, 0] = _millimetres(metres[0, point]) - keys[block][0] * size
        xyz[row, 1] = _millimetres(metres[1, point]) - keys[block][1] * size
        xyz[row, 2] = _millimetres(metres[2, point])
        indices[row] = first_index + point
        sorted_readings[row] = readings[point]
    return keys, starts, xyz, indices, sorted_readings


@kernel
def _assign_blocks(metres: np.ndarray, wanted: np.ndarray, size: int, halo: int) -> tuple[list[BlockKey], np.ndarray]:
    """The blocks' keys, and (copies, 2) rows of a point's index and its block's place among the keys."""
    keys = [(0, 0)]  # numba infers the types from a first entry
    block_of_key = {(0, 0): 0}
    # The last block of each parity. Neighbouring blocks differ in parity, so look-ups rarely reach the dict.
    recent = np.zeros((2, 2), np.int32)
    copies = np.empty((_MAX_BLOCKS_PER_POINT * len(wanted), 2), np.int32)
    count = 0
    blocks_per_mm = 1 / size
    for point in range(len(wanted)):
        if not wanted[point]:
            continue
        x, y = _millimetres(metres[0, point]), _millimetres(metres[1, point])
        for block_x in range(cell_of(x - halo, blocks_per_mm), cell_of(x + halo, blocks_per_mm) + 1):
            for block_y in range(cell_of(y - halo, blocks_per_mm), cell_of(y + halo, blocks_per_mm) + 1):
                key = (block_x, block_y)
                parity = (block_x & 1, block_y & 1)
                if keys[recent[parity]] != key:
                    if key not in block_of_key:
                        block_of_key[key] = len(keys)
                        keys.append(key)
                    recent[parity] = block_of_key[key]
                copies[count, 0] = point
                copies[count, 1] = recent[parity]
                count += 1
    return keys, copies[:count]


@kernel
def _millimetres(metres: float) -> int:
    return int(np.rint(metres * MM_PER_METRE))
