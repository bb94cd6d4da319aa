"""An airborne scanner, flown over a scene along parallel lines."""

from dataclasses import dataclass

import numpy as np

from model_export.simulation import rays
from model_export.simulation.echoes import Obstacles, add_obstacles, receive
from model_export.simulation.scene import Scene
from model_export.simulation.shapes import Clumps, Rods, array_table, solid_table
from tilelabel import asprs

SILENT = 0  # the code of a surface that returns nothing
OVERSHOOT = 15.0  # metres scanned past the scene, for pulses that meet something tall inside it
SURFACE_OPACITY = 0.35  # of water, to a green laser
SHAPES_AT_ONCE = 2000  # bounds the memory for (shape, pulse) pairs


@dataclass
class Returns:
    xyz: np.ndarray  # (N, 3) metres
    classes: np.ndarray
    return_number: np.ndarray
    number_of_returns: np.ndarray


@dataclass
class Sensor:
    density: float  # pulses per m² of one strip
    footprint: float  # radius in metres
    precision: float  # metres
    dead_zone: float  # metres that must lie between two returns
    threshold: float  # the weakest echo recorded, as a share of the pulse
    most_returns: int
    pattern: str
    stretch: float  # the distance between scan lines over that between their pulses
    water_depth: float  # metres of water through which it sees the bed: none, unless the laser is green

    @classmethod
    def random(cls, scene: Scene, density: float) -> "Sensor":
        """Sparse surveys often come from older sensors and higher flights."""
        is_old = scene.chance(0.65 if density < 1.5 else 0.15)
        return cls(
            density,
            footprint=scene.scale(0.15, 0.4) if is_old else scene.scale(0.06, 0.22),
            precision=scene.scale(0.025, 0.11) if is_old else scene.scale(0.006, 0.035),
            dead_zone=scene.between(1.5, 4) if is_old else scene.scale(0.4, 2),
            threshold=scene.between(0.1, 0.25) if is_old else scene.between(0.04, 0.15),
            most_returns=int(scene.rng.choice([1, 2, 2, 4] if is_old else [3, 5, 7])),
            pattern=str(scene.rng.choice(["lines", "zigzag", "arcs", "thinned"])),
            stretch=scene.scale(1, 3) ** (1 if scene.chance(0.7) else -1),
            water_depth=scene.scale(1.5, 8) if not is_old and scene.chance(0.12) else 0,
        )


