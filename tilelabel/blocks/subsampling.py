"""Blocks with more points than memory should hold: one point stands in for all in its small cell."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tilelabel.geometry.hashing import scramble
from tilelabel.runtime.kernel import kernel

FINEST_CELL = 25  # mm


class Subsample(NamedTuple):
    xyz: np.ndarray  # (N, 3) int32 mm
    readings: np.ndarray
    slots: np.ndarray  # a hash table from cells to rows of the above; -1 is empty
    cell: int  # mm


def choose_subsample(
    read: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]], most: int, dtype: np.dtype
) -> Subsample:
    """Use the finest cells of which `most` suffice. `read` gives the block's xyz and readings, piece by piece."""
    cell = FINEST_CELL
    while True:
        slots = np.full(1 << (2 * most).bit_length(), -1, np.int32)
        chosen, count = Subsample(np.empty((most, 3), np.int32), np.empty(most, dtype), slots, cell), 0
        for xyz, readings in read():
            if (count := _absorb(chosen, count, xyz, readings)) > most:
                break
        else:
            return chosen._replace(xyz=chosen.xyz[:count], readings=chosen.readings[:count])
        cell *= 2


@kernel
def _slot_of(chosen: Subsample, point: np.ndarray) -> int:
    cell, last = chosen.cell, len(chosen.slots) - 1
    x, y, z = point[0] // cell, point[1] // cell, point[2] // cell
    slot = scramble(x, y, z, 0) >> 32 & last
    while chosen.slots[slot] >= 0:
        held = chosen.xyz[chosen.slots[slot]]
        if 0 <= held[0] - x * cell < cell and 0 <= held[1] - y * cell < cell and 0 <= held[2] - z * cell < cell:
            break
        slot = (slot + 1) & last
    return slot


@kernel
def _absorb(chosen: Subsample, count: int, xyz: np.ndarray, readings: np.ndarray) -> int:
    """Return the new count, or one too many. A hash picks each cell's point, so that their order does not matter."""
    for point in range(len(xyz)):
        new, slot = xyz[point], _slot_of(chosen, xyz[point])
        row = chosen.slots[slot]
        if row < 0:
            if count == len(chosen.xyz):
                return count + 1
            chosen.slots[slot] = row = count
            count += 1
        else:
            held = chosen.xyz[row]
            if scramble(held[0], held[1], held[2], chosen.readings[row]) <= scramble(
                new[0], new[1], new[2], readings[point]
            ):
                continue
        chosen.xyz[row, 0], chosen.xyz[row, 1], chosen.xyz[row, 2] = new[0], new[1], new[2]
        chosen.readings[row] = readings[point]
    return count


@kernel
def subsample_rows(chosen: Subsample, xyz: np.ndarray) -> np.ndarray:
    rows = np.empty(len(xyz), np.int32)
    for point in range(len(xyz)):
        rows[point] = chosen.slots[_slot_of(chosen, xyz[point])]
    return rows
