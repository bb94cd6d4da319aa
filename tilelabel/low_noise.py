"""Echoes from below the ground, found before the network runs: it measures every height from the lowest points.

A cell's floor is its lowest point that has company just above it. Noise lies well under the floors all around, and is
a small share of the points there. Ground under thick trees is spared by the gaps nearby that have a floor.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.kernel import kernel
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.voxels import cell_of

HELD = 32  # of each cell's lowest points
REACH = 2  # cells, each way
SLAB = 1000  # mm above a floor in which its company lies
FEWEST_ON_FLOOR, MOST_ON_FLOOR, SHARE_ON_FLOOR = 3, 16, 0.02  # of a cell's points
DEPTH = 1500  # mm
MOST_NOISE = 0.03  # of the points within reach


class Survey(NamedTuple):
    """Of a block's square."""

    lowest: np.ndarray  # (cells, cells): the lowest height in mm that is not noise, or EMPTY
    noise: np.ndarray  # indices in the file


class Bottom:
    """The lowest points in each cell of a block's square, and of REACH cells around it."""

    def __init__(self, size: int, cells: int) -> None:
        self._size, self._cells, side = size, cells, cells + 2 * REACH
        self._heights = np.full((side, side, HELD), EMPTY, np.int32)  # rising
        self._indices = np.empty((side, side, HELD), np.uint32)
        self._counts = np.zeros((side, side), np.int64)

    def add(self, xyz: np.ndarray, indices: np.ndarray) -> None:
        _hold_lowest(xyz, indices, self._size, self._cells, self._heights, self._indices, self._counts)

    def survey(self, finds_noise: bool) -> Survey:
        own = np.s_[REACH:-REACH, REACH:-REACH]
        sunken = _count_sunken(self._heights, self._counts) if finds_noise else np.zeros_like(self._counts)
        ranks = sunken[own][..., None]
        lowest = np.take_along_axis(self._heights[own], ranks, 2)[..., 0]
        return Survey(lowest, self._indices[own][np.arange(HELD) < ranks])


@kernel
def _hold_lowest(
    xyz: np.ndarray,
    indices: np.ndarray,
    size: int,
    cells: int,
    heights: np.ndarray,
    held: np.ndarray,
    counts: np.ndarray,
) -> None:
    per_cell = cells / size
    for point in range(len(xyz)):
        x, y = cell_of(xyz[point, 0], per_cell) + REACH, cell_of(xyz[point, 1], per_cell) + REACH
        if min(x, y) < 0 or max(x, y) >= len(counts):
            continue
        counts[x, y] += 1
        z, rank = xyz[point, 2], HELD - 1
        if z < heights[x, y, rank]:
            while rank and z < heights[x, y, rank - 1]:
                heights[x, y, rank], held[x, y, rank] = heights[x, y, rank - 1], held[x, y, rank - 1]
                rank -= 1
            heights[x, y, rank], held[x, y, rank] = z, indices[point]


@kernel
def _floor(heights: np.ndarray, count: int) -> int:
    company = min(max(int(count * SHARE_ON_FLOOR), FEWEST_ON_FLOOR), MOST_ON_FLOOR)
    for rank in range(min(count, HELD) - company + 1):
        if heights[rank + company - 1] - heights[rank] <= SLAB:
            return heights[rank]
    # Too steep to be level anywhere, but noise cannot be a quarter of the points.
    return heights[min(count // 4, HELD - 1)] if count >= 4 else EMPTY


@kernel
def _count_sunken(heights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How many of each cell's lowest points are noise."""
    side = len(counts)
    floors, sunken = np.empty((side, side), np.int64), np.zeros((side, side), np.int64)
    for x in range(side):
        for y in range(side):
            floors[x, y] = _floor(heights[x, y], counts[x, y])
    for x in range(REACH, side - REACH):
        for y in range(REACH, side - REACH):
            across, along = slice(x - REACH, x + REACH + 1), slice(y - REACH, y + REACH + 1)
            # The second lowest floor, since a clump of noise makes one of its own.
            level = min(np.sort(floors[across, along].flatten())[1] - DEPTH, heights[x, y, HELD - 1])
            if heights[x, y, 0] >= level:
                continue
            if (heights[across, along] < level).sum() <= MOST_NOISE * counts[across, along].sum():
                sunken[x, y] = (heights[x, y] < level).sum()
    return sunken
