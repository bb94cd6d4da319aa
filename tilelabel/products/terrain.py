"""The ground, the top and the canopy of a labelled cloud, as surfaces on a grid in the file's own units."""

from collections.abc import Iterator
from functools import cached_property
from io import SEEK_END
from typing import BinaryIO, NamedTuple

import numpy as np

from tilelabel import asprs
from tilelabel.blocks.tiling import MAX_DISTANCE, MAX_HEIGHT
from tilelabel.errors import BadOptionError
from tilelabel.formats.crs.units import METRES_PER_DEGREE, MetricFrame
from tilelabel.geometry.terrain import WEIGHT, height_above
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.raster_tiles import TILE, SampleStore, TileKey, by_tile
from tilelabel.products.surface import HALO, INNER, WINDOW, Surface, centroids
from tilelabel.runtime.kernel import kernel

LEFT_OUT, OTHER, GROUND, VEGETATION = range(4)  # a point's role in the surfaces
_ROLES_BY_NAME = {"ground": GROUND, "terrain": GROUND, "water": GROUND, "vegetation": VEGETATION, "noise": LEFT_OUT}
# Before a name's last word, these say that the class is something else: "non_ground", "above the water".
_EXCLUDING_WORDS = {"no", "non", "not", "above", "below", "near", "off", "on", "over", "under"}
_ARTICLES = {"a", "the"}
_EDGE_TOLERANCE = 1e-6  # cells: rounding must not put a point that is on a cell's edge into the cell before

# A sample's last column holds the value that `Grid.samples` was given.
_ROLE_COLUMN = 3  # of the samples that `Terrain.add` stores
_POINT_NUMBER_COLUMN = 3  # of those that `Terrain.heights` measures


def roles_by_code(rules: ClassRules) -> np.ndarray:
    """The uint8 role of each model code, told by its name, since a user's model has its own codes."""
    subjects = [_subject(name) for name in asprs.class_names(rules.classes)]
    codes_in_use = {*rules.kept, *(entry.code for entry in rules.classes)}
    if not any(subjects[code] in ("ground", "terrain") for code in codes_in_use):
        raise BadOptionError("heights and rasters need the ground, and the model has no class of that name")
    return np.array([_ROLES_BY_NAME.get(subject, OTHER) for subject in subjects], np.uint8)


def _subject(name: str) -> str:
    """What a class is: the last word of its name, or "" if the word before excludes that."""
    spaced = name.lower().replace("_", " ").replace("-", " ")
    words = [word for word in spaced.split() if word not in _ARTICLES]
    is_excluded = len(words) > 1 and words[-2] in _EXCLUDING_WORDS
    return words[-1] if words and not is_excluded else ""


