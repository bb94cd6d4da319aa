"""Simulated tiles for training. New ones replace old ones as the run goes on, so that none is learned by heart."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from model_export.data.airborne_classes import CLASS_BIT, CLASSES
from model_export.data.anchors import TOWER_BOOST, Anchors, group_by_class, pick_anchor
from model_export.data.points import Points
from model_export.data.tiles import Tile
from model_export.recipe import Recipe, Variety
from model_export.simulation.landscape import LANDSCAPES
from model_export.simulation.simulator import ORIGIN, simulate
from tilelabel import asprs

CROPS_PER_SCENE = 70
SCENES_IN_USE = 40  # in each stream
PULSES = 250_000  # in a scene
MOST_PULSES = 500_000  # in one that must be large
LARGEST_SCENE = 600  # metres, unless its landscape needs more
DENSITY_QUANTILES = (0.15, 0.5, 1.2, 3.5, 10, 50)  # pulses per m²
DOUBTFUL_HEIGHTS = ((1, 4, 10), (0.5, 0.3, 0.2))  # by density; below these, one survey's low plant is another's ground
FIRST_SEED = 1 << 40  # above any that a person would give `tilelabel simulate`, so those scans stay unseen


def pick_simulated(recipe: Recipe, variety: Variety, step: int, rng: np.random.Generator) -> tuple[Tile, int]:
    turn, stream = divmod(step, variety.streams)
    index = int(turn * recipe.crops_per_step * variety.simulated / CROPS_PER_SCENE + rng.integers(SCENES_IN_USE))
    groups = _scenes(stream)(recipe.seed, index * variety.streams + stream, tuple(variety.landscapes.items()))
    sizes, sets = np.array([(len(group.points), group.allowed) for group in groups]).T
    boosts = np.where(sets == CLASS_BIT["tower"], TOWER_BOOST, np.bitwise_count(sets) == 1)
    return pick_anchor(groups, boosts * sizes**0.4, rng)


@cache
def _scenes(stream: int) -> Callable[[int, int, tuple[tuple[str, float], ...]], list[Anchors]]:
    """A cache for each stream, so that a process holds only the scenes of the streams that it serves."""
    return lru_cache(SCENES_IN_USE + 4)(_scene)


def _scene(seed: int, index: int, landscapes: tuple[tuple[str, float], ...]) -> list[Anchors]:
    rng = np.random.default_rng([seed, index, FIRST_SEED])
    names, weights = zip(*landscapes, strict=True)
    landscape = str(rng.choice(names, p=np.divide(weights, sum(weights))))
    density = np.exp(np.interp(rng.random(), np.linspace(0, 1, len(DENSITY_QUANTILES)), np.log(DENSITY_QUANTILES)))
    kind = LANDSCAPES[landscape]
    if density < kind.least_density:
        density = kind.least_density * 2 ** rng.uniform(0, 3)
    size = max(min(np.sqrt(PULSES / density), LARGEST_SCENE), kind.least_size)
    density = min(density, MOST_PULSES / size**2)
    scan = simulate(size, density, FIRST_SEED + int(rng.integers(FIRST_SEED)), landscape)

    bits = np.zeros(256, np.uint16)
    bits[[entry.code for entry in CLASSES]] = list(CLASS_BIT.values())
    bits[[asprs.LOW_VEGETATION, asprs.MEDIUM_VEGETATION]] = CLASS_BIT["vegetation"]
    bits[asprs.HIGH_NOISE] = CLASS_BIT["noise"]
    allowed, doubtful = bits[scan.classes], np.interp(density, *DOUBTFUL_HEIGHTS)
    allowed[(np.abs(scan.heights) < doubtful) & (scan.classes != asprs.WATER)] |= CLASS_BIT["ground"]
    returns = scan.return_number | scan.number_of_returns << 4
    points = Points((scan.xyz - ORIGIN).astype(np.float32), returns, allowed, np.empty((len(returns), 0), np.uint8))
    return group_by_class(Tile("simulated", points))
