"""A square of land while it is being built: rasters of the ground, a water level, and the shapes that stand on them."""

from math import cos, sin

import numpy as np

from model_export.simulation.plot import Plot
from model_export.simulation.shapes import Clumps, Rods, Solid
from tilelabel.geometry.terrain import bilinear, sample_raster
from tilelabel.runtime.kernel import kernel

# What a cell is used for, from least to most taken.
FREE = 0  # earthworks change only these cells
YARD = 1  # may still be built on and planted
PAVED = 2  # takes only vehicles and street furniture
BUILT = 3

RETAINING_WALL = 10.0  # a side slope, in metres up per metre out, that is as good as vertical
NO_WATER = -1e6  # metres: a water level below any ground

CELLS_PER_SIDE = 600  # where the next two limits allow it
SMALLEST_CELL = 0.3  # metres
LARGEST_CELL = 1.0  # metres

HIGHEST_SIDE_SLOPE = 12  # metres that a cutting or an embankment rises before it steepens to meet the land
WIDEST_SIDE_SLOPE = 25.0  # metres
GRADING_TOLERANCE = 0.01  # metres


class Scene:
    """A square from 0 to `size` metres in x and y, and the source of all its random numbers.

    Rasters are (cells, cells), indexed by x and then y. The order of the random draws decides what a seed gives.
    """

    def __init__(self, size: float, rng: np.random.Generator) -> None:
        self.size = size
        self.rng = rng
        self.cell = min(max(size / CELLS_PER_SIDE, SMALLEST_CELL), LARGEST_CELL)  # metres
        self.cells = int(size / self.cell) + 2  # along each side

        shape = (self.cells, self.cells)
        self.ground = np.zeros(shape, np.float32)  # elevation
        self.use = np.full(shape, FREE, np.uint8)
        self.herb_height = np.zeros(shape, np.float32)  # of grass, crops and undergrowth
        self.herb_cover = np.zeros(shape, np.float32)  # the share of pulses that meet them
        self.water_level = NO_WATER
        self.swell = 0.0  # metres: the standard deviation of a sea's surface

        self.solids: list[Solid] = []
        self.clumps: list[Clumps] = []
        self.rods: list[Rods] = []

        # These are filled last, when earthworks no longer move the ground.
        self.borders: list[Plot] = []  # lines for fences, walls and hedges
        self.parking: list[Plot] = []  # a bay for each vehicle

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def log_uniform(self, low: float, high: float) -> float:
        """A random size whose logarithm is uniform, so that small sizes are more common than large ones."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def random_sign(self) -> int:
        return 1 if self.chance(0.5) else -1

    def random_side(self, plot: Plot, half_width: float) -> Plot:
        """A strip along the inside of one of the plot's edges."""
        return plot.sides(half_width)[self.rng.integers(4)]

    def noise(self, wavelength: float) -> np.ndarray:
        """A smooth random raster with a standard deviation of about 1."""
        # A sum of Gaussian bumps on knots half a wavelength apart. Positions are counted in knots.
        knots = np.arange(-2, self.size / wavelength * 2 + 3, dtype=np.float32)
        positions = np.arange(self.cells, dtype=np.float32)[:, None] * (2 * self.cell / wavelength)
        weights = np.exp(-np.minimum((positions - knots) ** 2, 20))  # the limit avoids slow subnormal numbers
        amplitudes = self.rng.standard_normal((len(knots), len(knots)), np.float32)
        deviation = 1.25  # of the sum
        return weights @ amplitudes @ weights.T / deviation

    def fine_noise(self, wavelength: float) -> np.ndarray:
        """Noise of this wavelength, or of the shortest that the raster can show."""
        return self.noise(max(wavelength, 3 * self.cell))

    def elevation(self, x: float, y: float) -> float:
        """Of the ground."""
        return bilinear(self.ground, x / self.cell, y / self.cell)

    def centre_elevation(self, plot: Plot) -> float:
        return self.elevation(plot.x, plot.y)

    def corner_elevations(self, plot: Plot) -> list[float]:
        elevations = []
        for along in (-plot.half_length, plot.half_length):
            for across in (-plot.half_width, plot.half_width):
                elevations.append(self.elevation(*plot.at(along, across)))
        return elevations

    def slope_along(self, plot: Plot) -> float:
        """The ground's mean slope from the back of the plot to its front."""
        front = self.elevation(*plot.at(plot.half_length, 0))
        back = self.elevation(*plot.at(-plot.half_length, 0))
        return (front - back) / (2 * plot.half_length)

    def sample(self, raster: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(N,) interpolated values of one of the scene's rasters."""
        return sample_raster(raster, x / self.cell, y / self.cell)

    def cells_of(self, plot: Plot) -> np.ndarray:
        """Flat indices of the cells whose centres lie in the plot."""
        return _cells_of(_with_floats(plot), self.cell, self.cells)

    def is_open(self, plot: Plot, up_to: int = YARD) -> bool:
        """Whether the plot reaches into the scene, is dry, and has no use beyond `up_to`."""
        cells = self.cells_of(plot)
        if len(cells) == 0 or self.use.take(cells).max() > up_to:
            return False
        return self.ground.take(cells).min() > self.water_level

    def open_spots(self, plot: Plot, count: float, up_to: int = YARD) -> np.ndarray:
        """(N, 2) those of about `count` random positions in the plot that are dry and have no use beyond `up_to`."""
        along, across = self.rng.uniform(-1, 1, (2, self.rng.poisson(count)))
        spots = np.column_stack(plot.at(along * plot.half_length, across * plot.half_width))
        x, y = np.clip(spots // self.cell, 0, self.cells - 1).astype(int).T
        is_open = (self.use[x, y] <= up_to) & (self.ground[x, y] > self.water_level)
        return spots[is_open]

    def claim(self, plot: Plot, use: int) -> None:
        """Give the plot's cells this use, except those that are already more taken."""
        cells = self.cells_of(plot)
        self.use.put(cells, np.maximum(self.use.take(cells), use))

    def grade(self, plot: Plot, elevation: float, side_slope: float, gradient: float = 0) -> None:
        """Cut and fill the plot to a plane that climbs along it by `gradient`, with slopes back to the land around."""
        plot = _with_floats(plot)
        _grade(self.ground, self.use, self.cell, plot, float(elevation), float(gradient), float(side_slope))


def _with_floats(plot: Plot) -> Plot:
    """The same plot, as numba would compile a kernel again for every mix of integers and floats."""
    return Plot(*map(float, plot))


@kernel
def _distance_outside(plot: Plot, x: float, y: float) -> tuple[float, float]:
    """A position's distance from the plot, and the offset along the plot of the nearest point in it."""
    cosine, sine = cos(plot.heading), sin(plot.heading)
    along = (x - plot.x) * cosine + (y - plot.y) * sine
    across = (y - plot.y) * cosine - (x - plot.x) * sine
    nearest_along = min(max(along, -plot.half_length), plot.half_length)
    beyond_side = max(abs(across) - plot.half_width, 0.0)
    return np.sqrt((along - nearest_along) ** 2 + beyond_side**2), nearest_along


@kernel
def _window(plot: Plot, margin: float, cell: float, cells: int) -> tuple[int, int, int, int]:
    """The west, east, south and north limits, in cells, of a box around the plot. East and north are exclusive."""
    cosine, sine = abs(cos(plot.heading)), abs(sin(plot.heading))
    reach_x = plot.half_length * cosine + plot.half_width * sine + margin
    reach_y = plot.half_length * sine + plot.half_width * cosine + margin
    west = max(int((plot.x - reach_x) / cell), 0)
    east = min(int((plot.x + reach_x) / cell) + 1, cells)
    south = max(int((plot.y - reach_y) / cell), 0)
    north = min(int((plot.y + reach_y) / cell) + 1, cells)
    return west, east, south, north


@kernel
def _grade(
    ground: np.ndarray, use: np.ndarray, cell: float, plot: Plot, elevation: float, gradient: float, side_slope: float
) -> None:
    reach = min(HIGHEST_SIDE_SLOPE / side_slope + 1, WIDEST_SIDE_SLOPE)
    west, east, south, north = _window(plot, reach, cell, len(ground))
    for x in range(west, east):
        for y in range(south, north):
            distance, along = _distance_outside(plot, (x + 0.5) * cell, (y + 0.5) * cell)
            if use[x, y] == FREE and distance < reach:
                target = elevation + gradient * along
                # This falls to 0 at the limit, so that the side slope steepens until it meets any hillside.
                flatness = np.sqrt(1 - (distance / reach) ** 6)
                allowed = GRADING_TOLERANCE + distance * side_slope / flatness
                ground[x, y] = min(max(ground[x, y], target - allowed), target + allowed)


@kernel
def _cells_of(plot: Plot, cell: float, cells: int) -> np.ndarray:
    west, east, south, north = _window(plot, 0.0, cell, cells)
    inside = np.empty(max(east - west, 0) * max(north - south, 0), np.int64)
    count = 0
    for x in range(west, east):
        for y in range(south, north):
            distance, _ = _distance_outside(plot, (x + 0.5) * cell, (y + 0.5) * cell)
            if distance == 0:
                inside[count] = x * cells + y
                count += 1
    return inside[:count]
