"""Subsampling of blocks that are too dense for memory: one point is kept in each small cubic cell."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tilelabel.geometry.hashing import scramble
from tilelabel.runtime.kernel import kernel

FINEST_CELL = 25  # mm
_EMPTY_SLOT = -1


class Subsample(NamedTuple):
    """The kept points of a block, and a hash table that finds the one in each cell."""

    xyz: np.ndarray  # (N, 3) int32 mm
    readings: np.ndarray  # (N,)
    slots: np.ndarray  # (a power of two,) rows of the above, placed by linear probing
    cell: int  # mm


def choose_subsample(
    read: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]], most: int, dtype: np.dtype
) -> Subsample:
    """The finest subsample of at most `most` points.

    `read` gives the block's xyz and readings, piece by piece, and is called once for each cell size that is tried.
    """
    cell = FINEST_CELL
    while True:
        subsample = _subsample_with_cell(read(), cell, most, dtype)
        if subsample is not None:
            return subsample
        cell *= 2


def _subsample_with_cell(
    pieces: Iterable[tuple[np.ndarray, np.ndarray]], cell: int, most: int, dtype: np.dtype
) -> Subsample | None:
    """None if the points occupy more than `most` cells."""
    slot_count = 1 << (2 * most).bit_length()  # so that the table is under half full
    slots = np.full(slot_count, _EMPTY_SLOT, np.int32)
    subsample = Subsample(np.empty((most, 3), np.int32), np.empty(most, dtype), slots, cell)
    count = 0
    for xyz, readings in pieces:
        count = _add_points(subsample, count, xyz, readings)
        if count > most:
            return None
    return subsample._replace(xyz=subsample.xyz[:count], readings=subsample.readings[:count])


@kernel
def _slot_of(subsample: Subsample, point: np.ndarray) -> int:
    """The slot that holds the point's cell, or the empty one that would."""
    cell = subsample.cell
    slot_mask = len(subsample.slots) - 1
    x, y, z = point[0] // cell, point[1] // cell, point[2] // cell
    slot = (scramble(x, y, z, 0) >> 32) & slot_mask
    while subsample.slots[slot] != _EMPTY_SLOT:
        kept = subsample.xyz[subsample.slots[slot]]
        if 0 <= kept[0] - x * cell < cell and 0 <= kept[1] - y * cell < cell and 0 <= kept[2] - z * cell < cell:
            break
        slot = (slot + 1) & slot_mask
    return slot


@kernel
def _add_points(subsample: Subsample, count: int, xyz: np.ndarray, readings: np.ndarray) -> int:
    """Add points to a subsample of `count`. Returns the new count, or one more than fits.

    Each cell keeps the point with the lowest hash, so that the points' order does not matter.
    """
    for point in range(len(xyz)):
        new = xyz[point]
        slot = _slot_of(subsample, new)
        row = subsample.slots[slot]
        if row == _EMPTY_SLOT:
            if count == len(subsample.xyz):
                return count + 1
            row = count
            subsample.slots[slot] = row
            count += 1
        else:
            kept = subsample.xyz[row]
            kept_hash = scramble(kept[0], kept[1], kept[2], subsample.readings[row])
            new_hash = scramble(new[0], new[1], new[2], readings[point])
            if kept_hash <= new_hash:
                continue
        for axis in range(3):
            subsample.xyz[row, axis] = new[axis]
        subsample.readings[row] = readings[point]
    return count


@kernel
def subsample_rows(subsample: Subsample, xyz: np.ndarray) -> np.ndarray:
    """For each of the block's (N, 3) points, the row of the kept point in its cell."""
    rows = np.empty(len(xyz), np.int32)
    for point in range(len(xyz)):
        rows[point] = subsample.slots[_slot_of(subsample, xyz[point])]
    return rows