class Grid:
    """Square cells, counted from the origin of the file's coordinates."""

    def __init__(self, frame: MetricFrame, resolution: float) -> None:
        self.resolution = resolution  # a cell's width in metres
        self.cell = resolution / (frame.horizontal.metres or METRES_PER_DEGREE)  # and in the file's unit
        self._max_cells = MAX_DISTANCE / resolution
        self._max_z = MAX_HEIGHT / (frame.vertical.metres or 1)

    def samples(self, xyz: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Rows of x and y in cells, z and the value, for (3, N) points and their (N,) values.

        A value is whatever must stay with its point: its role, or its number.
        Points that are out of range, or whose value is 0, are left out.
        """
        return _as_samples(xyz, values, self.cell, self._max_cells, self._max_z)


class _TileCells(NamedTuple):
    """What the points of one raster tile come to in each of its cells."""

    key: TileKey
    ground_moments: np.ndarray  # (TILE, TILE, 4)
    highest: np.ndarray  # (TILE, TILE), and -inf without points
    highest_vegetation: np.ndarray  # the same

    def samples_at_centres(self, heights: np.ndarray) -> np.ndarray:
        """(N, 4) samples of (TILE, TILE) `heights`, at the centres of the cells that have points."""
        x, y = np.nonzero(self.highest > -np.inf)
        west, south = self.key[0] * TILE, self.key[1] * TILE
        return np.column_stack([x + (west + 0.5), y + (south + 0.5), heights[x, y], np.ones(len(x))])


class Terrain:
    """Add all points, and then use the surfaces. Each is made when it is first used."""

    def __init__(self, scratch: BinaryIO, grid: Grid) -> None:
        self.grid = grid
        self.points = SampleStore(scratch)
        # For each tile, the (2, 2) lowest and highest cell edges around its points. Set once a surface is made.
        self.boxes: dict[TileKey, np.ndarray] = {}
        self._scratch = scratch
        self._window_offsets: dict[TileKey, int] = {}  # where the scratch file has windows of the ground

    def add(self, xyz: np.ndarray, roles: np.ndarray) -> None:
        """Add (3, N) points in the file's units, with their (N,) roles."""
        self.points.add(self.grid.samples(xyz, roles))

    @cached_property
    def ground(self) -> Surface:
        """The surface through the points of ground and water."""
        surface = Surface(self._scratch, has_steps=False)
        for cells in self._tile_cells():
            surface.add(centroids(cells.ground_moments, cells.key[0] * TILE, cells.key[1] * TILE, 1))
        return surface

    @cached_property
    def top(self) -> Surface:
        """The highest point of each cell."""
        surface = Surface(self._scratch, has_steps=True)
        for cells in self._tile_cells():
            surface.add(cells.samples_at_centres(cells.highest))
        return surface

    @cached_property
    def canopy(self) -> Surface:
        """The height of each cell's highest vegetation above the ground, and 0 in cells that have only other points."""
        surface = Surface(self._scratch, has_steps=True)
        for cells in self._tile_cells():
            ground = self.ground.window(cells.key)[INNER, INNER]
            heights = (cells.highest_vegetation - ground).clip(min=0)
            surface.add(cells.samples_at_centres(heights))
        return surface

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        """(N,) float32 heights above the ground, for (3, N) points in any order. NaN without ground or out of range."""
        heights = np.full(xyz.shape[1], np.nan, np.float32)
        # Each sample carries its point's number, since some points are left out. They start at 1, as 0 leaves one out.
        point_numbers = np.arange(1, len(heights) + 1)
        samples = self.grid.samples(xyz, point_numbers)
        for key, rows in by_tile(samples, halo=0):
            west, south = key[0] * TILE - HALO, key[1] * TILE - HALO
            _measure_heights(self._mapped_ground(key), west, south, samples, rows, heights)
        return heights

    def _tile_cells(self) -> Iterator[_TileCells]:
        for key in sorted(self.points.counts):
            moments = np.zeros((TILE, TILE, 4))
            highest = np.full((TILE, TILE), -np.inf, np.float32)
            highest_vegetation = highest.copy()
            box = np.array([[TILE, TILE], [0, 0]], np.float32)
            for points in self.points.read(key):
                _add_to_cells(points, moments, highest, highest_vegetation, box)
            edges = np.array([np.floor(box[0]), np.ceil(box[1])], np.int64)
            self.boxes[key] = edges + np.array(key) * TILE
            yield _TileCells(key, moments, highest, highest_vegetation)

    def _mapped_ground(self, key: TileKey) -> np.ndarray:
        """A window of the ground, mapped from the scratch file, so that a few points in many tiles read few pages."""
        if key not in self._window_offsets:
            window = self.ground.window(key)
            self._window_offsets[key] = self._scratch.seek(0, SEEK_END)
            self._scratch.write(window.data)
            self._scratch.flush()
        return np.asarray(np.memmap(self._scratch, np.float32, "r+", self._window_offsets[key], (WINDOW, WINDOW)))


@kernel
def _as_samples(xyz: np.ndarray, values: np.ndarray, cell: float, max_cells: float, max_z: float) -> np.ndarray:
    samples = np.empty((len(values), 4))
    count = 0
    for point, value in enumerate(values):
        x = xyz[0, point] / cell + _EDGE_TOLERANCE
        y = xyz[1, point] / cell + _EDGE_TOLERANCE
        z = xyz[2, point]
        samples[count, 0] = x
        samples[count, 1] = y
        samples[count, 2] = z
        samples[count, 3] = value
        # The next point overwrites an unwanted one, which spares a branch.
        count += (value != 0) & (abs(x) <= max_cells) & (abs(y) <= max_cells) & (abs(z) <= max_z)
    return samples[:count]


@kernel
def _add_to_cells(
    points: np.ndarray, ground_moments: np.ndarray, highest: np.ndarray, highest_vegetation: np.ndarray, box: np.ndarray
) -> None:
    """Add a tile's (N, 4) points, with their roles, to the rasters of `_TileCells`, and widen its (2, 2) `box`."""
    for at in range(len(points)):
        for axis in range(2):
            box[0, axis] = min(box[0, axis], points[at, axis])
            box[1, axis] = max(box[1, axis], points[at, axis])
        x, y, z = int(points[at, 0]), int(points[at, 1]), points[at, 2]
        role = points[at, _ROLE_COLUMN]
        highest[x, y] = max(highest[x, y], z)
        if role == VEGETATION:
            highest_vegetation[x, y] = max(highest_vegetation[x, y], z)
        elif role == GROUND:
            for axis in range(3):
                ground_moments[x, y, axis] += points[at, axis]
            ground_moments[x, y, WEIGHT] += 1


@kernel
def _measure_heights(
    ground: np.ndarray, west: int, south: int, samples: np.ndarray, rows: np.ndarray, heights: np.ndarray
) -> None:
    """Write the heights of these rows of `samples` above a window of the ground, at their points' numbers."""
    for row in rows:
        point = int(samples[row, _POINT_NUMBER_COLUMN]) - 1
        heights[point] = height_above(ground, samples[row, 0] - west, samples[row, 1] - south, samples[row, 2])
