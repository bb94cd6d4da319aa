"""A square of land under construction: a height raster, a water table, and the shapes that stand on them."""

from dataclasses import dataclass
from math import cos, hypot, pi, sin
from typing import Any, NamedTuple

import numpy as np

from model_export.simulation.shapes import Clumps, Numbers, Rods, Solid
from tilelabel.geometry.terrain import bilinear, sample_raster
from tilelabel.runtime.kernel import kernel

FREE, YARD, PAVED, BUILT = range(4)  # what a cell is used for; earthworks change only free cells
WALL = 10.0  # a batter, in metres up per metre out, that stands for a retaining wall


class Plot(NamedTuple):
    """A rectangle of land."""

    x: float
    y: float
    heading: float
    half_length: float
    half_width: float

    def at(self, along: Numbers, across: Numbers) -> tuple[Any, Any]:
        """The position of offsets from the middle."""
        c, s = cos(self.heading), sin(self.heading)
        return self.x + along * c - across * s, self.y + along * s + across * c

    def part(self, along: float, across: float, half_length: float, half_width: float, turn: float = 0) -> "Plot":
        return Plot(*self.at(along, across), self.heading + turn, half_length, half_width)

    def grown(self, margin: float) -> "Plot":
        return self.part(0, 0, max(self.half_length + margin, 0.1), max(self.half_width + margin, 0.1))

    def lengthwise(self) -> "Plot":
        """The same rectangle, heading along its longer side."""
        return (
            self if self.half_length >= self.half_width else self.part(0, 0, self.half_width, self.half_length, pi / 2)
        )

    def sides(self, half_width: float) -> list["Plot"]:
        """Strips along the inside of the four edges. Each has the middle to its left."""
        length, width = self.half_length, self.half_width
        return [
            self.part(0, half_width - width, length, half_width),
            self.part(length - half_width, 0, width, half_width, pi / 2),
            self.part(0, width - half_width, length, half_width, pi),
            self.part(half_width - length, 0, width, half_width, -pi / 2),
        ]

    def divided(self, length: float, width: float = np.inf) -> list["Plot"]:
        """Equal parts of about this size."""
        along, across = max(round(2 * self.half_length / length), 1), max(round(2 * self.half_width / width), 1)
        half_length, half_width = self.half_length / along, self.half_width / across
        return [
            self.part((2 * i + 1 - along) * half_length, (2 * j + 1 - across) * half_width, half_length, half_width)
            for i in range(along)
            for j in range(across)
        ]

    @property
    def area(self) -> float:
        return 4 * self.half_length * self.half_width


@kernel
def _distance_outside(plot: Plot, x: float, y: float) -> tuple[float, float]:
    """The distance from the plot, and the nearest offset along it."""
    c, s = cos(plot.heading), sin(plot.heading)
    along, across = (x - plot.x) * c + (y - plot.y) * s, (y - plot.y) * c - (x - plot.x) * s
    nearest = min(max(along, -plot.half_length), plot.half_length)
    return np.sqrt((along - nearest) ** 2 + max(abs(across) - plot.half_width, 0.0) ** 2), nearest


@kernel
def _window(plot: Plot, reach: float, cell: float, cells: int) -> tuple[int, int, int, int]:
    c, s = abs(cos(plot.heading)), abs(sin(plot.heading))
    reach_x = plot.half_length * c + plot.half_width * s + reach
    reach_y = plot.half_length * s + plot.half_width * c + reach
    west, east = max(int((plot.x - reach_x) / cell), 0), min(int((plot.x + reach_x) / cell) + 1, cells)
    return west, east, max(int((plot.y - reach_y) / cell), 0), min(int((plot.y + reach_y) / cell) + 1, cells)


@kernel
def _grade(
    ground: np.ndarray, use: np.ndarray, cell: float, plot: Plot, height: float, gradient: float, batter: float
) -> None:
    reach = min(12 / batter + 1, 25.0)
    west, east, south, north = _window(plot, reach, cell, len(ground))
    for x in range(west, east):
        for y in range(south, north):
            distance, along = _distance_outside(plot, (x + 0.5) * cell, (y + 0.5) * cell)
            if use[x, y] == FREE and distance < reach:
                target = height + gradient * along
                slack = 0.01 + distance * batter / np.sqrt(1 - (distance / reach) ** 6)  # meets any hillside in reach
                ground[x, y] = min(max(ground[x, y], target - slack), target + slack)


