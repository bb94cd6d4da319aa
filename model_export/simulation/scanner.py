"""An airborne scanner, flown over a scene along parallel lines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from model_export.simulation import rays
from model_export.simulation.echoes import Obstacles, add_obstacles, receive
from model_export.simulation.flight import FlightLine, Sensor, pulse_positions
from model_export.simulation.scene import Scene
from model_export.simulation.shapes import Clumps, Rods, array_table, solid_table
from model_export.simulation.surface import surface_obstacles

SHAPES_AT_ONCE = 2000  # bounds the memory for (shape, pulse) pairs
SMALLEST_GRID_CELL = 0.7  # metres
STRIP_MISALIGNMENT = (4, 4, 0.8)  # standard deviations in x, y and z, as multiples of the sensor's precision


@dataclass
class Returns:
    """Points with their true classes."""

    xyz: np.ndarray  # (N, 3) metres
    classes: np.ndarray  # (N,) ASPRS codes
    return_number: np.ndarray  # (N,)
    number_of_returns: np.ndarray  # (N,)


class Capsules(NamedTuple):
    """For each of S shapes, a line segment, and a horizontal distance from it within which the shape lies."""

    start: np.ndarray  # (S, 3)
    end: np.ndarray  # (S, 3)
    radius: np.ndarray  # (S,)


class ShapeTable(NamedTuple):
    """All of a scene's shapes of one kind, and the functions for that kind."""

    shapes: np.ndarray
    bound: Callable[[np.ndarray], Capsules]
    cross: Callable[[np.ndarray, rays.Pulses, np.ndarray], np.ndarray]


