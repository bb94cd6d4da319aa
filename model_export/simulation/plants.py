"""Trees, shrubs, hedges and crops."""

from dataclasses import dataclass

import numpy as np

from model_export.simulation.scene import YARD, Plot, Scene
from model_export.simulation.shapes import Clumps, Rods, Solid
from tilelabel import asprs

BRANCHES = 9  # clumps around each crown


@dataclass
class Flora:
    """What the plants of one stand have in common."""

    height: float
    conifers: float  # their share
    closure: float  # 0 for bare twigs, 1 for leaves that no pulse gets through

    @classmethod
    def random(cls, scene: Scene, closure: float) -> "Flora":
        conifers = float(np.clip(scene.between(-0.7, 1.2), 0, 1))
        return cls(scene.scale(6, 32), conifers, float(np.clip(closure + scene.between(-0.2, 0.2), 0, 1)))


def _foliage(scene: Scene, closure: float, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The extinction, opacity and tufts of each plant, as columns like `radius`."""
    own = np.clip(closure + scene.rng.normal(0, 0.17, radius.shape), 0, 1.1)
    return 0.09 * 45**own, 0.2 + 0.9 * own**2, np.sqrt(radius) * (1.2 - own) * scene.rng.random(radius.shape)


def add_trees(scene: Scene, x: np.ndarray, y: np.ndarray, flora: Flora) -> None:
    heights = np.minimum(flora.height * np.exp(scene.rng.normal(0, scene.between(0.08, 0.4), len(x))), 55)
    ground, is_conifer = scene.sample(scene.ground, x, y), scene.rng.random(len(x)) < flora.conifers
    trees = np.array([x, y, ground, heights])[..., None]
    _add_broadleaves(scene, trees[:, ~is_conifer], flora.closure, scene.between(0.22, 0.42), 0.7)
    _add_conifers(scene, trees[:, is_conifer], max(flora.closure, 0.4))
    scene.rods.append(Rods(x, y, ground, x, y, ground + 0.7 * heights, 0.012 * heights, asprs.HIGH_VEGETATION))


def add_shrubs(scene: Scene, x: np.ndarray, y: np.ndarray, height: float, closure: float) -> None:
    heights = height * np.exp(scene.rng.normal(0, 0.4, len(x)))
    shrubs = np.array([x, y, scene.sample(scene.ground, x, y), heights])[..., None]
    _add_broadleaves(scene, shrubs, min(closure + 0.25, 1), scene.between(0.5, 1), 1.2, branches=3)


def _add_broadleaves(
    scene: Scene, plants: np.ndarray, closure: float, spread: float, depth: float, branches: int = BRANCHES
) -> None:
    """`spread` is a crown's radius and `depth` its length, as shares of the plant's height."""
    x, y, ground, height = plants
    rng, shape = scene.rng, (len(x), branches)
    radius = np.minimum(height * spread * rng.uniform(0.7, 1.3, x.shape), rng.uniform(6, 11, x.shape))
    half_height = height * depth * rng.uniform(0.3, 0.55, x.shape)
    middle, foliage = ground + height - half_height, _foliage(scene, closure, radius)
    core = rng.uniform(0.65, 0.95, x.shape)
    scene.clumps.append(Clumps(x, y, middle, radius * core, half_height * core, *foliage))
    bearing, up = rng.uniform(0, 2 * np.pi, shape), rng.uniform(-0.4, 1, shape)
    out, size = 0.72 * radius * np.sqrt(1 - up**2), radius * rng.uniform(0.2, 0.48, shape)
    at = x + out * np.cos(bearing), y + out * np.sin(bearing), middle + 0.75 * half_height * up
    scene.clumps.append(Clumps(*at, size, size * rng.uniform(0.5, 1.1, shape), *foliage))


def _add_conifers(scene: Scene, plants: np.ndarray, closure: float) -> None:
    x, y, ground, height = plants
    rng, shape = scene.rng, (len(x), BRANCHES)
    down = (np.arange(BRANCHES) + 0.5) / BRANCHES
    length, widest = height * rng.uniform(0.4, 0.95, x.shape), (0.8 + 0.12 * height) * rng.uniform(0.6, 1.3, x.shape)
    radius = widest * down ** rng.uniform(0.5, 1, x.shape) * rng.uniform(0.8, 1.2, shape)
    at = x + 0.2 * radius * rng.normal(size=shape), y + 0.2 * radius * rng.normal(size=shape)
    tiers = ground + height - length * down
    scene.clumps.append(Clumps(*at, tiers, radius, 0.9 * length / BRANCHES, *_foliage(scene, closure, widest / 2)))


def add_hedge(scene: Scene, line: Plot, closure: float) -> None:
    """Clipped as square as a wall, or grown out."""
    height = scene.scale(0.8, 4.5)
    if scene.chance(0.4):
        x, y = line.at(np.arange(-line.half_length, line.half_length, 0.7 * height), 0)
        add_shrubs(scene, x, y, height, closure)
        return
    half_width, extinction, opacity = (
        scene.between(0.3, 0.5 + 0.3 * height),
        scene.scale(2, 10),
        scene.between(0.6, 1.4),
    )
    for plot in line.part(0, 0, line.half_length, half_width).divided(3):
        if scene.is_open(plot):
            ground, top = scene.height(plot.x, plot.y), height * scene.between(0.85, 1) - 0.25
            body = Solid(*plot.grown(scene.between(0, 0.15)), ground, ground + top, asprs.HIGH_VEGETATION, 1, rise=0.25)
            slope = scene.slope_along(plot)
            scene.solids.append(body._replace(tilt_along=slope, extinction=extinction, opacity=opacity, roughness=0.05))


def sow(scene: Scene, plot: Plot, height: float, patchiness: np.ndarray | None, cover: float | None = None) -> None:
    """An even crop, or wild growth that follows a noise raster. `cover` is the share of pulses that it stops."""
    cells = scene.cells_of(plot)
    cells = cells[(scene.use.take(cells) <= YARD) & (scene.ground.take(cells) > scene.water_level)]
    growth = 1 if patchiness is None else np.clip(patchiness.take(cells) + scene.between(-1, 0.7), 0, 1.6)
    scene.sward.put(cells, height * growth)
    scene.sward_cover.put(cells, cover or scene.between(0.25, 0.95))
