"""Islands of ground on roofs.

The network judges each point by what lies near it, and on a low roof among higher ones it may choose ground. One such
patch lifts the terrain of a whole building. So a small patch of ground beside a building is judged as a whole: the
higher it stands above the land around, the surer the network must be of it. A real terrace passes by being large,
low, or very probably ground.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.surfaces import EMPTY, minimum_filter
from tilelabel.geometry.terrain import fill_gaps
from tilelabel.geometry.voxels import MM_PER_METRE, bounding_box, cell_of
from tilelabel.geometry.wide_context import WIDEST_OPENING, WideContext, cell_at
from tilelabel.runtime.kernel import kernel

FINEST_CELL = 1200  # mm
CELL_SPACINGS = 1.3  # mean distances between points, across a cell of a sparse scan
LINK_REACH = 2  # cells
LINK_STEP = 500  # mm that linked cells may differ by, and more with distance:
LINK_SLOPE = 0.7
LARGEST_ISLAND = 400  # m²
FREE_HEIGHT = 1.5  # metres above the land around, up to which a patch is left as it is
PENALTY_PER_METRE = 0.7  # of further height, taken from the log of the odds of ground
VOTE_STEPS = 1000  # to a probability of 1; sums of integers do not depend on the points' order
ISLAND_DEPTH = 1500  # mm from a cell's highest ground, within which points belong to its patch


class _Cells(NamedTuple):
    """(X, Y) rasters of a block's points, by their most probable class."""

    top: np.ndarray  # mm: the highest ground point, or -EMPTY
    ground_points: np.ndarray
    ground_votes: np.ndarray  # their probabilities of ground, summed in VOTE_STEPS
    has_building: np.ndarray
    corner_x: int  # mm
    corner_y: int
    width: int


def demote_islands(
    xyz: np.ndarray, probabilities: np.ndarray, ground: int, building: int, density: float, context: WideContext
) -> None:
    """Move probability from the column `ground` to the column `building`, for the points of each island.

    `xyz` is (N >= 1, 3) mm, `probabilities` is (N, classes), and `density` is points per m².
    """
    width = max(FINEST_CELL, round(CELL_SPACINGS * MM_PER_METRE / np.sqrt(density)))
    cells = _rasterise(xyz, probabilities, ground, building, width)
    is_ground = cells.ground_points > 0
    if not (is_ground.any() and cells.has_building.any()):
        return
    patch_of_cell = np.unique(_connect(cells.top, width)[is_ground], return_inverse=True)[1]
    sizes = np.bincount(patch_of_cell)

    def patch_means(raster: np.ndarray) -> np.ndarray:
        return np.bincount(patch_of_cell, raster[is_ground]) / sizes

    is_small = sizes * (width / MM_PER_METRE) ** 2 <= LARGEST_ISLAND
    is_near_building = minimum_filter(-cells.has_building.astype(np.int32), LINK_REACH) < 0  # a dilation
    is_by_building = patch_means(is_near_building) > 0
    heights = patch_means(cells.top - _wide_opening(cells, context)) / MM_PER_METRE
    is_suspect = is_small & is_by_building & (heights > FREE_HEIGHT)
    if not is_suspect.any():
        return

    # A hilltop stands above the opening too, so the patch must also stand above the terrain through the large patches.
    is_large = np.zeros_like(is_ground)
    is_large[is_ground] = ~is_small[patch_of_cell]
    if is_large.any():
        terrain = fill_gaps(np.where(is_large, cells.top, 0.0), is_large.astype(float))
        heights = np.minimum(heights, patch_means(cells.top - terrain) / MM_PER_METRE)

    probability = patch_means(cells.ground_votes) / (VOTE_STEPS * patch_means(cells.ground_points))
    odds = probability / (1 - probability + 1 / VOTE_STEPS)
    odds *= np.exp(-PENALTY_PER_METRE * np.maximum(heights - FREE_HEIGHT, 0))
    revised = odds / (1 + odds)
    is_island = is_suspect & (heights > FREE_HEIGHT) & (revised < 0.5)
    limits = np.ones(is_ground.shape)
    limits[is_ground] = np.where(is_island, revised, 1)[patch_of_cell]
    _cap_ground(xyz, probabilities, ground, building, cells, limits)


