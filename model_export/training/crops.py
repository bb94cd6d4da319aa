"""Random crops of the corpus, varied so that the network meets other sensors and other terrain."""

import numpy as np

from model_export.presets import Recipe
from model_export.training.corpus import CLASS_BIT, Corpus, Points

SPARSEST = 0.15  # points per m²
WIDEST = 160  # voxels across a crop
SINGLE_RETURN = 0x11


def random_crop(corpus: Corpus, recipe: Recipe, rng: np.random.Generator) -> Points:
    points = _cut(corpus, recipe, rng)
    points = _vary_returns(points, rng)
    _turn(points.xyz, rng)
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
    if draw < 0.25:
        points.returns[:] = SINGLE_RETURN
    elif draw < 0.4:  # crowns close up, and look like roofs
        points = points[np.union1d(np.flatnonzero(number <= 1), [len(number) - 1])]
        points.returns[rng.random(len(points.returns)) < rng.uniform(0.5, 1.5)] = SINGLE_RETURN
    elif draw < 0.5:
        points.returns = np.minimum(number, 2) | np.minimum(total, 2) << 4
        points = points[np.union1d(np.flatnonzero((number <= 1) | (number >= total)), [len(number) - 1])]
    return points


def _turn(xyz: np.ndarray, rng: np.random.Generator) -> None:
    angle, mirror = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
    cos, sin = np.cos(angle), np.sin(angle)
    stretch = np.exp(rng.uniform(-0.2, 0.25) + rng.uniform(-0.1, 0.1, 3))
    rotation = np.array([[cos, sin * mirror, 0], [-sin, cos * mirror, 0], [0, 0, 1]])
    xyz[:] = xyz @ (stretch[:, None] * rotation).astype(np.float32)


def _bend(xyz: np.ndarray, rng: np.random.Generator) -> None:
    """Lay the crop over hills, since the corpus's towns are all flat."""
    if rng.random() < 0.5:
        return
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
