"""Random crops of the corpus, varied so that the network meets other sensors and other terrain."""

import numpy as np

from model_export.presets import Recipe
from model_export.training.corpus import CLASS_BIT, Corpus, Points

SPARSEST = 0.15  # points per m²
WIDEST = 160  # voxels across a crop
SINGLE_RETURN = 0x11


def random_crop(corpus: Corpus, recipe: Recipe, rng: np.random.Generator) -> Points:
    points = _cut(corpus, recipe, rng)
    points = _close_crowns(points, rng) if rng.random() < 0.15 else _vary_returns(points, rng)
    _turn(points.xyz, rng)
    if rng.random() < 0.5 and not (points.allowed == CLASS_BIT["water"]).any():  # water lies level
        _bend(points.xyz, rng)
    if rng.random() < 0.3:  # a less precise sensor
        points.xyz[:, 2] += rng.uniform(0, 0.05) * rng.standard_normal(len(points.xyz), np.float32)
    if rng.random() < 0.15:
        points = _add_noise(points, rng)
    points.xyz += rng.uniform(-10, 10, 3).astype(np.float32)  # shifts the voxel grids
    return points


def _cut(corpus: Corpus, recipe: Recipe, rng: np.random.Generator) -> Points:
    """A thinned square around a labelled point. Sparser crops are wider, so that all cost about the same."""
    tile, anchor = corpus.pick(rng)
    voxel = recipe.preprocessing.voxel_width
    density = tile.density
    if density > SPARSEST and rng.random() < 0.6:
        density *= (SPARSEST / density) ** (rng.random() ** 1.5)
    occupancy = -np.expm1(-density * voxel**2)
    reach = voxel * min(np.sqrt(recipe.crop_columns * 2 ** rng.uniform(-1, 1) / occupancy), WIDEST) / 2
    centre = tile.points.xyz[anchor, :2] + rng.uniform(-0.6, 0.6, 2) * reach
    centre = np.clip(centre, np.minimum(reach, tile.extent / 2), np.maximum(tile.extent - reach, tile.extent / 2))
    chosen = tile.around(centre[0], centre[1], reach)
    if density < tile.density:
        chosen = chosen[rng.random(len(chosen), np.float32) < density / tile.density]
    points = tile.points[np.append(chosen[chosen != anchor], anchor)]
    points.xyz -= tile.points.xyz[anchor]
    return points


def _vary_returns(points: Points, rng: np.random.Generator) -> Points:
    """Imitate files without return numbers, and sensors that record one return or two."""
    draw = rng.random()
    number, total = points.returns & 15, points.returns >> 4
    if draw < 0.2:
        points.returns[:] = SINGLE_RETURN
    elif draw < 0.35:
        points = points[np.union1d(np.flatnonzero(number <= 1), [len(number) - 1])]
        points.returns[rng.random(len(points.returns)) < rng.uniform(0.5, 1.5)] = SINGLE_RETURN
    elif draw < 0.45:
        points.returns = np.minimum(number, 2) | np.minimum(total, 2) << 4
        points = points[np.union1d(np.flatnonzero((number <= 1) | (number >= total)), [len(number) - 1])]
    return points


def _close_crowns(points: Points, rng: np.random.Generator) -> Points:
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
    hidden[-1] = False
    points.returns[rng.random(len(plant)) < rng.uniform(0.7, 1.3)] = SINGLE_RETURN
    return points[np.flatnonzero(~hidden)]


def _turn(xyz: np.ndarray, rng: np.random.Generator) -> None:
    angle, mirror = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
    cos, sin = np.cos(angle), np.sin(angle)
    stretch = np.exp(rng.uniform(-0.2, 0.25) + rng.uniform(-0.1, 0.1, 3))
    rotation = np.array([[cos, sin * mirror, 0], [-sin, cos * mirror, 0], [0, 0, 1]])
    xyz[:] = xyz @ (stretch[:, None] * rotation).astype(np.float32)


def _bend(xyz: np.ndarray, rng: np.random.Generator) -> None:
    """Lay the crop over hills, since the corpus's towns are all flat."""
    steepness = rng.uniform(0, 0.7) ** 2
    xyz[:, 2] += xyz[:, :2] @ rng.normal(0, steepness * 0.7, 2).astype(np.float32)
    for wavelength in np.exp(rng.uniform(np.log(30), np.log(200), 3)):
        heading, frequency = rng.uniform(0, 2 * np.pi), 2 * np.pi / wavelength
        wave = (frequency * np.array([np.cos(heading), np.sin(heading)])).astype(np.float32)
        xyz[:, 2] += float(steepness * rng.random() / frequency) * np.sin(xyz[:, :2] @ wave + rng.uniform(0, 7))


def _add_noise(points: Points, rng: np.random.Generator) -> Points:
    """Stray returns below the ground, and far above everything."""
    ground = np.flatnonzero(points.allowed == CLASS_BIT["ground"])
    if len(ground) < 200:
        return points
    noise = points[rng.choice(ground, rng.integers(1, min(len(ground) // 100, 30)))]
    count = len(noise.xyz)
    above = points.xyz[:, 2].max() + rng.uniform(25, 200, count)
    below = noise.xyz[:, 2] - np.exp(rng.uniform(np.log(1.5), np.log(60), count))
    noise.xyz[:, 2] = np.where(rng.random(count) < 0.25, above, below)
    return Points(
        np.concatenate([points.xyz, noise.xyz]),
        np.concatenate([points.returns, noise.returns]),
        np.concatenate([points.allowed, np.full(count, CLASS_BIT["noise"], np.uint16)]),
    )
