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
from model_export.simulation.simulator import ORIGIN, Scan, simulate
from tilelabel import asprs
from tilelabel.errors import BadOptionError

CROPS_PER_SCENE = 70
SCENES_IN_USE = 40  # in each stream
PULSES = 250_000  # in a scene
MOST_PULSES = 500_000  # in one that must be large
LARGEST_SCENE = 600  # metres, unless its landscape needs more
DENSITY_QUANTILES = (0.15, 0.5, 1.2, 3.5, 10, 50)  # pulses per m²
DOUBTFUL_HEIGHTS = {1: 0.5, 4: 0.3, 10: 0.2}  # metres, by pulses per m²
SIZE_EXPONENT = 0.4  # of a class's points, for its chance to be cropped around: under 1 favours rare classes
FIRST_SEED = 1 << 40  # above any that a person would give `tilelabel simulate`, so those scans stay unseen

LandscapeWeights = tuple[tuple[str, float], ...]


def pick_simulated(recipe: Recipe, variety: Variety, step: int, rng: np.random.Generator) -> tuple[Tile, int]:
    """One of the scenes in use at this step, and a point of it to crop around."""
    step_in_stream, stream = divmod(step, variety.streams)
    oldest = step_in_stream * recipe.crops_per_step * variety.simulated / CROPS_PER_SCENE
    index = int(oldest + rng.integers(SCENES_IN_USE)) * variety.streams + stream
    groups = _scene_cache(stream)(recipe.seed, index, tuple(variety.landscapes.items()))
    sizes = np.array([len(group.points) for group in groups])
    class_sets = np.array([group.allowed for group in groups])
    is_one_class = np.bitwise_count(class_sets) == 1
    boosts = np.where(class_sets == CLASS_BIT["tower"], TOWER_BOOST, is_one_class)
    return pick_anchor(groups, boosts * sizes**SIZE_EXPONENT, rng)


@cache
def _scene_cache(stream: int) -> Callable[[int, int, LandscapeWeights], list[Anchors]]:
    """A cache for each stream, so that a process holds only the scenes of the streams that it serves."""
    return lru_cache(SCENES_IN_USE + 4)(_scene)


def _scene(seed: int, index: int, landscapes: LandscapeWeights) -> list[Anchors]:
    """A scan of a random landscape at a random density, with its points grouped by class."""
    rng = np.random.default_rng([seed, index, FIRST_SEED])
    names, weights = zip(*landscapes, strict=True)
    name = str(rng.choice(names, p=np.divide(weights, sum(weights))))
    quantiles = np.linspace(0, 1, len(DENSITY_QUANTILES))
    density = np.exp(np.interp(rng.random(), quantiles, np.log(DENSITY_QUANTILES)))
    if name not in LANDSCAPES:
        raise BadOptionError(f"unknown landscape {name!r}: use {', '.join(LANDSCAPES)}")
    landscape = LANDSCAPES[name]
    if density < landscape.least_density:
        density = landscape.least_density * 2 ** rng.uniform(0, 3)
    size = max(min(np.sqrt(PULSES / density), LARGEST_SCENE), landscape.least_size)
    density = min(density, MOST_PULSES / size**2)
    scan = simulate(size, density, FIRST_SEED + int(rng.integers(FIRST_SEED)), name)

    xyz = (scan.xyz - ORIGIN).astype(np.float32)
    returns = scan.return_number | scan.number_of_returns << 4
    no_channels = np.empty((len(xyz), 0), np.uint8)
    return group_by_class(Tile("simulated", Points(xyz, returns, _allowed_classes(scan, density), no_channels)))


def _allowed_classes(scan: Scan, density: float) -> np.ndarray:
    """Each point's true class as a bit. Points close to the ground may also be ground, as surveys disagree on them."""
    bits = np.zeros(256, np.uint16)
    bits[[entry.code for entry in CLASSES]] = list(CLASS_BIT.values())
    bits[[asprs.LOW_VEGETATION, asprs.MEDIUM_VEGETATION]] = CLASS_BIT["vegetation"]
    bits[asprs.HIGH_NOISE] = CLASS_BIT["noise"]
    allowed = bits[scan.classes]
    doubtful_height = np.interp(density, list(DOUBTFUL_HEIGHTS), list(DOUBTFUL_HEIGHTS.values()))
    allowed[(np.abs(scan.heights) < doubtful_height) & (scan.classes != asprs.WATER)] |= CLASS_BIT["ground"]
    return allowed
