"""From the obstacles along each pulse to the returns that a receiver records."""

from typing import NamedTuple

import numpy as np

from tilelabel.runtime.kernel import kernel

OPAQUE = 0  # the slot of the obstacle that stops a pulse
PARTIAL_SLOTS = 10  # for obstacles that take only a share of it; the highest are kept
NO_ECHO = 0  # the code of a surface that returns nothing
LEAST_HARD_EXTINCTION = 1e3  # per metre; a denser shape has one obstacle, on its surface
MOST_OBSTACLES_PER_SHAPE = 4
LEAST_ENERGY = 0.03  # the share of a pulse below which it is followed no further


class Obstacles(NamedTuple):
    """What lies in each pulse's way, as (N, 1 + PARTIAL_SLOTS) arrays. An unused slot has an elevation of -inf."""

    elevations: np.ndarray
    opacities: np.ndarray
    codes: np.ndarray

    @classmethod
    def on_surface(cls, elevations: np.ndarray, code: int) -> "Obstacles":
        """Only an opaque surface, at these (N,) elevations."""
        shape = (len(elevations), 1 + PARTIAL_SLOTS)
        obstacles = cls(
            elevations=np.full(shape, -np.inf, np.float32),
            opacities=np.ones(shape, np.float32),
            codes=np.full(shape, NO_ECHO, np.uint8),
        )
        obstacles.elevations[:, OPAQUE] = elevations
        obstacles.codes[:, OPAQUE] = code
        return obstacles


@kernel
def add_obstacles(
    obstacles: Obstacles, shapes: np.ndarray, pairs: np.ndarray, crossings: np.ndarray, rng: np.random.Generator
) -> None:
    """Scatter obstacles along each crossing (see `rays`), as densely as its shape's extinction says."""
    elevations, opacities, codes = obstacles
    for pair in range(len(pairs)):
        z, bottom, mean_opacity = crossings[pair]
        if not mean_opacity:
            continue
        shape = shapes[pairs[pair, 0]]
        pulse = pairs[pair, 1]
        is_hard = shape.extinction > LEAST_HARD_EXTINCTION
        for _ in range(1 if is_hard else MOST_OBSTACLES_PER_SHAPE):
            if not is_hard:
                z -= rng.exponential(1 / shape.extinction)
            if z < max(bottom, elevations[pulse, OPAQUE]):
                break
            opacity = mean_opacity if is_hard else mean_opacity * (0.3 + 1.4 * rng.random())
            # A partial obstacle replaces the lowest of its kind.
            slot = OPAQUE if opacity >= 1 else 1 + np.argmin(elevations[pulse, 1:])
            if z > elevations[pulse, slot]:
                elevations[pulse, slot] = z + shape.roughness * rng.standard_normal()
                opacities[pulse, slot] = min(opacity, 1.0)
                codes[pulse, slot] = shape.code


@kernel
def receive(obstacles: Obstacles, threshold: float, dead_zone: float, most_returns: int) -> np.ndarray:
    """(R, 4) rows of pulse, obstacle slot, return number and number of returns. `Sensor` explains the limits.

    Of too many echoes, the first ones and the last are kept. A receiver with room for one keeps the first.
    """
    returns = np.empty((len(obstacles.elevations) * most_returns, 4), np.int32)
    count = 0
    for pulse in range(len(obstacles.elevations)):
        elevations = obstacles.elevations[pulse]
        first = count
        energy = 1.0
        z = np.inf
        last_return_z = np.inf
        while energy > LEAST_ENERGY:
            slot = _next_obstacle(elevations, z)
            z = elevations[slot]
            echo = energy * obstacles.opacities[pulse, slot]
            energy -= echo
            if echo > threshold and last_return_z - z > dead_zone and obstacles.codes[pulse, slot] != NO_ECHO:
                if count - first == most_returns:
                    if most_returns == 1:
                        break
                    count -= 1  # overwrite the last
                returns[count, 0] = pulse
                returns[count, 1] = slot
                returns[count, 2] = count - first + 1
                count += 1
                last_return_z = z
        returns[first:count, 3] = count - first
    return returns[:count]


@kernel
def _next_obstacle(elevations: np.ndarray, z: float) -> int:
    """The slot of one pulse's highest partial obstacle between `z` and the opaque one, or else of the opaque one."""
    highest = OPAQUE
    for slot in range(1, len(elevations)):
        if elevations[highest] < elevations[slot] < z:
            highest = slot
    return highest
