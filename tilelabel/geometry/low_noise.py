"""Echoes from below the ground, found before the network runs: it measures every height from the lowest points.

A cell's floor is its lowest point that has company just above it. Noise lies well under the floors all around, and is
a small share of the points there. A sheet of noise has company too, so under open ground only firm floors count.
Ground under thick trees is spared by the gaps nearby that have a floor, or else by being one surface close below.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.voxels import cell_of
from tilelabel.runtime.kernel import kernel

HELD = 64  # of each cell's lowest points
REACH = 2  # cells, each way
DEPTH, DEPTH_UNDER_FIRM = 1500, 3000  # mm
MOST_NOISE = 0.03  # of the points within reach
OPEN_SHARE = 1 / 3  # of the cells within reach, that have a firm floor
FEWEST_ON_SURFACE, SURFACE_SPREAD, DEEPEST_SURFACE = 4, 2000, 12_000  # points; mm between quartiles; mm


class Floor(NamedTuple):
    """What makes one. Shares are of the cell's points."""

    slab: int  # mm above it in which its company lies
    share: float
    fewest: int
    most: int
    share_below: float  # at most


THIN, FIRM = Floor(1000, 0.02, 3, 16, 1.0), Floor(250, 0.08, 6, 32, 0.04)


class Survey(NamedTuple):
    """Of a block's square."""

    lowest: np.ndarray  # (cells, cells): the lowest height in mm that is not noise, or EMPTY
    noise: np.ndarray  # indices


class Bottom:
    """The lowest points in each cell of a block's square, and of REACH cells around it."""

    def __init__(self, size: int, cells: int) -> None:
        self._size, self._cells, side = size, cells, cells + 2 * REACH
        self._heights = np.full((side, side, HELD), EMPTY, np.int32)  # rising
        self._indices = np.empty((side, side, HELD), np.int64)
        self._counts = np.zeros((side, side), np.int64)

    def add(self, xyz: np.ndarray, indices: np.ndarray) -> None:
        _hold_lowest(xyz, indices, self._size, self._cells, self._heights, self._indices, self._counts)

    def survey(self, finds_noise: bool) -> Survey:
        own = np.s_[REACH:-REACH, REACH:-REACH]
        sunken = _count_sunken(self._heights, self._counts, THIN, FIRM) if finds_noise else np.zeros_like(self._counts)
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
def _floor(heights: np.ndarray, count: int, kind: Floor) -> int:
    company = min(max(int(count * kind.share), kind.fewest), kind.most)
    for rank in range(min(min(count, HELD) - company + 1, int(count * kind.share_below) + 3)):
        if heights[rank + company - 1] - heights[rank] <= kind.slab:
            return heights[rank]
    return EMPTY


@kernel
def _second_lowest(floors: np.ndarray) -> int:
    """A clump of noise makes one floor of its own."""
    return np.sort(floors.flatten())[1]


@kernel
def _is_ground(heights: np.ndarray, level: int) -> bool:
    """Whether the points under `level` are one surface close below it."""
    below = np.sort(heights.flatten())[: (heights < level).sum()]
    low, high = below[len(below) // 4], below[3 * len(below) // 4]
    return len(below) >= FEWEST_ON_SURFACE and high - low <= SURFACE_SPREAD and level - low <= DEEPEST_SURFACE


@kernel
def _count_sunken(heights: np.ndarray, counts: np.ndarray, thin_kind: Floor, firm_kind: Floor) -> np.ndarray:
    """How many of each cell's lowest points are noise."""
    side = len(counts)
    thin, firm, sunken = np.empty_like(counts), np.empty_like(counts), np.zeros_like(counts)
    for x in range(side):
        for y in range(side):
            own, count = heights[x, y], counts[x, y]
            thin[x, y], firm[x, y] = _floor(own, count, thin_kind), _floor(own, count, firm_kind)
            if thin[x, y] == EMPTY and count >= 4:
                # Too steep to be level anywhere, but noise cannot be a quarter of the points.
                thin[x, y] = own[min(count // 4, HELD - 1)]
    for x in range(REACH, side - REACH):
        for y in range(REACH, side - REACH):
            around, own = (slice(x - REACH, x + REACH + 1), slice(y - REACH, y + REACH + 1)), heights[x, y]
            if not counts[x, y]:
                continue
            firm_floors, under_thin = (firm[around] != EMPTY).sum(), _second_lowest(thin[around]) - DEPTH
            is_open = firm_floors > max(OPEN_SHARE * (counts[around] > 0).sum(), 1)
            for level in (under_thin, _second_lowest(firm[around]) - DEPTH_UNDER_FIRM if is_open else under_thin):
                level = min(level, own[HELD - 1])
                if own[0] >= level or (heights[around] < level).sum() > MOST_NOISE * counts[around].sum():
                    continue
                if firm_floors > 2 or not _is_ground(heights[around], level):
                    sunken[x, y] = max(sunken[x, y], (own < level).sum())
    return sunken