@kernel
def _cells_of(plot: Plot, cell: float, cells: int) -> np.ndarray:
    west, east, south, north = _window(plot, 0.0, cell, cells)
    inside, count = np.empty(max(east - west, 0) * max(north - south, 0), np.int64), 0
    for x in range(west, east):
        for y in range(south, north):
            inside[count] = x * cells + y
            count += _distance_outside(plot, (x + 0.5) * cell, (y + 0.5) * cell)[0] == 0
    return inside[:count]


@dataclass
class Scene:
    size: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.cell = min(max(self.size / 600, 0.3), 1.0)
        self.cells = int(self.size / self.cell) + 2
        shape = (self.cells, self.cells)
        self.ground, self.use = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
        self.sward = np.zeros(shape, np.float32)  # the height of grass, crops and undergrowth
        self.sward_cover = np.zeros(shape, np.float32)  # the share of pulses that it stops
        self.water_level = -1e6
        self.swell = 0.0  # metres: the standard deviation of a sea's surface
        self.solids: list[Solid] = []
        self.clumps: list[Clumps] = []
        self.rods: list[Rods] = []
        self.borders: list[Plot] = []  # lines for fences, walls and hedges, once the earthworks are done
        self.parking: list[Plot] = []

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def scale(self, low: float, high: float) -> float:
        """A random size, as likely to be doubled as halved."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def noise(self, wavelength: float) -> np.ndarray:
        """A smooth random raster with a standard deviation of about 1."""
        knots = np.arange(-2, self.size / wavelength * 2 + 3, dtype=np.float32)
        offsets = np.arange(self.cells, dtype=np.float32)[:, None] * (2 * self.cell / wavelength) - knots
        weights = np.exp(-np.minimum(offsets**2, 20))
        return weights @ self.rng.standard_normal((len(knots), len(knots)), np.float32) @ weights.T / 1.25

    def height(self, x: float, y: float) -> float:
        return bilinear(self.ground, x / self.cell, y / self.cell)

    def sample(self, raster: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sample_raster(raster, x / self.cell, y / self.cell)

    def corner_heights(self, plot: Plot) -> list[float]:
        return [self.height(*plot.at(a * plot.half_length, b * plot.half_width)) for a in (-1, 1) for b in (-1, 1)]

    def slope_along(self, plot: Plot) -> float:
        ahead, behind = self.height(*plot.at(plot.half_length, 0)), self.height(*plot.at(-plot.half_length, 0))
        return (ahead - behind) / (2 * plot.half_length)

    def cells_of(self, plot: Plot) -> np.ndarray:
        """Flat indices into the rasters."""
        return _cells_of(Plot(*map(float, plot)), self.cell, self.cells)

    def is_open(self, plot: Plot, up_to: int = YARD) -> bool:
        """Whether the plot lies in the scene, on dry land that is not yet taken."""
        cells = self.cells_of(plot)
        return (
            len(cells) > 0 and self.use.take(cells).max() <= up_to and self.ground.take(cells).min() > self.water_level
        )

    def open_spots(self, plot: Plot, count: float, up_to: int = YARD) -> tuple[np.ndarray, np.ndarray]:
        """Those of about `count` random positions in the plot that are dry and not yet taken."""
        along, across = self.rng.uniform(-1, 1, (2, self.rng.poisson(count)))
        x, y = plot.at(along * plot.half_length, across * plot.half_width)
        at = tuple(np.clip(np.array([x, y]) // self.cell, 0, self.cells - 1).astype(int))
        is_open = (self.use[at] <= up_to) & (self.ground[at] > self.water_level)
        return x[is_open], y[is_open]

    def claim(self, plot: Plot, use: int) -> None:
        cells = self.cells_of(plot)
        self.use.put(cells, np.maximum(self.use.take(cells), use))

    def grade(self, plot: Plot, height: float, batter: float, gradient: float = 0) -> None:
        """Cut and fill the plot to a plane, with slopes of `batter` back to the land around."""
        _grade(self.ground, self.use, self.cell, Plot(*map(float, plot)), float(height), float(gradient), float(batter))


def plot_between(start: np.ndarray, end: np.ndarray, half_width: float) -> Plot:
    (x, y), (dx, dy) = (start + end) / 2, end - start
    return Plot(x, y, float(np.arctan2(dy, dx)), hypot(dx, dy) / 2, half_width)
