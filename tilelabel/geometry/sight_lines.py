"""What is met on a walk from each cell of the coarse rasters, in eight directions."""

import numpy as np

from tilelabel.geometry.cell_rasters import COUNT, HIGH, LOW, LOWEST
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.runtime.kernel import kernel

REACH = 36  # cells: the length of a walk
NEAR = 5  # cells within which gaps are counted
STEP = 2000  # mm: a lesser break in the surface is not a step
LEVEL = 120  # mm: a lesser difference in height is level
SAME_LEVEL = 300  # mm: the same for distant cells, with room for swell
COVERED = 1500  # mm from a cell's low to its high points, when something stands in it

# What a walk finds over the lowest points:
FIRST_STEP_DOWN = 0  # mm; negative if the first step leads up
LEVEL_RUN = 1  # cells until the surface stops being level
THEN_RISES = 2  # 1 if it then rises, and -1 if it falls
GAP_SHARE = 3  # of the near cells, that hold no point
UNEVENNESS = 4  # mm per cell, to the next cell
# And over the low quantile, which noise does not move:
DESCENT = 5  # mm: the deepest that the steps, added up, lead below the start
DISTANCE_SEEN = 6  # cells to the last that holds a point
CELLS_SEEN = 7
POINTS_SEEN = 8
CELLS_AT_SAME_LEVEL = 9
COVERED_AT_SAME_LEVEL = 10
COUNT_CHANGE = 11  # from 0 to 1: how much the next cell's count of points differs
FINDINGS = 12

_AXES = ((1, 0), (0, 1), (1, 1), (1, -1))


@kernel
def walk_from_each_cell(rasters: np.ndarray) -> np.ndarray:
    """(X, Y, 8 directions, FINDINGS) for the cells inside a margin of REACH."""
    size_x = rasters.shape[1] - 2 * REACH
    size_y = rasters.shape[2] - 2 * REACH
    findings = np.zeros((size_x, size_y, 2 * len(_AXES), FINDINGS), np.float32)
    for axis, (dx, dy) in enumerate(_AXES):
        for x, y in np.ndindex(size_x, size_y):
            if 0 <= x - dx < size_x and 0 <= y - dy < size_y:
                continue  # not the first cell of its line
            length = 0
            while x + length * dx < size_x and 0 <= y + length * dy < size_y:
                length += 1
            places, line = _occupied_cells(rasters, REACH + x, REACH + y, dx, dy, length)
            lowest_steps = _steps(places, line[LOWEST])
            low_steps = _steps(places, line[LOW])
            for start, place in enumerate(places):
                if not 0 <= place < length:
                    continue
                for side, way in enumerate((-1, 1)):
                    found = findings[x + place * dx, y + place * dy, 2 * axis + side]
                    _walk_lowest(places, line[LOWEST], lowest_steps, start, way, found)
                    _walk_low(places, line, low_steps, start, way, found)
    return findings


@kernel
def _occupied_cells(
    rasters: np.ndarray, x: int, y: int, dx: int, dy: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cells with points on a line of `length` cells from (x, y), and REACH beyond each end.

    Returns their (n,) places along the line, and the rasters' values in the first n columns of an array.
    """
    places = np.empty(length + 2 * REACH, np.int64)
    line = np.empty((len(rasters), len(places)))
    count = 0
    for place in range(-REACH, length + REACH):
        cell_x, cell_y = x + place * dx, y + place * dy
        if rasters[LOWEST, cell_x, cell_y] != EMPTY:
            places[count] = place
            for raster in range(len(rasters)):
                line[raster, count] = rasters[raster, cell_x, cell_y]
            count += 1
    return places[:count], line


@kernel
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def _steps(places: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The rise in mm from each cell to the next, less the slope on either side. Lone pits and spikes are ignored."""
    last = len(places) - 1
    smoothed = heights.copy()
    for at in range(1, last):
        smoothed[at] = _median(heights[at - 1], heights[at], heights[at + 1])
    slopes = np.zeros(last + 2)
    for at in range(last):
        slopes[at + 1] = (smoothed[at + 1] - smoothed[at]) / (places[at + 1] - places[at])
    steps = np.zeros(last + 1)
    for at in range(last):
        usual_slope = _median(slopes[at], slopes[at + 1], slopes[at + 2])
        step = (slopes[at + 1] - usual_slope) * (places[at + 1] - places[at])
        steps[at] = step if abs(step) > STEP else 0
    return steps


@kernel
def _walk_lowest(
    places: np.ndarray, heights: np.ndarray, steps: np.ndarray, start: int, way: int, found: np.ndarray
) -> None:
    """Walk forwards or backwards from one cell of a line, and fill in the first five findings."""
    step_down = 0.0
    then_rises = 0.0
    near_cells = 0
    for at in range(start + way, len(places) if way > 0 else -1, way):
        distance = abs(places[at] - places[start])
        rise = heights[at] - heights[start]
        if distance > REACH or (distance > NEAR and step_down != 0 and then_rises != 0):
            break
        near_cells += distance <= NEAR
        if at == start + way:
            found[UNEVENNESS] = abs(rise) / distance
        if then_rises == 0:
            if abs(rise) < LEVEL:
                found[LEVEL_RUN] = distance
            else:
                then_rises = np.sign(rise)
        if step_down == 0:
            step_down = -steps[at - 1] if way > 0 else steps[at]
    found[FIRST_STEP_DOWN] = step_down
    found[THEN_RISES] = then_rises
    found[GAP_SHARE] = 1 - near_cells / NEAR


@kernel
def _walk_low(places: np.ndarray, line: np.ndarray, steps: np.ndarray, start: int, way: int, found: np.ndarray) -> None:
    """The same for the other findings."""
    depth = descent = points = 0.0
    distance = cells = level_cells = covered_cells = 0
    for at in range(start + way, len(places) if way > 0 else -1, way):
        if abs(places[at] - places[start]) > REACH:
            break
        distance = abs(places[at] - places[start])
        depth += -steps[at - 1] if way > 0 else steps[at]
        descent = max(descent, depth)
        cells += 1
        points += line[COUNT, at]
        is_level = abs(line[LOW, at] - line[LOW, start]) < SAME_LEVEL
        level_cells += is_level
        covered_cells += is_level & (line[HIGH, at] - line[LOW, at] > COVERED)
    found[DESCENT] = descent
    found[DISTANCE_SEEN] = distance
    found[CELLS_SEEN] = cells
    found[POINTS_SEEN] = points
    found[CELLS_AT_SAME_LEVEL] = level_cells
    found[COVERED_AT_SAME_LEVEL] = covered_cells
    if cells:
        own, following = line[COUNT, start], line[COUNT, start + way]
        found[COUNT_CHANGE] = abs(own - following) / (own + following)
