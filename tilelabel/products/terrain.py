"""The ground, the top and the canopy of a labelled cloud, as surfaces on a grid in the file's own units."""

from collections.abc import Iterator
from functools import cached_property
from io import SEEK_END
from typing import BinaryIO

import numpy as np

from tilelabel import asprs
from tilelabel.blocks.tiling import MAX_DISTANCE, MAX_HEIGHT
from tilelabel.errors import BadOptionError
from tilelabel.formats.crs.units import METRES_PER_DEGREE, MetricFrame
from tilelabel.geometry.terrain import bilinear
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.surface import HALO, INNER, WINDOW, Surface, centroids
from tilelabel.products.tiles import TILE, TileKey, Tiles, by_tile
from tilelabel.runtime.kernel import kernel

LEFT_OUT, OTHER, GROUND, VEGETATION = range(4)  # a point's role
_ROLES_BY_NAME = {"ground": GROUND, "terrain": GROUND, "water": GROUND, "vegetation": VEGETATION, "noise": LEFT_OUT}
_NUDGE = 1e-6  # cells: rounding must not put a point that is on an edge before it
HEIGHT_STEPS = 1024  # to the unit of Z: finer ones would only make files larger


def roles_by_code(rules: ClassRules) -> np.ndarray:
    """Names tell the roles, since a model of the user's own may have other codes than the standard's."""
    words = [name.lower().replace("_", " ").split() or [""] for name in asprs.class_names(rules.classes)]
    known = {*rules.kept, *(entry.code for entry in rules.classes)}
    if not any(words[code][-1] in ("ground", "terrain") for code in known):
        raise BadOptionError("heights and rasters need the ground, and the model has no class of that name")
    return np.array([_ROLES_BY_NAME.get(each[-1], OTHER) for each in words], np.uint8)


class Grid:
    """Cells are counted from the origin of the file's coordinates."""

    def __init__(self, frame: MetricFrame, resolution: float) -> None:
        self.resolution, self.cell = resolution, resolution / (frame.horizontal.metres or METRES_PER_DEGREE)
        self._limits = MAX_DISTANCE / resolution, MAX_HEIGHT / (frame.vertical.metres or 1)

    def samples(self, xyz: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """(N, 4): x and y in cells, z and the mark, of the points that have a mark and lie within the limits."""
        return _in_cells(xyz, marks, self.cell, *self._limits)


@kernel
def _in_cells(xyz: np.ndarray, marks: np.ndarray, cell: float, farthest: float, highest: float) -> np.ndarray:
    samples, count = np.empty((len(marks), 4)), 0
    for point, mark in enumerate(marks):
        x, y, z = xyz[0, point] / cell + _NUDGE, xyz[1, point] / cell + _NUDGE, xyz[2, point]
        samples[count, 0], samples[count, 1], samples[count, 2], samples[count, 3] = x, y, z, mark
        count += (mark != 0) & (abs(x) <= farthest) & (abs(y) <= farthest) & (abs(z) <= highest)
    return samples[:count]


@kernel
def _gather(points: np.ndarray, ground: np.ndarray, tops: np.ndarray, box: np.ndarray) -> None:
    """Add to each cell's moments of the ground, raise its highest point and highest vegetation, and widen the box."""
    for at in range(len(points)):
        for axis in range(2):
            box[0, axis], box[1, axis] = min(box[0, axis], points[at, axis]), max(box[1, axis], points[at, axis])
        x, y, z, role = int(points[at, 0]), int(points[at, 1]), points[at, 2], points[at, 3]
        tops[0, x, y] = max(tops[0, x, y], z)
        if role == VEGETATION:
            tops[1, x, y] = max(tops[1, x, y], z)
        elif role == GROUND:
            for axis in range(3):
                ground[x, y, axis] += points[at, axis]
            ground[x, y, 3] += 1


@kernel
def _measure(
    window: np.ndarray, west: int, south: int, samples: np.ndarray, chosen: np.ndarray, out: np.ndarray
) -> None:
    for at in chosen:
        height = samples[at, 2] - bilinear(window, samples[at, 0] - west, samples[at, 1] - south)
        out[int(samples[at, 3]) - 1] = np.rint(height * HEIGHT_STEPS) / HEIGHT_STEPS


class Terrain:
    """Add all points, and then use the surfaces."""

    def __init__(self, scratch: BinaryIO, grid: Grid) -> None:
        self._scratch, self.grid, self.points = scratch, grid, Tiles(scratch)
        self.boxes: dict[TileKey, np.ndarray] = {}  # each tile's cell edges around its points, once a surface is made
        self._stored: dict[TileKey, int] = {}  # where the scratch file has windows of the ground

    def add(self, xyz: np.ndarray, roles: np.ndarray) -> None:
        self.points.add(self.grid.samples(xyz, roles))

    @cached_property
    def ground(self) -> Surface:
        surface = Surface(self._scratch, has_steps=False)
        for key, moments, _ in self._cells():
            surface.add(centroids(moments, key[0] * TILE, key[1] * TILE, 1))
        return surface

    @cached_property
    def top(self) -> Surface:
        surface = Surface(self._scratch, has_steps=True)
        for key, _, (highest, _) in self._cells():
            surface.add(_at_centres(key, highest, highest))
        return surface

    @cached_property
    def canopy(self) -> Surface:
        """The highest vegetation above the ground, and 0 in cells that have only other points."""
        surface = Surface(self._scratch, has_steps=True)
        for key, _, (highest, vegetation) in self._cells():
            heights = (vegetation - self.ground.window(key)[INNER, INNER]).clip(0)
            surface.add(_at_centres(key, highest, heights))
        return surface

    def _cells(self) -> Iterator[tuple[TileKey, np.ndarray, np.ndarray]]:
        for key in sorted(self.points.counts):
            moments, tops = np.zeros((TILE, TILE, 4)), np.full((2, TILE, TILE), -np.inf, np.float32)
            box = np.array([[TILE, TILE], [0, 0]], np.float32)
            for piece in self.points.read(key):
                _gather(piece, moments, tops, box)
            self.boxes[key] = np.array([np.floor(box[0]), np.ceil(box[1])], np.int64) + np.array(key) * TILE
            yield key, moments, tops

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        """Above the ground, for (3, N) coordinates in any order. NaN without ground, or beyond the limits."""
        heights = np.full(xyz.shape[1], np.nan, np.float32)
        samples = self.grid.samples(xyz, np.arange(1, len(heights) + 1))
        for key, chosen in by_tile(samples, 0):
            _measure(self._stored_window(key), key[0] * TILE - HALO, key[1] * TILE - HALO, samples, chosen, heights)
        return heights

    def _stored_window(self, key: TileKey) -> np.ndarray:
        """Mapped, so that a few points in each of many tiles read only a few pages."""
        if key not in self._stored:
            window = self.ground.window(key)
            self._stored[key] = self._scratch.seek(0, SEEK_END)
            self._scratch.write(window.data)
            self._scratch.flush()
        return np.asarray(np.memmap(self._scratch, np.float32, "r+", self._stored[key], (WINDOW, WINDOW)))


def _at_centres(key: TileKey, highest: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Samples of `heights` for the cells that have points."""
    x, y = np.nonzero(highest > -np.inf)
    return np.column_stack([x + (key[0] * TILE + 0.5), y + (key[1] * TILE + 0.5), heights[x, y], np.ones(len(x))])
