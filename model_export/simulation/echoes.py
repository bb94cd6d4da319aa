"""From the obstacles along each pulse to the returns that a receiver records."""

from typing import NamedTuple

import numpy as np

from tilelabel.runtime.kernel import kernel

DEPTH = 10  # partial obstacles kept for a pulse: the highest
LEAST_ENERGY = 0.03


class Obstacles(NamedTuple):
    """Column 0 is what stops each pulse. The others take a share of it, and are unused while their height is -inf."""

    heights: np.ndarray  # (N, DEPTH + 1)
    opacities: np.ndarray
    codes: np.ndarray

    @classmethod
    def on_ground(cls, heights: np.ndarray, codes: np.ndarray) -> "Obstacles":
        shape = (len(heights), DEPTH + 1)
        obstacles = cls(np.full(shape, -np.inf, np.float32), np.ones(shape, np.float32), np.zeros(shape, np.uint8))
        obstacles.heights[:, 0], obstacles.codes[:, 0] = heights, codes
        return obstacles


@kernel
def add_obstacles(
    obstacles: Obstacles, shapes: np.ndarray, pairs: np.ndarray, crossings: np.ndarray, rng: np.random.Generator
) -> None:
    """Scatter obstacles along each crossing, as densely as its shape's extinction says."""
    heights, opacities, codes = obstacles
    for pair in range(len(pairs)):
        z, bottom, opacity = crossings[pair]
        if not opacity:
            continue
        shape, pulse = shapes[pairs[pair, 0]], pairs[pair, 1]
        is_hard = shape.extinction > 1e3
        for _ in range(1 if is_hard else 4):
            z -= 0 if is_hard else rng.exponential(1 / shape.extinction)
            if z < max(bottom, heights[pulse, 0]):
                break
            share = opacity if is_hard else opacity * (0.3 + 1.4 * rng.random())
            slot = 0 if share >= 1 else 1 + np.argmin(heights[pulse, 1:])
            if z > heights[pulse, slot]:
                heights[pulse, slot] = z + shape.roughness * rng.standard_normal()
                opacities[pulse, slot], codes[pulse, slot] = min(share, 1.0), shape.code


@kernel
def receive(obstacles: Obstacles, threshold: float, dead_zone: float, most: int) -> np.ndarray:
    """Rows of pulse, obstacle, return number and number of returns. A full receiver still keeps the last."""
    returns, count = np.empty((len(obstacles.heights) * most, 4), np.int32), 0
    for pulse in range(len(obstacles.heights)):
        heights, first, energy, previous, ceiling = obstacles.heights[pulse], count, 1.0, np.inf, np.inf
        while energy > LEAST_ENERGY:
            slot = 0
            for other in range(1, len(heights)):
                if heights[slot] < heights[other] < ceiling:
                    slot = other
            ceiling, echo = heights[slot], energy * obstacles.opacities[pulse, slot]
            energy -= echo
            if echo > threshold and previous - ceiling > dead_zone and obstacles.codes[pulse, slot]:
                if count - first == most:
                    if most == 1:
                        break
                    count -= 1
                returns[count, 0], returns[count, 1], returns[count, 2] = pulse, slot, count - first + 1
                count, previous = count + 1, ceiling
        returns[first:count, 3] = count - first
    return returns[:count]
