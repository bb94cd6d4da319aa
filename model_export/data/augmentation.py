"""Random changes to a crop that imitate other sensors, other vegetation and other terrain.

A crop's last point is its anchor, which every change keeps. The points may be changed in place.
A constant that is a pair is a range, from which a value is drawn uniformly. Lengths are metres.
"""

from collections.abc import Callable

import numpy as np

from model_export.data.airborne_classes import CLASS_BIT
from model_export.data.points import Points
from model_export.data.tiles import TERRAIN_CELL
from tilelabel.geometry.terrain import sample_raster

SINGLE_RETURN = 0x11  # return 1 of 1

# Cumulative chances of each kind of sensor or file. The remaining crops keep their returns.
_NO_RETURN_NUMBERS_BELOW = 0.2
_FIRST_RETURNS_BELOW = 0.35
_FIRST_AND_LAST_RETURNS_BELOW = 0.45
_FIRST_RETURNS_SINGLE_SHARE = (0.5, 1.5)  # a share over 1 means all, here and below

_CROWN_CELL = (0.6, 1.5)
_CROWN_STEP = 2  # cell sizes: a neighbouring cell whose top differs more belongs to another crown
_CROWN_ROUGHNESS = (0.02, 0.15)  # the mean depth of a lifted point under the surface
_CROWN_LIFTED_DEPTH = (1, 4)  # vegetation within this depth of the top is lifted
_CROWN_HIDDEN_DEPTH = 1  # other points deeper than this may be removed
_CROWN_HIDDEN_SHARE = (0.8, 1.1)
_CROWN_SINGLE_SHARE = (0.7, 1.3)

HEDGES = 5  # in a crop
_HEDGE_HALF_WIDTH = (0.6, 2.3)
_HEDGE_HALF_LENGTH = (2, 15)
_HEDGE_HEIGHT = (1.2, 4.5)
_HEDGE_WAVE_ALONG = (0.5, 2.5)  # metres per radian
_HEDGE_WAVE_ACROSS = (0.5, 2)  # metres per radian
_HEDGE_SIDE_WAVE = 0.25  # amplitude
_HEDGE_TOP_WAVE = (0.05, 0.35)  # amplitude
_HEDGE_SHOULDER_DROP = (0.1, 0.5)  # a share of the height
_HEDGE_SHOULDER_WIDTH = (0.1, 0.8)
_HEDGE_ROUGHNESS = (0.03, 0.15)  # the mean depth of a point under the top

_LOG_SCALE = (-0.2, 0.25)  # of all three axes together
_LOG_STRETCH = (-0.1, 0.1)  # of each axis
_HILL_EXAGGERATION = (0.3, 1.5)
_TILT = 0.7  # the deviation of a slope is _TILT * uniform(0, _TILT)², so most crops stay nearly level


def vary_returns(points: Points, rng: np.random.Generator) -> Points:
    """Imitate files without return numbers, and sensors that record one return or two."""
    draw = rng.random()
    return_number = points.returns & 0x0F
    number_of_returns = points.returns >> 4
    if draw < _NO_RETURN_NUMBERS_BELOW:
        points.returns[:] = SINGLE_RETURN
    elif draw < _FIRST_RETURNS_BELOW:
        points = points.with_anchor(return_number <= 1)
        points.returns[_random_mask(points, _FIRST_RETURNS_SINGLE_SHARE, rng)] = SINGLE_RETURN
    elif draw < _FIRST_AND_LAST_RETURNS_BELOW:
        points.returns = np.minimum(return_number, 2) | np.minimum(number_of_returns, 2) << 4
        points = points.with_anchor((return_number <= 1) | (return_number >= number_of_returns))
    return points


