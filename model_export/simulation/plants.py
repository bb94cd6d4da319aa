"""Trees, shrubs, hedges and crops.

`closure` says how dense foliage is: 0 for bare twigs, and 1 for leaves that no pulse gets through.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from model_export.simulation.plot import Plot
from model_export.simulation.scene import YARD, Scene
from model_export.simulation.shapes import Clumps, Rods, Solid
from tilelabel import asprs

TALLEST_TREE = 55  # metres
TREE_BRANCHES = 9  # clumps around the core of a crown
SHRUB_BRANCHES = 3
CONIFER_TIERS = 9  # clumps above one another
HEDGE_CHAMFER = 0.25  # metres by which the top edges of a clipped hedge are cut back


@dataclass
class Stand:
    """What the trees of one stand have in common."""

    height: float  # the median
    conifer_share: float
    closure: float

    @classmethod
    def random(cls, scene: Scene, closure: float) -> "Stand":
        """A stand with about this closure. Many have only one kind of tree."""
        conifer_share = float(np.clip(scene.uniform(-0.7, 1.2), 0, 1))
        height = scene.log_uniform(6, 32)
        own_closure = float(np.clip(closure + scene.uniform(-0.2, 0.2), 0, 1))
        return cls(height, conifer_share, own_closure)


class Foliage(NamedTuple):
    """(N, 1) values, one for each plant, of the fields of `Clumps` that have these names."""

    extinction: np.ndarray
    opacity: np.ndarray
    tufts: np.ndarray

    @classmethod
    def random(cls, scene: Scene, closure: float, radius: np.ndarray) -> "Foliage":
        """For crowns of these (N, 1) radii. Closed crowns are dense, opaque and smooth."""
        own_closure = np.clip(closure + scene.rng.normal(0, 0.17, radius.shape), 0, 1.1)
        return cls(
            extinction=0.09 * 45**own_closure,
            opacity=0.2 + 0.9 * own_closure**2,
            tufts=np.sqrt(radius) * (1.2 - own_closure) * scene.rng.random(radius.shape),
        )

    def clumps(
        self, x: np.ndarray, y: np.ndarray, z: np.ndarray, radius: np.ndarray, half_height: np.ndarray
    ) -> Clumps:
        """Clumps of this foliage, from arrays with a row for each plant."""
        return Clumps(x, y, z, radius, half_height, self.extinction, self.opacity, self.tufts)


def add_trees(scene: Scene, spots: np.ndarray, stand: Stand) -> None:
    """A tree at each of the (N, 2) spots."""
    x, y = spots.T
    ground = scene.sample(scene.ground, x, y)
    height_spread = scene.uniform(0.08, 0.4)  # the standard deviation of the heights' logarithms
    heights = np.minimum(stand.height * np.exp(scene.rng.normal(0, height_spread, len(spots))), TALLEST_TREE)
    is_conifer = scene.rng.random(len(spots)) < stand.conifer_share
    trees = np.array([x, y, ground, heights])[..., None]
    _add_round_crowns(
        scene,
        trees[:, ~is_conifer],
        stand.closure,
        relative_radius=scene.uniform(0.22, 0.42),
        relative_length=0.7,
        branches=TREE_BRANCHES,
    )
    _add_conical_crowns(scene, trees[:, is_conifer], closure=max(stand.closure, 0.4))  # conifers are never bare
    trunk_tops = ground + 0.7 * heights
    trunks = Rods(x, y, ground, to_x=x, to_y=y, to_z=trunk_tops, radius=0.012 * heights, code=asprs.HIGH_VEGETATION)
    scene.rods.append(trunks)


def add_shrubs(scene: Scene, spots: np.ndarray, height: float, closure: float) -> None:
    """A shrub of about this height at each of the (N, 2) spots."""
    x, y = spots.T
    ground = scene.sample(scene.ground, x, y)
    heights = height * np.exp(scene.rng.normal(0, 0.4, len(spots)))
    shrubs = np.array([x, y, ground, heights])[..., None]
    _add_round_crowns(
        scene,
        shrubs,
        closure=min(closure + 0.25, 1),
        relative_radius=scene.uniform(0.5, 1),
        relative_length=1.2,
        branches=SHRUB_BRANCHES,
    )


def _add_round_crowns(
    scene: Scene, plants: np.ndarray, closure: float, relative_radius: float, relative_length: float, branches: int
) -> None:
    """A core and smaller clumps around it, for (4, N, 1) x, y, ground elevation and height.

    The crown's radius and length are relative to the plant's height.
    """
    x, y, ground, height = plants
    rng = scene.rng
    per_plant = (len(x), 1)
    per_branch = (len(x), branches)

    radius = height * relative_radius * rng.uniform(0.7, 1.3, per_plant)
    largest_radius = rng.uniform(6, 11, per_plant)
    radius = np.minimum(radius, largest_radius)
    half_height = height * relative_length * rng.uniform(0.3, 0.55, per_plant)
    z = ground + height - half_height
    foliage = Foliage.random(scene, closure, radius)
    core_share = rng.uniform(0.65, 0.95, per_plant)
    scene.clumps.append(foliage.clumps(x, y, z, radius * core_share, half_height * core_share))

    azimuth = rng.uniform(0, 2 * np.pi, per_branch)
    upward = rng.uniform(-0.4, 1, per_branch)  # the sine of the angle above the horizontal
    distance = 0.72 * radius * np.sqrt(1 - upward**2)
    branch_x = x + distance * np.cos(azimuth)
    branch_y = y + distance * np.sin(azimuth)
    branch_z = z + 0.75 * half_height * upward
    branch_radius = radius * rng.uniform(0.2, 0.48, per_branch)
    branch_half_height = branch_radius * rng.uniform(0.5, 1.1, per_branch)
    scene.clumps.append(foliage.clumps(branch_x, branch_y, branch_z, branch_radius, branch_half_height))


def _add_conical_crowns(scene: Scene, plants: np.ndarray, closure: float) -> None:
    """Tiers of clumps that widen downwards, for (4, N, 1) x, y, ground elevation and height."""
    x, y, ground, height = plants
    rng = scene.rng
    per_plant = (len(x), 1)
    per_tier = (len(x), CONIFER_TIERS)

    crown_length = height * rng.uniform(0.4, 0.95, per_plant)
    base_radius = (0.8 + 0.12 * height) * rng.uniform(0.6, 1.3, per_plant)
    taper = rng.uniform(0.5, 1, per_plant)  # 1 for a cone, 0.5 for a paraboloid
    from_top = (np.arange(CONIFER_TIERS) + 0.5) / CONIFER_TIERS  # as a share of the crown's length
    radius = base_radius * from_top**taper * rng.uniform(0.8, 1.2, per_tier)
    tier_x = x + 0.2 * radius * rng.normal(size=per_tier)
    tier_y = y + 0.2 * radius * rng.normal(size=per_tier)
    tier_z = ground + height - crown_length * from_top
    half_height = 0.9 * crown_length / CONIFER_TIERS
    foliage = Foliage.random(scene, closure, base_radius / 2)
    scene.clumps.append(foliage.clumps(tier_x, tier_y, tier_z, radius, half_height))


def add_orchard(scene: Scene, plot: Plot, closure: float) -> None:
    """Rows of fruit trees or vines."""
    height = scene.log_uniform(1.5, 6)
    row_spacing = height * scene.uniform(1.3, 2)
    for row in plot.divided(width=row_spacing):
        spots = scene.open_spots(row.part(half_width=0.1), count=2 * row.half_length / height)
        add_shrubs(scene, spots, height, closure)


def add_hedge(scene: Scene, line: Plot, closure: float) -> None:
    """A row of shrubs, or a hedge that is clipped as square as a wall."""
    height = scene.log_uniform(0.8, 4.5)
    if scene.chance(0.4):
        along = np.arange(-line.half_length, line.half_length, 0.7 * height)
        add_shrubs(scene, np.column_stack(line.at(along, 0)), height, closure)
    else:
        _add_clipped_hedge(scene, line, height)


def _add_clipped_hedge(scene: Scene, line: Plot, height: float) -> None:
    half_width = scene.uniform(0.3, 0.5 + 0.3 * height)
    extinction = scene.log_uniform(2, 10)
    opacity = scene.uniform(0.6, 1.4)
    for segment in line.part(half_width=half_width).divided(length=3):
        if not scene.is_open(segment):
            continue
        ground = scene.centre_elevation(segment)
        side_height = height * scene.uniform(0.85, 1) - HEDGE_CHAMFER
        outline = segment.grown(scene.uniform(0, 0.15))
        hedge = Solid(
            *outline,
            bottom=ground,
            eaves=ground + side_height,
            code=asprs.HIGH_VEGETATION,
            side_pitch=1,
            rise=HEDGE_CHAMFER,
            tilt_along=scene.slope_along(segment),
            extinction=extinction,
            opacity=opacity,
            roughness=0.05,
        )
        scene.solids.append(hedge)


def add_herbs(
    scene: Scene, plot: Plot, height: float, patches: np.ndarray | None = None, cover: float | None = None
) -> None:
    """An even crop, or wild growth whose height follows the noise raster `patches`.

    `cover` is the share of pulses that meet it, and is random unless given.
    """
    cells = scene.cells_of(plot)
    is_open = (scene.use.take(cells) <= YARD) & (scene.ground.take(cells) > scene.water_level)
    cells = cells[is_open]
    if patches is None:
        scene.herb_height.put(cells, height)
    else:
        growth = np.clip(patches.take(cells) + scene.uniform(-1, 0.7), 0, 1.6)
        scene.herb_height.put(cells, height * growth)
    if cover is None:
        cover = scene.uniform(0.25, 0.95)
    scene.herb_cover.put(cells, cover)
