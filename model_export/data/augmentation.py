"""Changes to a crop, so that the network meets other sensors, other plants and other terrain.

A crop's last point is its anchor, which every change keeps.
"""

from collections.abc import Callable

import numpy as np

from model_export.data.tiles import CLASS_BIT, TERRAIN_CELL, Points
from tilelabel.geometry.terrain import sample_raster

SINGLE_RETURN = 0x11
HEDGES = 5


def vary_returns(points: Points, rng: np.random.Generator) -> Points:
    """Imitate files without return numbers, and sensors that record one return or two."""
    draw = rng.random()
    number, total = points.returns & 15, points.returns >> 4
    if draw < 0.2:
        points.returns[:] = SINGLE_RETURN
    elif draw < 0.35:
        points = points.with_anchor(number <= 1)
        points.returns[rng.random(len(points.returns)) < rng.uniform(0.5, 1.5)] = SINGLE_RETURN
    elif draw < 0.45:
        points.returns = np.minimum(number, 2) | np.minimum(total, 2) << 4
        points = points.with_anchor((number <= 1) | (number >= total))
    return points


def close_crowns(points: Points, rng: np.random.Generator) -> Points:
    """Draw plants' points up to a smooth skin, as in dense hedges and crowns, which are easily taken for roofs."""
    cell = rng.uniform(0.6, 1.5)
    at = (points.xyz[:, :2] - points.xyz[:, :2].min(0)) / cell + 1
    plant = points.allowed == CLASS_BIT["vegetation"]
    cells = at.astype(np.intp)
    top = np.full(cells.max(0) + 2, -np.inf, np.float32)
    np.maximum.at(top, tuple(cells[plant].T), points.xyz[plant, 2])
    own = top[tuple(cells.T)]
    # Interpolate between those of the four nearest cells that are about as high.
    corner, share = np.divmod(at[plant] - 0.5, 1)
    total, weights = np.zeros(len(corner)), np.zeros(len(corner))
    for step in np.ndindex(2, 2):
        height = top[tuple((corner.astype(np.intp) + step).T)]
        weight = np.where(step, share, 1 - share).prod(1) * (np.abs(height - own[plant]) < 2 * cell)
        total, weights = total + weight * np.where(weight > 0, height, 0), weights + weight
    skin = total / weights - rng.exponential(rng.uniform(0.02, 0.15), len(total))
    closed = np.zeros(len(plant), bool)
    closed[plant] = own[plant] - points.xyz[plant, 2] < rng.uniform(1, 4)
    points.xyz[closed, 2] = skin[closed[plant]]
    hidden = ~closed & (own - points.xyz[:, 2] > 1) & (rng.random(len(plant)) < rng.uniform(0.8, 1.1))
    points.returns[rng.random(len(plant)) < rng.uniform(0.7, 1.3)] = SINGLE_RETURN
    return points.with_anchor(~hidden)


def plant_hedges(points: Points, rng: np.random.Generator) -> None:
    """Lift bands of open ground into opaque, clipped hedges, which keep the real tile's scan pattern."""
    is_ground = points.allowed == CLASS_BIT["ground"]
    ground = np.flatnonzero(is_ground)
    for x, y in points.xyz[rng.choice(ground, min(HEDGES, len(ground))), :2]:
        heading, half_width, height = rng.uniform(0, np.pi), rng.uniform(0.6, 2.3), rng.uniform(1.2, 4.5)
        offsets = (points.xyz[ground, 0] - x + 1j * (points.xyz[ground, 1] - y)) * np.exp(1j * heading)
        along, across = offsets.real, offsets.imag
        waves = np.sin(along / rng.uniform(0.5, 2.5) + x) * np.cos(across / rng.uniform(0.5, 2) + y)
        inside = np.minimum(half_width + 0.25 * waves - np.abs(across), rng.uniform(2, 15) - np.abs(along))
        lifted = (inside > 0) & is_ground[ground]
        shoulder = rng.uniform(0.1, 0.5) * height * np.exp(-inside[lifted] / rng.uniform(0.1, 0.8))
        leaves = rng.uniform(0.05, 0.35) * waves[lifted] - rng.exponential(rng.uniform(0.03, 0.15), lifted.sum())
        hedge = ground[lifted]
        points.xyz[hedge, 2] += height - shoulder + leaves
        points.allowed[hedge], is_ground[hedge] = CLASS_BIT["vegetation"], False


def random_rotation(rng: np.random.Generator) -> np.ndarray:
    """A (3, 3) matrix that turns, mirrors and stretches a little."""
    angle, mirror = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
    cos, sin = np.cos(angle), np.sin(angle)
    stretch = np.exp(rng.uniform(-0.2, 0.25) + rng.uniform(-0.1, 0.1, 3))
    return np.array([[cos, -sin, 0], [sin * mirror, cos * mirror, 0], [0, 0, 1]]) * stretch


def random_hills(terrains: list[np.ndarray], rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """The height to add at each (N, 2) position: a tilt, and a real terrain that is mirrored at its edges."""
    terrain = terrains[rng.integers(len(terrains))] if terrains else np.zeros((1, 1))
    start, exaggeration = rng.random(2) * terrain.shape, rng.uniform(0.3, 1.5)
    tilt = rng.normal(0, 0.7 * rng.uniform(0, 0.7) ** 2, 2)

    def height(xy: np.ndarray) -> np.ndarray:
        cells = np.abs((xy / TERRAIN_CELL + start) % np.multiply(terrain.shape, 2) - terrain.shape)
        return exaggeration * (sample_raster(terrain, *cells.T) - terrain.mean()) + xy @ tilt

    return height
