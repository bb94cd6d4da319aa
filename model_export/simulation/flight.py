"""The sensor, the line along which it is flown, and the pattern in which it sends its pulses."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from model_export.simulation.scene import Scene

OVERSHOOT = 15.0  # metres scanned past the scene, for pulses that meet something tall inside it
SCAN_PATTERNS = ("lines", "zigzag", "arcs", "thinned")
SPARSE = 1.5  # pulses per m²; sparser surveys often come from older sensors and higher flights


@dataclass
class Sensor:
    density: float  # pulses per m² of one strip
    footprint: float  # radius in metres
    precision: float  # the standard deviation of a range, in metres
    dead_zone: float  # metres that must lie between two returns
    threshold: float  # the weakest echo recorded, as a share of the pulse
    most_returns: int  # of one pulse
    pattern: str  # one of SCAN_PATTERNS
    spacing_ratio: float  # the distance between scan lines over that between their pulses
    water_depth: float  # metres of water through which it sees the bed: none, unless the laser is green

    @classmethod
    def random(cls, scene: Scene, density: float) -> "Sensor":
        is_old = scene.chance(0.65 if density < SPARSE else 0.15)
        return cls(
            density,
            footprint=scene.log_uniform(0.15, 0.4) if is_old else scene.log_uniform(0.06, 0.22),
            precision=scene.log_uniform(0.025, 0.11) if is_old else scene.log_uniform(0.006, 0.035),
            dead_zone=scene.uniform(1.5, 4) if is_old else scene.log_uniform(0.4, 2),
            threshold=scene.uniform(0.1, 0.25) if is_old else scene.uniform(0.04, 0.15),
            most_returns=int(scene.rng.choice([1, 2, 2, 4] if is_old else [3, 5, 7])),
            pattern=str(scene.rng.choice(SCAN_PATTERNS)),
            spacing_ratio=scene.log_uniform(1, 3) ** (1 if scene.chance(0.7) else -1),
            water_depth=scene.log_uniform(1.5, 8) if not is_old and scene.chance(0.12) else 0,
        )


@dataclass
class FlightLine:
    """A straight, level pass of the aircraft."""

    across: np.ndarray  # (2,) unit vector at right angles to the flight
    track: float  # metres: the aircraft's position along `across`
    altitude: float  # metres above z = 0
    pitch: float  # the pulses' lean along the flight, in metres for each metre up

    @property
    def along(self) -> np.ndarray:
        """(2,) unit vector in the direction of flight."""
        return self.across[::-1] * [-1, 1]

    def lean(self, xy: np.ndarray) -> np.ndarray:
        """(N, 2) metres sideways for each metre up, of the pulses that pass z = 0 at these (N, 2) positions."""
        lean_across = (self.track - xy @ self.across) / self.altitude
        return np.outer(lean_across, self.across) + self.pitch * self.along

    def project(self, xy: np.ndarray, z: np.ndarray) -> np.ndarray:
        """(N, 2) positions at which the pulses through these points pass z = 0."""
        sideways = (xy @ self.across - self.track) * z / (self.altitude - z)
        return xy + np.outer(sideways, self.across) - np.outer(self.pitch * z, self.along)


def pulse_positions(scene: Scene, sensor: Sensor, line: FlightLine) -> np.ndarray:
    """(N, 2) positions at which a strip's pulses pass z = 0, for all that can reach the scene."""
    edges = (-OVERSHOOT, scene.size + OVERSHOOT)
    elevations = (scene.ground.min(), scene.ground.max())
    box = np.array(list(product(edges, edges, elevations)))
    corners = line.project(box[:, :2], box[:, 2])
    axes = np.array([line.across, line.along])
    first_across, first_along = (corners @ axes.T).min(axis=0)
    last_across, last_along = (corners @ axes.T).max(axis=0)

    # A grid with a row for each scan line.
    pulse_spacing = np.sqrt(1 / sensor.spacing_ratio / sensor.density)
    line_spacing = np.sqrt(sensor.spacing_ratio / sensor.density)
    rows = np.arange(first_along, last_along, line_spacing)[:, None]
    columns = np.arange(first_across, last_across, pulse_spacing)

    # Scan lines start at different offsets, and bunch up as the aircraft pitches.
    offsets = pulse_spacing * scene.rng.random(rows.shape) * scene.uniform(0, 1)
    bunching = line_spacing * 0.6 * np.sin(rows / scene.log_uniform(3, 20)) * scene.uniform(0, 1)
    across = columns + offsets
    along = np.repeat(rows + bunching, len(columns), axis=1)
    if sensor.pattern == "zigzag":
        directions = (-1) ** np.arange(len(rows))[:, None]
        swath_width = 1.2 * line.altitude
        along += line_spacing * directions * (across - line.track) / swath_width
    elif sensor.pattern == "arcs":
        along += 8 * np.sin(across / 60)

    xy = np.column_stack([across.ravel(), along.ravel()]) @ axes
    can_reach_scene = ((xy > corners.min(axis=0)) & (xy < corners.max(axis=0))).all(axis=1)
    xy = xy[can_reach_scene]
    is_thinned = sensor.pattern == "thinned"  # from a denser survey, which leaves no trace of the grid
    jitter = 1.5 / np.sqrt(sensor.density) if is_thinned else 0.05 * min(pulse_spacing, line_spacing)
    return xy + jitter * scene.rng.standard_normal(xy.shape, np.float32)
