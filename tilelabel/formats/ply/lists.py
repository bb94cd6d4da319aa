"""Rows of a binary PLY element that has lists. They vary in length, so they can be found only one after the other."""

from pathlib import Path

import numpy as np

from tilelabel.formats.ply.header import Element
from tilelabel.runtime.kernel import kernel

_WINDOW_BYTES = 1 << 24  # read at a time, and so also the longest row


def scan_rows(
    path: Path, element: Element, start: int, rows: int, is_big_endian: bool, scalar_offsets: np.ndarray
) -> int:
    """The offset past `rows` rows that begin at `start`. Raises EOFError.

    `scalar_offsets` is empty, or else (rows, scalars), and then gets each scalar's offset in the file.
    """
    length_sizes = [0 if entry.length_dtype is None else entry.length_dtype.itemsize for entry in element.properties]
    item_sizes = [entry.dtype.itemsize for entry in element.properties]
    sizes = np.column_stack([length_sizes, item_sizes])
    rows_done = 0
    while rows_done < rows:
        window = np.fromfile(path, np.uint8, _WINDOW_BYTES, offset=start)
        found, size = _scan_window(window, sizes, rows - rows_done, is_big_endian, start, scalar_offsets[rows_done:])
        if not found:
            raise EOFError
        start += size
        rows_done += found
    return start


@kernel
def _scan_window(
    window: np.ndarray, sizes: np.ndarray, rows: int, is_big_endian: bool, window_start: int, scalar_offsets: np.ndarray
) -> tuple[int, int]:
    """How many whole rows the window holds, up to `rows`, and their bytes.

    `sizes` is (properties, 2): the bytes of a list's length, or 0 for a scalar, and the bytes of an item.
    """
    row_start = 0
    for row in range(rows):
        position = row_start
        scalar = 0
        for index in range(len(sizes)):
            length_size = sizes[index, 0]
            item_size = sizes[index, 1]
            if position + length_size > len(window):
                return row, row_start
            items = 0 if length_size else 1
            for step in range(length_size):  # from the most significant byte
                byte = window[position + (step if is_big_endian else length_size - 1 - step)]
                items = min(items << 8 | byte, len(window))  # capped, so that it cannot overflow
            if not length_size and len(scalar_offsets):
                scalar_offsets[row, scalar] = window_start + position
                scalar += 1
            position += length_size + items * item_size
        if position > len(window):
            return row, row_start
        row_start = position
    return rows, row_start