class PulseGrid:
    """Pulses sorted by their cell in a square grid at z = 0, so that those near a shape are quickly found."""

    def __init__(self, xy: np.ndarray, density: float) -> None:
        self.corner = xy.min(axis=0, initial=0)
        self.cell = max(1 / np.sqrt(density), SMALLEST_GRID_CELL)  # metres
        self.cells = int((xy - self.corner).max(initial=0) / self.cell) + 1  # along each side
        column, row = ((xy - self.corner) / self.cell).astype(np.int32).T
        keys = column * self.cells + row
        self.xy = xy.take(keys.argsort(kind="stable"), axis=0)
        self.cell_start = np.append(0, np.bincount(keys, minlength=self.cells**2).cumsum())

    def pairs(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """(P, 2) pairs of a box and a pulse in a cell that it touches, for boxes with these (S, 2) corners."""
        first = (low - self.corner) // self.cell
        stop = (high - self.corner) // self.cell + 1
        boxes = np.hstack([first, stop]).clip(0, self.cells).astype(np.int64)
        return rays.pulses_in_boxes(boxes, self.cell_start, self.cells)


def scan(scene: Scene, density: float) -> Returns:
    """One to three overlapping strips with `density` pulses per m² in all."""
    strip_count = int(scene.rng.choice([1, 1, 2, 2, 3]))
    last_coverage = 1.0  # the share of the scene that the last strip covers
    if strip_count > 1 and scene.chance(0.5):
        last_coverage = scene.uniform(0.2, 0.8)
    sensor = Sensor.random(scene, density / (strip_count - 1 + last_coverage))
    heading = scene.uniform(0, 2 * np.pi)
    across = np.array([np.cos(heading), np.sin(heading)])
    altitude = scene.uniform(700, 2000) + 2 * scene.size + scene.ground.max()
    centre = across.sum() * scene.size / 2  # the position of the scene's centre along `across`
    most_pitch = 0.35 if sensor.pattern == "arcs" else 0.05
    tables = [
        ShapeTable(solid_table(scene.solids), _bound_solids, rays.cross_solids),
        ShapeTable(array_table(scene.clumps, Clumps._fields), _bound_clumps, rays.cross_clumps),
        ShapeTable(array_table(scene.rods, Rods._fields), _bound_rods, rays.cross_rods),
    ]

    strips = []
    for index in range(strip_count):
        pitch = scene.uniform(-most_pitch, most_pitch)
        track = centre + altitude * scene.uniform(-0.6, 0.6) * scene.uniform(0, 1)
        line = FlightLine(across, track, altitude, pitch)
        xy = pulse_positions(scene, sensor, line)
        if index == strip_count - 1 and last_coverage < 1:
            strip_edge = centre + (last_coverage - 0.5) * scene.size
            xy = xy[xy @ across < strip_edge]
        strips.append(_scan_strip(scene, sensor, line, xy, tables))
    return _merge_and_crop(strips, scene.size)


def _scan_strip(scene: Scene, sensor: Sensor, line: FlightLine, xy: np.ndarray, tables: list[ShapeTable]) -> Returns:
    """The returns of the pulses that pass z = 0 at these (N, 2) positions."""
    grid = PulseGrid(xy, sensor.density)
    pulses = rays.Pulses(grid.xy, line.lean(grid.xy), sensor.footprint)
    obstacles = surface_obstacles(scene, sensor, pulses)
    for table in tables:
        for start in range(0, len(table.shapes), SHAPES_AT_ONCE):
            shapes = table.shapes[start : start + SHAPES_AT_ONCE]
            low, high = _shadows(table.bound(shapes), line, sensor.footprint)
            pairs = grid.pairs(low, high)
            crossings = table.cross(shapes, pulses, pairs)
            add_obstacles(obstacles, shapes, pairs, crossings, scene.rng)
    return _measure(scene, sensor, pulses, obstacles)


def _measure(scene: Scene, sensor: Sensor, pulses: rays.Pulses, obstacles: Obstacles) -> Returns:
    """The returns that the sensor records, with its errors in range and position."""
    rng = scene.rng
    received = receive(obstacles, sensor.threshold, sensor.dead_zone, sensor.most_returns)
    pulse, slot, return_number, number_of_returns = received.T
    z = obstacles.elevations[pulse, slot] + sensor.precision * rng.standard_normal(len(pulse), np.float32)
    xy = pulses.xy.take(pulse, axis=0) + z[:, None] * pulses.lean.take(pulse, axis=0)
    horizontal_precision = scene.uniform(1, 3) * sensor.precision
    xy += horizontal_precision * rng.standard_normal(xy.shape, np.float32)
    xyz = np.column_stack([xy, z])
    xyz += sensor.precision * rng.normal(0, STRIP_MISALIGNMENT)
    classes = obstacles.codes[pulse, slot]
    return Returns(xyz, classes, return_number.astype(np.uint8), number_of_returns.astype(np.uint8))


def _merge_and_crop(strips: list[Returns], size: float) -> Returns:
    xyz = np.concatenate([strip.xyz for strip in strips])
    classes = np.concatenate([strip.classes for strip in strips])
    return_number = np.concatenate([strip.return_number for strip in strips])
    number_of_returns = np.concatenate([strip.number_of_returns for strip in strips])
    inside = (np.abs(xyz[:, :2] - size / 2) <= size / 2).all(axis=1)
    return Returns(xyz[inside], classes[inside], return_number[inside], number_of_returns[inside])


def _shadows(capsules: Capsules, line: FlightLine, footprint: float) -> tuple[np.ndarray, np.ndarray]:
    """The (S, 2) low and high corners of boxes at z = 0 that hold every pulse that can meet each capsule."""
    start = line.project(capsules.start[:, :2], capsules.start[:, 2])
    end = line.project(capsules.end[:, :2], capsules.end[:, 2])
    top = np.maximum(capsules.start[:, 2], capsules.end[:, 2]).clip(0)
    reach = (capsules.radius + footprint) * line.altitude / (line.altitude - top)  # nearer shapes cast wider shadows
    return np.minimum(start, end) - reach[:, None], np.maximum(start, end) + reach[:, None]


def _bound_solids(solids: np.ndarray) -> Capsules:
    radius = np.hypot(solids["half_length"], solids["half_width"])
    corner_lift = radius * np.hypot(solids["tilt_along"], solids["tilt_across"])
    bottom = solids["bottom"] - corner_lift
    top = solids["eaves"] + np.abs(solids["rise"]) + corner_lift
    return _upright_capsules(solids, bottom, top, radius)


def _bound_clumps(clumps: np.ndarray) -> Capsules:
    bottom = clumps["z"] - clumps["half_height"]
    top = clumps["z"] + clumps["half_height"]
    return _upright_capsules(clumps, bottom, top, clumps["radius"])


def _bound_rods(rods: np.ndarray) -> Capsules:
    start = np.column_stack([rods["x"], rods["y"], rods["z"]])
    end = np.column_stack([rods["to_x"], rods["to_y"], rods["to_z"]])
    return Capsules(start, end, rods["radius"])


def _upright_capsules(shapes: np.ndarray, bottom: np.ndarray, top: np.ndarray, radius: np.ndarray) -> Capsules:
    start = np.column_stack([shapes["x"], shapes["y"], bottom])
    end = np.column_stack([shapes["x"], shapes["y"], top])
    return Capsules(start, end, radius)