@dataclass
class FlightLine:
    across: np.ndarray  # (2,) unit vector
    track: float  # the aircraft's offset along `across`
    altitude: float
    pitch: float  # the pulses' lean along the track

    @property
    def along(self) -> np.ndarray:
        return self.across[::-1] * [-1, 1]

    def lean(self, xy: np.ndarray) -> np.ndarray:
        return np.outer((self.track - xy @ self.across) / self.altitude, self.across) + self.pitch * self.along

    def aim(self, xy: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Where the pulses through these points pass z = 0."""
        sideways = (xy @ self.across - self.track) * z / (self.altitude - z)
        return xy + np.outer(sideways, self.across) - np.outer(self.pitch * z, self.along)


def scan(scene: Scene, density: float) -> Returns:
    """One to three overlapping strips with `density` pulses per m² in all."""
    strips = int(scene.rng.choice([1, 1, 2, 2, 3]))
    partial = scene.between(0.2, 0.8) if strips > 1 and scene.chance(0.5) else 1  # the last strip's share of the scene
    sensor = Sensor.random(scene, density / (strips - 1 + partial))
    heading, altitude = scene.between(0, 2 * np.pi), scene.between(700, 2000) + 2 * scene.size + scene.ground.max()
    across = np.array([np.cos(heading), np.sin(heading)])
    middle = across.sum() * scene.size / 2
    tables = solid_table(scene.solids), array_table(scene.clumps, Clumps._fields), array_table(scene.rods, Rods._fields)
    parts = []
    for strip in range(strips):
        pitch = scene.between(-0.35, 0.35) if sensor.pattern == "arcs" else scene.between(-0.05, 0.05)
        line = FlightLine(across, middle + altitude * scene.between(-0.6, 0.6) * scene.between(0, 1), altitude, pitch)
        xy = _pattern(scene, sensor, line)
        if strip == strips - 1 and partial < 1:
            xy = xy[xy @ across < middle + (partial - 0.5) * scene.size]
        parts.append(_fly(scene, sensor, line, xy, tables))
    whole = [np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)]
    inside = (np.abs(whole[0][:, :2] - scene.size / 2) <= scene.size / 2).all(1)
    return Returns(*(column[inside] for column in whole))


def _pattern(scene: Scene, sensor: Sensor, line: FlightLine) -> np.ndarray:
    """Where the strip's pulses pass z = 0, over all that can reach the scene."""
    ends, heights = (-OVERSHOOT, scene.size + OVERSHOOT), (scene.ground.min(), scene.ground.max())
    corners = np.array([(x, y, z) for x in ends for y in ends for z in heights])
    aimed, frame = line.aim(corners[:, :2], corners[:, 2]), np.array([line.across, line.along])
    low, high = (aimed @ frame.T).min(0), (aimed @ frame.T).max(0)
    step, spacing = np.sqrt(np.array([1 / sensor.stretch, sensor.stretch]) / sensor.density)
    rows, columns = np.arange(low[1], high[1], spacing)[:, None], np.arange(low[0], high[0], step)
    across = columns + step * scene.rng.random(rows.shape) * scene.between(0, 1)
    along = rows + spacing * 0.6 * np.sin(rows / scene.scale(3, 20)) * scene.between(0, 1) + 0 * across  # pitching
    if sensor.pattern == "zigzag":
        along += spacing * (-1) ** np.arange(len(rows))[:, None] * (across - line.track) / (1.2 * line.altitude)
    elif sensor.pattern == "arcs":
        along += 8 * np.sin(across / 60)
    jitter = 1.5 / np.sqrt(sensor.density) if sensor.pattern == "thinned" else 0.05 * min(step, spacing)
    xy = np.column_stack([across.ravel(), along.ravel()]) @ frame
    xy = xy[((xy > aimed.min(0)) & (xy < aimed.max(0))).all(1)]
    return np.asarray(xy + jitter * scene.rng.standard_normal(xy.shape, np.float32))


def _fly(scene: Scene, sensor: Sensor, line: FlightLine, xy: np.ndarray, tables: tuple[np.ndarray, ...]) -> Returns:
    corner, width = xy.min(0, initial=0), max(1 / np.sqrt(sensor.density), 0.7)
    cells = int((xy - corner).max(initial=0) / width) + 1
    keys = ((xy - corner) / width).astype(np.int32) @ np.array([cells, 1], np.int32)
    xy = xy.take(keys.argsort(kind="stable"), axis=0)
    cell_start = np.append(0, np.bincount(keys, minlength=cells**2).cumsum())
    pulses = rays.Pulses(xy, line.lean(xy), sensor.footprint)
    obstacles = _land(scene, sensor, pulses)
    for table, cross in zip(tables, (rays.cross_solids, rays.cross_clumps, rays.cross_rods), strict=True):
        for start in range(0, len(table), SHAPES_AT_ONCE):
            shapes = table[start : start + SHAPES_AT_ONCE]
            boxes = (_shadows(shapes, line, sensor.footprint) - np.tile(corner, 2)) // width + [0, 0, 1, 1]
            pairs = rays.pulses_in_boxes(boxes.clip(0, cells).astype(np.int64), cell_start, cells)
            add_obstacles(obstacles, shapes, pairs, cross(shapes, pulses, pairs), scene.rng)
    pulse, slot, number, total = receive(obstacles, sensor.threshold, sensor.dead_zone, sensor.most_returns).T
    z = obstacles.heights[pulse, slot] + sensor.precision * scene.rng.standard_normal(len(pulse), np.float32)
    xyz = np.column_stack([xy.take(pulse, axis=0) + z[:, None] * pulses.lean.take(pulse, axis=0), z])
    xyz[:, :2] += scene.between(1, 3) * sensor.precision * scene.rng.standard_normal((len(z), 2), np.float32)
    xyz += sensor.precision * scene.rng.normal(0, [4, 4, 0.8])  # the strip's own offset
    return Returns(xyz, obstacles.codes[pulse, slot], number.astype(np.uint8), total.astype(np.uint8))


def _shadows(shapes: np.ndarray, line: FlightLine, footprint: float) -> np.ndarray:
    """(S, 4) boxes at z = 0 that hold every pulse that can meet each shape."""
    ends = [np.column_stack([shapes["x"], shapes["y"]])] * 2
    if "eaves" in (shapes.dtype.names or ()):
        radius = np.hypot(shapes["half_length"], shapes["half_width"])
        tilt = radius * np.hypot(shapes["tilt_along"], shapes["tilt_across"])
        heights = [shapes["bottom"] - tilt, shapes["eaves"] + np.abs(shapes["rise"]) + tilt]
    elif "to_z" in (shapes.dtype.names or ()):
        radius, heights = shapes["radius"], [shapes["z"], shapes["to_z"]]
        ends[1] = np.column_stack([shapes["to_x"], shapes["to_y"]])
    else:
        radius, heights = shapes["radius"], [shapes["z"] - shapes["half_height"], shapes["z"] + shapes["half_height"]]
    aimed = [line.aim(xy, z) for xy, z in zip(ends, heights, strict=True)]
    reach = ((radius + footprint) * line.altitude / (line.altitude - np.maximum(*heights).clip(0)))[:, None]
    return np.hstack([np.minimum(*aimed) - reach, np.maximum(*aimed) + reach])


def _land(scene: Scene, sensor: Sensor, pulses: rays.Pulses) -> Obstacles:
    """The ground, water and sward under each pulse. Water is a mirror: it answers mostly from straight below."""
    rng = scene.rng
    z = rays.meet_ground(pulses, scene.ground, scene.cell)
    wet = np.flatnonzero(z < scene.water_level)
    beds = z[wet]
    z[wet] = scene.water_level
    x, y = (pulses.xy + z[:, None] * pulses.lean).T
    obstacles = Obstacles.on_ground(z, np.full(len(z), asprs.GROUND))
    if len(wet):
        glint = np.exp(-np.square(pulses.lean[wet]).sum(1) / scene.scale(0.03, 0.3) ** 2)
        ripples = np.exp(scene.between(0.3, 2.5) * scene.sample(scene.noise(scene.scale(25, 150)), x[wet], y[wet]))
        answers = rng.random(len(wet)) < (glint + scene.scale(0.01, 1)) * ripples
        obstacles.codes[wet, 0] = np.where(answers, asprs.WATER, SILENT)
        swell = scene.sample(scene.noise(max(scene.scale(3, 15), 3 * scene.cell)), x[wet], y[wet])
        obstacles.heights[wet, 0] += swell * (scene.swell or (scene.scale(0.015, 0.1) if scene.chance(0.2) else 0.003))
        is_seen = scene.water_level - beds < sensor.water_depth * rng.uniform(0.6, 1, len(wet))
        _show_bed(obstacles, wet[is_seen], beds[is_seen])
    sward = scene.sample(scene.sward, x, y)
    stopped = np.flatnonzero((sward > 0.02) & (rng.random(len(z)) < scene.sample(scene.sward_cover, x, y)))
    obstacles.heights[stopped, 1] = z[stopped] + sward[stopped] * rng.random(len(stopped)) ** scene.between(0.2, 1)
    obstacles.opacities[stopped, 1] = rng.uniform(0.4, 1, len(stopped))
    obstacles.codes[stopped, 1] = asprs.HIGH_VEGETATION
    return obstacles


def _show_bed(obstacles: Obstacles, pulses: np.ndarray, beds: np.ndarray) -> None:
    """Let these pulses pass the water's surface, and end on its bed."""
    obstacles.heights[pulses, 2] = obstacles.heights[pulses, 0]
    obstacles.codes[pulses, 2] = obstacles.codes[pulses, 0]
    obstacles.opacities[pulses, 2] = SURFACE_OPACITY
    obstacles.heights[pulses, 0] = beds
    obstacles.codes[pulses, 0] = asprs.GROUND