@kernel
def _rasterise(xyz: np.ndarray, probabilities: np.ndarray, ground: int, building: int, width: int) -> _Cells:
    min_x, min_y, _, max_x, max_y, _ = bounding_box(xyz)
    corner_x, corner_y = min_x // width * width, min_y // width * width
    shape = ((max_x - corner_x) // width + 1, (max_y - corner_y) // width + 1)
    top = np.full(shape, -EMPTY, np.int32)
    ground_points = np.zeros(shape, np.int64)
    ground_votes = np.zeros(shape, np.int64)
    has_building = np.zeros(shape, np.bool_)
    per_width = 1 / width
    for point in range(len(xyz)):
        best = np.float32(0)
        for index in range(probabilities.shape[1]):
            best = max(best, probabilities[point, index])
        x, y = cell_of(xyz[point, 0] - corner_x, per_width), cell_of(xyz[point, 1] - corner_y, per_width)
        if probabilities[point, ground] == best:
            top[x, y] = max(top[x, y], xyz[point, 2])
            ground_points[x, y] += 1
            ground_votes[x, y] += int(VOTE_STEPS * best)
        elif probabilities[point, building] == best:
            has_building[x, y] = True
    return _Cells(top, ground_points, ground_votes, has_building, corner_x, corner_y, width)


@kernel
def _connect(top: np.ndarray, width: int) -> np.ndarray:
    """A raster with one number for each connected patch of ground, by flood fill, and -1 elsewhere."""
    size_x, size_y = top.shape
    patches = np.full(top.shape, -1, np.int32)
    for first_x, first_y in np.ndindex(size_x, size_y):
        if top[first_x, first_y] == -EMPTY or patches[first_x, first_y] >= 0:
            continue
        patch = first_x * size_y + first_y
        patches[first_x, first_y] = patch
        waiting = [(first_x, first_y)]
        while waiting:
            x, y = waiting.pop()
            for other_x in range(max(x - LINK_REACH, 0), min(x + LINK_REACH + 1, size_x)):
                for other_y in range(max(y - LINK_REACH, 0), min(y + LINK_REACH + 1, size_y)):
                    if patches[other_x, other_y] >= 0 or top[other_x, other_y] == -EMPTY:
                        continue
                    cells_apart = min(np.hypot(other_x - x, other_y - y), LINK_REACH)
                    if abs(top[other_x, other_y] - top[x, y]) < LINK_STEP + LINK_SLOPE * cells_apart * width:
                        patches[other_x, other_y] = patch
                        waiting.append((other_x, other_y))
    return patches


@kernel
def _wide_opening(cells: _Cells, context: WideContext) -> np.ndarray:
    """The height in mm of the land under each cell once all buildings of ordinary size are cut off, or NaN."""
    heights = np.empty(cells.top.shape)
    for x, y in np.ndindex(heights.shape):
        middle_x = cells.corner_x + x * cells.width + cells.width // 2
        middle_y = cells.corner_y + y * cells.width + cells.width // 2
        cell_x, cell_y = cell_at(context, middle_x, middle_y)
        heights[x, y] = context.heights[cell_x, cell_y, WIDEST_OPENING]
    return heights


@kernel
def _cap_ground(
    xyz: np.ndarray, probabilities: np.ndarray, ground: int, building: int, cells: _Cells, limits: np.ndarray
) -> None:
    """In each cell with a limit under 1, leave ground at most that share of the two classes' probability."""
    per_width = 1 / cells.width
    for point in range(len(xyz)):
        x, y = cell_of(xyz[point, 0] - cells.corner_x, per_width), cell_of(xyz[point, 1] - cells.corner_y, per_width)
        if limits[x, y] < 1 and abs(xyz[point, 2] - cells.top[x, y]) < ISLAND_DEPTH:
            both = probabilities[point, ground] + probabilities[point, building]
            probabilities[point, ground] = min(probabilities[point, ground], limits[x, y] * both)
            probabilities[point, building] = both - probabilities[point, ground]
