"""Simulated tiles for training. New ones replace old ones as the run goes on, so that none is learned by heart."""

from functools import lru_cache

import numpy as np

from model_export.presets import Recipe
from model_export.simulation import ORIGIN, simulate
from model_export.training.tiles import (
    CLASS_BIT,
    CLASSES,
    TOWER_BOOST,
    Anchors,
    Points,
    Tile,
    group_by_class,
    pick_anchor,
)
from tilelabel import asprs

STEPS_PER_SCENE = 25
SCENES_IN_USE = 40
PULSES = 300_000
DENSITY_QUANTILES = (0.15, 0.5, 1.2, 3.5, 10, 50)  # pulses per m²
DOUBTFUL_HEIGHTS = ((1, 4), (0.5, 0.3))  # by density; below these, one survey's low plant is another's ground
FIRST_SEED = 1 << 40  # above any that a person would give `tilelabel simulate`, so those scans stay unseen


def pick_simulated(recipe: Recipe, step: int, rng: np.random.Generator) -> tuple[Tile, int]:
    index = step // STEPS_PER_SCENE + int(rng.integers(SCENES_IN_USE))
    groups = _scene(recipe.seed, index, tuple(recipe.landscapes.items()))
    sizes, sets = np.array([(len(group.points), group.allowed) for group in groups]).T
    boosts = np.where(sets == CLASS_BIT["tower"], TOWER_BOOST, np.bitwise_count(sets) == 1)
    return pick_anchor(groups, boosts * sizes**0.4, rng)


@lru_cache(maxsize=2 * SCENES_IN_USE)
def _scene(seed: int, index: int, landscapes: tuple[tuple[str, float], ...]) -> list[Anchors]:
    rng = np.random.default_rng([seed, index, FIRST_SEED])
    names, weights = zip(*landscapes, strict=True)
    landscape = str(rng.choice(names, p=np.divide(weights, sum(weights))))
    density = np.exp(np.interp(rng.random(), np.linspace(0, 1, len(DENSITY_QUANTILES)), np.log(DENSITY_QUANTILES)))
    size = min(np.sqrt(PULSES / density), 600)
    scan = simulate(size, density, FIRST_SEED + int(rng.integers(FIRST_SEED)), landscape)

    bits = np.zeros(256, np.uint16)
    bits[[entry.code for entry in CLASSES]] = list(CLASS_BIT.values())
    bits[[asprs.LOW_VEGETATION, asprs.MEDIUM_VEGETATION]] = CLASS_BIT["vegetation"]
    bits[asprs.HIGH_NOISE] = CLASS_BIT["noise"]
    allowed, doubtful = bits[scan.classes], np.interp(density, *DOUBTFUL_HEIGHTS)
    allowed[(np.abs(scan.heights) < doubtful) & (scan.classes != asprs.WATER)] |= CLASS_BIT["ground"]
    returns = scan.return_number | scan.number_of_returns << 4
    return group_by_class(Tile("simulated", Points((scan.xyz - ORIGIN).astype(np.float32), returns, allowed)))
