"""Rows of a binary PLY element that has lists, and so can be found only one after the other."""

from pathlib import Path

import numpy as np

from tilelabel.formats.ply.header import Element
from tilelabel.runtime.kernel import kernel

_WINDOW_BYTES = 1 << 24  # also the longest row


def walk(path: Path, element: Element, start: int, rows: int, is_big_endian: bool, places: np.ndarray) -> int:
    """The offset past `rows` rows. Raises EOFError.

    `places` has no rows, or else gets the offset of each scalar: (rows, scalars).
    """
    sizes = [
        (0 if each.length_dtype is None else each.length_dtype.itemsize, each.dtype.itemsize)
        for each in element.properties
    ]
    done = 0
    while done < rows:
        window = np.fromfile(path, np.uint8, _WINDOW_BYTES, offset=start)
        count, used = _walk(window, np.array(sizes), rows - done, is_big_endian, start, places[done:])
        if not count:
            raise EOFError
        start, done = start + used, done + count
    return start


@kernel
def _walk(
    data: np.ndarray, sizes: np.ndarray, rows: int, is_big_endian: bool, start: int, places: np.ndarray
) -> tuple[int, int]:
    """How many whole rows `data` holds, up to `rows`, and their bytes."""
    used = 0
    for row in range(rows):
        at, column = used, 0
        for index in range(len(sizes)):
            length_size, item_size = sizes[index, 0], sizes[index, 1]
            if at + length_size > len(data):
                return row, used
            length = 0 if length_size else 1
            for byte in range(length_size):
                length = min(length << 8 | data[at + (byte if is_big_endian else length_size - 1 - byte)], len(data))
            if not length_size and len(places):
                places[row, column] = start + at
                column += 1
            at += length_size + length * item_size
        if at > len(data):
            return row, used
        used = at
    return rows, used
