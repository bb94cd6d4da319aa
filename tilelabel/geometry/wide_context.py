"""What lies beyond a block's halo, read from a coarse raster of lowest points.

From the middle of a wide roof, the first step in every direction leads down. From the middle of a lake, the surface
stays level for a long way and then rises. Neither shows within a halo.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.surfaces import EMPTY
from tilelabel.runtime.kernel import kernel

CELLS_PER_BLOCK = 40
REACH = 36  # cells
WIDE_CONTEXT_FEATURES = 8
STEP = 2000  # mm: a lesser break in the surface is not a step
LEVEL = 120  # mm
NEAR = 5  # cells within which gaps are counted

_AXES = ((1, 0), (0, 1), (1, 1), (1, -1))
_STEP_DOWN, _LEVEL_RUN, _THEN_RISES, _GAPS, _UNEVENNESS = range(5)


class WideContext(NamedTuple):
    features: np.ndarray  # (X, Y, SURROUNDING_FEATURES)
    to_cell: np.ndarray  # (2, 3): from a block's (x, y, 1) in mm to cells of `features`

    def rotated(self, matrix: np.ndarray, shift: np.ndarray | tuple[float, float] = (0, 0)) -> "WideContext":
        """The same, for points whose xy has become `matrix @ xy + shift`."""
        linear = self.to_cell[:, :2] @ np.linalg.inv(matrix)
        return WideContext(self.features, np.column_stack([linear, self.to_cell[:, 2] - linear @ shift]))


NO_WIDE_CONTEXT = WideContext(np.zeros((1, 1, WIDE_CONTEXT_FEATURES), np.float32), np.zeros((2, 3)))


@kernel
def lowest_points(xyz: np.ndarray, cell: float, columns_x: int, columns_y: int) -> np.ndarray:
    """The lowest z in each cell of a raster with its corner at zero, or EMPTY. All in mm."""
    lowest, per_cell = np.full((columns_x, columns_y), EMPTY, np.int32), 1 / cell
    for point in range(len(xyz)):
        x, y = (xyz[point, 0] + 0.5) * per_cell, (xyz[point, 1] + 0.5) * per_cell
        if 0 <= x < columns_x and 0 <= y < columns_y:
            lowest[int(x), int(y)] = min(lowest[int(x), int(y)], xyz[point, 2])
    return lowest


def describe_wide_context(lowest: np.ndarray, cell: float, corner: tuple[float, float]) -> WideContext:
    """Describe all but a margin of REACH cells of the raster. `corner` is that of the part described, in mm."""
    to_cell = np.array([[1, 0, -corner[0]], [0, 1, -corner[1]]]) / cell
    return WideContext(_summarise(_look_around(np.ascontiguousarray(lowest))), to_cell)


@kernel
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def _steps(places: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The rise from each sample to the next, less the slope on either side. One-cell pits and spikes are ignored."""
    last = len(places) - 1
    steady, slopes = heights.copy(), np.zeros(last + 2)
    for at in range(1, last):
        steady[at] = _median(heights[at - 1], heights[at], heights[at + 1])
    for at in range(last):
        slopes[at + 1] = (steady[at + 1] - steady[at]) / (places[at + 1] - places[at])
    steps = np.zeros(last + 1)
    for at in range(last):
        step = (slopes[at + 1] - _median(slopes[at], slopes[at + 1], slopes[at + 2])) * (places[at + 1] - places[at])
        steps[at] = step if abs(step) > STEP else 0
    return steps


@kernel
def _look(places: np.ndarray, heights: np.ndarray, steps: np.ndarray, start: int, way: int) -> tuple[float, ...]:
    """Walk from one sample of a line, forwards or backwards."""
    step_down, level_run, then_rises, near, unevenness = 0.0, 0, 0.0, 0, 0.0
    for at in range(start + way, len(places) if way > 0 else -1, way):
        distance, rise = abs(places[at] - places[start]), heights[at] - heights[start]
        if distance > REACH or (distance > NEAR and step_down != 0 and then_rises != 0):
            break
        near += distance <= NEAR
        if at == start + way:
            unevenness = abs(rise) / distance
        if then_rises == 0:
            if abs(rise) < LEVEL:
                level_run = distance
            else:
                then_rises = np.sign(rise)
        if step_down == 0:
            step_down = -steps[at - 1] if way > 0 else steps[at]
    return step_down, float(level_run), then_rises, 1 - near / NEAR, unevenness


@kernel
def _look_around(lowest: np.ndarray) -> np.ndarray:
    """(X, Y, 8 directions, 5 findings) for the cells inside the margin."""
    size_x, size_y = lowest.shape[0] - 2 * REACH, lowest.shape[1] - 2 * REACH
    seen = np.zeros((size_x, size_y, 2 * len(_AXES), 5), np.float32)
    places, heights = np.empty(max(lowest.shape), np.int64), np.empty(max(lowest.shape))
    for axis, (dx, dy) in enumerate(_AXES):
        for x, y in np.ndindex(size_x, size_y):
            if 0 <= x - dx < size_x and 0 <= y - dy < size_y:
                continue  # not the first cell of its line
            length = count = 0
            while x + length * dx < size_x and 0 <= y + length * dy < size_y:
                length += 1
            for place in range(-REACH, length + REACH):
                places[count], heights[count] = place, lowest[REACH + x + place * dx, REACH + y + place * dy]
                count += heights[count] != EMPTY
            line = places[:count]
            steps = _steps(line, heights)
            for at in range(count):
                for side in range(2 if 0 <= line[at] < length else 0):
                    for index, finding in enumerate(_look(line, heights, steps, at, 2 * side - 1)):
                        seen[x + line[at] * dx, y + line[at] * dy, 2 * axis + side, index] = finding
    return seen


def _summarise(seen: np.ndarray) -> np.ndarray:
    """Ranks and means over the directions, which do not change when the land is turned."""
    steps = np.sort(seen[..., _STEP_DOWN])[..., (1, 3, 5, 7)]
    return np.dstack(
        [
            np.tanh(steps / (2 * STEP)) * 1.5,
            np.log1p(seen[..., _LEVEL_RUN]).mean(-1),
            seen[..., _THEN_RISES].mean(-1) * 2,
            seen[..., _GAPS].mean(-1) * 3,
            np.log(np.sort(seen[..., _UNEVENNESS])[..., 3] / LEVEL + 0.05) / 2,
        ]
    )


@kernel
def look_up(wide_context: WideContext, x: int, y: int) -> np.ndarray:
    features, to_cell = wide_context
    column_x = to_cell[0, 0] * (x + 0.5) + to_cell[0, 1] * (y + 0.5) + to_cell[0, 2]
    column_y = to_cell[1, 0] * (x + 0.5) + to_cell[1, 1] * (y + 0.5) + to_cell[1, 2]
    return features[min(max(int(column_x), 0), len(features) - 1), min(max(int(column_y), 0), features.shape[1] - 1)]