def _random_mask(points: Points, share_range: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """An (N,) mask of a random share of the points."""
    return rng.random(len(points.xyz)) < rng.uniform(*share_range)


def close_crowns(points: Points, rng: np.random.Generator) -> Points:
    """Lift vegetation to a smooth, opaque surface, as of dense hedges and crowns, which are easily taken for roofs."""
    is_vegetation = points.allowed == CLASS_BIT["vegetation"]
    cell_top, smooth_top = _canopy_heights(points.xyz, is_vegetation, rng.uniform(*_CROWN_CELL))
    surface = smooth_top - rng.exponential(rng.uniform(*_CROWN_ROUGHNESS), len(smooth_top))
    depth = cell_top - points.xyz[:, 2]

    is_lifted = is_vegetation & (depth < rng.uniform(*_CROWN_LIFTED_DEPTH))
    points.xyz[is_lifted, 2] = surface[is_lifted[is_vegetation]]
    is_hidden = ~is_lifted & (depth > _CROWN_HIDDEN_DEPTH) & _random_mask(points, _CROWN_HIDDEN_SHARE, rng)
    points.returns[_random_mask(points, _CROWN_SINGLE_SHARE, rng)] = SINGLE_RETURN
    return points.with_anchor(~is_hidden)


def _canopy_heights(xyz: np.ndarray, is_vegetation: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the top of the vegetation in its cell or -inf; and for each vegetation point, a smoothed top."""
    position = (xyz[:, :2] - xyz[:, :2].min(axis=0)) / cell + 1  # in cells, with a margin of one
    cells = position.astype(np.intp)
    tops = np.full(cells.max(axis=0) + 2, -np.inf, np.float32)
    np.maximum.at(tops, tuple(cells[is_vegetation].T), xyz[is_vegetation, 2])
    cell_top = tops[tuple(cells.T)]

    # Interpolate bilinearly between those of the four nearest cells that are about as high.
    first_cell, fraction = np.divmod(position[is_vegetation] - 0.5, 1)
    height_sum = np.zeros(len(first_cell))
    weight_sum = np.zeros(len(first_cell))
    for step in np.ndindex(2, 2):
        height = tops[tuple((first_cell.astype(np.intp) + step).T)]
        is_same_crown = np.abs(height - cell_top[is_vegetation]) < _CROWN_STEP * cell
        weight = np.where(step, fraction, 1 - fraction).prod(axis=1) * is_same_crown
        height_sum += weight * np.where(weight > 0, height, 0)
        weight_sum += weight
    return cell_top, height_sum / weight_sum


def plant_hedges(points: Points, rng: np.random.Generator) -> None:
    """Lift bands of open ground into opaque, clipped hedges, which keep the real tile's scan pattern."""
    ground = np.flatnonzero(points.allowed == CLASS_BIT["ground"])
    centres = points.xyz[rng.choice(ground, min(HEDGES, len(ground))), :2]
    for x, y in centres:
        _plant_hedge(points, ground, x, y, rng)


def _plant_hedge(points: Points, ground: np.ndarray, x: float, y: float, rng: np.random.Generator) -> None:
    """Make one hedge around (x, y), out of the points at the indices `ground` that no other hedge has taken."""
    heading = rng.uniform(0, np.pi)
    half_width = rng.uniform(*_HEDGE_HALF_WIDTH)
    height = rng.uniform(*_HEDGE_HEIGHT)

    offsets = points.xyz[ground, 0] - x + 1j * (points.xyz[ground, 1] - y)  # as complex numbers, to rotate them
    rotated = offsets * np.exp(1j * heading)
    along, across = rotated.real, rotated.imag
    wave_along = np.sin(along / rng.uniform(*_HEDGE_WAVE_ALONG) + x)  # x and y serve as random phases
    wave_across = np.cos(across / rng.uniform(*_HEDGE_WAVE_ACROSS) + y)
    waves = wave_along * wave_across
    from_side = half_width + _HEDGE_SIDE_WAVE * waves - np.abs(across)
    from_end = rng.uniform(*_HEDGE_HALF_LENGTH) - np.abs(along)
    from_edge = np.minimum(from_side, from_end)
    is_inside = (from_edge > 0) & (points.allowed[ground] == CLASS_BIT["ground"])
    hedge = ground[is_inside]

    drop_at_edge = rng.uniform(*_HEDGE_SHOULDER_DROP) * height
    shoulder = drop_at_edge * np.exp(-from_edge[is_inside] / rng.uniform(*_HEDGE_SHOULDER_WIDTH))
    bumps = rng.uniform(*_HEDGE_TOP_WAVE) * waves[is_inside]
    foliage = bumps - rng.exponential(rng.uniform(*_HEDGE_ROUGHNESS), len(hedge))
    points.xyz[hedge, 2] += height - shoulder + foliage
    points.allowed[hedge] = CLASS_BIT["vegetation"]


def random_rotation(rng: np.random.Generator) -> np.ndarray:
    """A (3, 3) matrix that rotates about z, may mirror, and stretches each axis a little."""
    angle = rng.uniform(0, 2 * np.pi)
    mirror = rng.choice([-1, 1])
    stretch = np.exp(rng.uniform(*_LOG_SCALE) + rng.uniform(*_LOG_STRETCH, 3))
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin * mirror, cos * mirror, 0], [0, 0, 1]]) * stretch


def random_hills(terrains: list[np.ndarray], rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """A function from (N, 2) positions to heights to add: a tilt, and one of the terrains, mirrored at its edges."""
    terrain = terrains[rng.integers(len(terrains))] if terrains else np.zeros((1, 1))
    shape = np.array(terrain.shape)
    origin = rng.random(2) * shape  # in cells
    exaggeration = rng.uniform(*_HILL_EXAGGERATION)
    slope = rng.normal(0, _TILT * rng.uniform(0, _TILT) ** 2, 2)

    def height_at(xy: np.ndarray) -> np.ndarray:
        cells = xy / TERRAIN_CELL + origin
        mirrored = np.abs(cells % (2 * shape) - shape)
        relief = sample_raster(terrain, *mirrored.T) - terrain.mean()
        return exaggeration * relief + xy @ slope

    return height_at
