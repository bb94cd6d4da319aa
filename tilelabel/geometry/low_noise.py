"""A filter for echoes from below the ground, for models whose card asks for it with `low_noise_filter`.

A cell's floor is its lowest point that has several others just above it. Noise lies well under the floors all around,
and is a small share of the points there. A sheet of noise has a floor too, so under open ground only firm floors count.
Ground under thick trees is spared by the gaps nearby that have a floor, or else by being one surface close below.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.voxels import cell_of
from tilelabel.runtime.kernel import kernel

HELD = 64  # of each cell's lowest points
REACH = 2  # cells, each way
DEPTH = 1500  # mm under the thin floors, from which a point may be noise
DEPTH_UNDER_FIRM = 3000  # mm
MOST_NOISE = 0.03  # of the points within reach
OPEN_SHARE = 1 / 3  # of the cells within reach, that have a firm floor
FEWEST_ON_SURFACE = 4  # points
SURFACE_SPREAD = 2000  # mm between the quartiles of a surface's heights
DEEPEST_SURFACE = 12_000  # mm


class FloorRule(NamedTuple):
    """What makes a point a floor. Shares are of the cell's points."""

    slab: int  # mm above it, which must hold `share` of the points, from `fewest` to `most`
    share: float
    fewest: int
    most: int
    share_below: float  # at most


THIN = FloorRule(slab=1000, share=0.02, fewest=3, most=16, share_below=1.0)
FIRM = FloorRule(slab=250, share=0.08, fewest=6, most=32, share_below=0.04)


class LowNoiseFilter:
    """Holds the lowest points in each cell of a block's square, and of REACH cells around it."""

    def __init__(self, size: int, cells: int) -> None:
        """The square is `size` mm and `cells` cells wide."""
        self._size = size
        self._cells = cells
        side = cells + 2 * REACH
        self._heights = np.full((side, side, HELD), EMPTY, np.int32)  # rising
        self._indices = np.empty((side, side, HELD), np.int64)
        self._counts = np.zeros((side, side), np.int64)

    def add(self, xyz: np.ndarray, indices: np.ndarray) -> None:
        _hold_lowest(xyz, indices, self._size, self._cells, self._heights, self._indices, self._counts)

    def find(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the square's noise, and the (cells, cells) lowest heights in mm without it, or EMPTY."""
        own = np.s_[REACH:-REACH, REACH:-REACH]
        noise_counts = _count_noise(self._heights, self._counts, THIN, FIRM)[own][..., None]
        noise = self._indices[own][np.arange(HELD) < noise_counts]
        lowest = np.take_along_axis(self._heights[own], noise_counts, 2)[..., 0]
        return noise, lowest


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
    """Insert each point into its cell's sorted list, if it is among the lowest."""
    per_cell = cells / size
    for point in range(len(xyz)):
        x = cell_of(xyz[point, 0], per_cell) + REACH
        y = cell_of(xyz[point, 1], per_cell) + REACH
        if min(x, y) < 0 or max(x, y) >= len(counts):
            continue
        counts[x, y] += 1
        z = xyz[point, 2]
        rank = HELD - 1
        if z < heights[x, y, rank]:
            while rank and z < heights[x, y, rank - 1]:
                heights[x, y, rank] = heights[x, y, rank - 1]
                held[x, y, rank] = held[x, y, rank - 1]
                rank -= 1
            heights[x, y, rank] = z
            held[x, y, rank] = indices[point]


@kernel
def _floor(heights: np.ndarray, count: int, rule: FloorRule) -> int:
    """The height in mm of a cell's floor, or EMPTY."""
    in_slab = min(max(int(count * rule.share), rule.fewest), rule.most)
    candidates = min(min(count, HELD) - in_slab + 1, int(count * rule.share_below) + 3)
    for rank in range(candidates):
        if heights[rank + in_slab - 1] - heights[rank] <= rule.slab:
            return heights[rank]
    return EMPTY


@kernel
def _second_lowest(floors: np.ndarray) -> int:
    """The lowest is left out, since a clump of noise makes one floor of its own."""
    return np.sort(floors.flatten())[1]


@kernel
def _is_ground(heights: np.ndarray, level: int) -> bool:
    """Whether the points under `level` are one surface close below it."""
    below = np.sort(heights.flatten())[: (heights < level).sum()]
    low, high = below[len(below) // 4], below[3 * len(below) // 4]
    return len(below) >= FEWEST_ON_SURFACE and high - low <= SURFACE_SPREAD and level - low <= DEEPEST_SURFACE


@kernel
def _count_noise(heights: np.ndarray, counts: np.ndarray, thin_rule: FloorRule, firm_rule: FloorRule) -> np.ndarray:
    """How many of each cell's lowest points are noise."""
    side = len(counts)
    thin = np.empty_like(counts)
    firm = np.empty_like(counts)
    for x, y in np.ndindex(side, side):
        count = int(counts[x, y])
        thin[x, y] = _floor(heights[x, y], count, thin_rule)
        firm[x, y] = _floor(heights[x, y], count, firm_rule)
        if thin[x, y] == EMPTY and count >= 4:
            # Too steep to be level anywhere, but noise cannot be a quarter of the points.
            thin[x, y] = heights[x, y, min(count // 4, HELD - 1)]

    noise_counts = np.zeros_like(counts)
    for x in range(REACH, side - REACH):
        for y in range(REACH, side - REACH):
            if not counts[x, y]:
                continue
            own = heights[x, y]
            around = (slice(x - REACH, x + REACH + 1), slice(y - REACH, y + REACH + 1))
            firm_floors = (firm[around] != EMPTY).sum()
            is_open = firm_floors > max(OPEN_SHARE * (counts[around] > 0).sum(), 1)
            under_thin = _second_lowest(thin[around]) - DEPTH
            under_firm = _second_lowest(firm[around]) - DEPTH_UNDER_FIRM if is_open else under_thin
            for level in (under_thin, under_firm):
                level = min(level, own[HELD - 1])
                if own[0] >= level or (heights[around] < level).sum() > MOST_NOISE * counts[around].sum():
                    continue
                if firm_floors > 2 or not _is_ground(heights[around], level):
                    noise_counts[x, y] = max(noise_counts[x, y], (own < level).sum())
    return noise_counts
