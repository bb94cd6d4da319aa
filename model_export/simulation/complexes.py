"""Buildings of many levels that fill a block. Their lower roofs lie among walls, just as streets and yards do."""

import numpy as np

from model_export.simulation import buildings
from model_export.simulation.scene import PAVED, YARD, Plot, Scene
from model_export.simulation.shapes import Solid
from tilelabel import asprs

LOWEST_ROOF = 3.0  # metres
HIGHEST_ROOF = 115.0  # metres: the walls of a wing reach no further down
PODIUM_ROOFS = ("flat",) * 12 + ("shallow", "barrel", "hip")
OLD_ROOFS = ("flat",) * 4 + ("gable", "gable", "hip", "shed")
TRACK_WIDTH = 4.5  # metres
CARRIAGE_LENGTH = 24  # metres


def add_podium(scene: Scene, block: Plot) -> None:
    """Towers, lower wings and roof courts on one base."""
    site = block.grown(-scene.scale(1.5, 12))
    if scene.chance(0.3):
        scene.grade(site, scene.height(site.x, site.y), 1)
    base = scene.scale(4.5, 45)
    datum = buildings.ground_floor(scene, site)
    tower_share = scene.between(0, 0.4)
    spread = scene.between(0.05, 0.5)
    if scene.chance(0.35):  # a rim of higher wings around the rest
        depth = min(scene.between(3, 10), site.half_width / 3)
        wings = [wing for side in site.sides(depth) for wing in side.divided(scene.scale(30, 150))]
        _add_parts(scene, wings, [datum + base + scene.scale(2.5, 25) for _ in wings], PODIUM_ROOFS)
        site = site.grown(-2 * depth - 0.5)
    parts = _split(scene, site, scene.scale(18, 110), gaps=scene.between(0, 0.12))
    eaves = []
    for _ in parts:
        height = base * np.exp(scene.rng.normal(0, spread))
        if scene.chance(tower_share):
            height += scene.scale(8, 90)
        eaves.append(datum + np.clip(height, LOWEST_ROOF, HIGHEST_ROOF))
    _add_parts(scene, parts, eaves, PODIUM_ROOFS)
    scene.claim(block, PAVED if scene.chance(0.5) else YARD)


def add_mall(scene: Scene, block: Plot) -> None:
    """A mall or a factory: wide roofs that differ by a storey or less."""
    site = _levelled_site(scene, block, share=scene.between(0.6, 0.93))
    datum = buildings.ground_floor(scene, site)
    base = scene.scale(4, 14)
    parts = _split(scene, site, scene.scale(30, 220), gaps=scene.between(0, 0.12))
    eaves = [datum + base * scene.scale(0.8, 1.9) for _ in parts]
    _add_parts(scene, parts, eaves, PODIUM_ROOFS)


def add_warehouse(scene: Scene, block: Plot) -> None:
    """One roof of up to 650 m, which may be as level and bare as a lake."""
    site = _levelled_site(scene, block, share=scene.between(0.5, 0.85))
    site = site.part(0, 0, min(site.half_length, 325), min(site.half_width, scene.between(70, 230)))
    eaves = buildings.ground_floor(scene, site) + scene.scale(5, 22)
    if scene.chance(0.5):
        buildings.add_wing(scene, site, eaves, buildings.pick_roof(scene, buildings.HALL_ROOFS), 0.3)
        return
    rise = scene.scale(0.05, 5)
    scene.solids.append(Solid(*site, eaves - 40, eaves, side_pitch=rise / site.half_width, rise=rise))
    scene.claim(site, PAVED)


def add_old_town(scene: Scene, block: Plot) -> None:
    """Houses wall to wall over the whole block, with roof terraces and a few small patios."""
    storeys = scene.scale(5, 16)
    roofs = ("flat",) if scene.chance(0.3) else OLD_ROOFS
    for quarter in _split(scene, block, scene.between(50, 140), gaps=0):
        parts = _split(scene, quarter.grown(-scene.between(0.7, 2.5)), scene.scale(9, 24), scene.between(0.02, 0.2))
        heights = np.maximum(storeys * np.exp(scene.rng.normal(0, 0.3, len(parts))), LOWEST_ROOF)
        eaves = [max(scene.corner_heights(part)) + height for part, height in zip(parts, heights, strict=True)]
        _add_parts(scene, parts, eaves, roofs)


def add_station(scene: Scene, block: Plot) -> None:
    """Tracks with trains, between platforms under long canopies."""
    site = _levelled_site(scene, block, share=0.95).lengthwise()
    rails = scene.height(site.x, site.y)
    canopy_height = scene.between(4.5, 11)
    train_share = scene.between(0.1, 0.7)
    for bay in site.divided(np.inf, 2 * TRACK_WIDTH + scene.between(5, 11)):
        if not scene.is_open(bay, PAVED):
            continue
        platform = bay.part(0, 0, bay.half_length, max(bay.half_width - TRACK_WIDTH, 1))
        scene.solids.append(Solid(*platform, rails - 1, rails + scene.between(0.3, 0.9), asprs.GROUND))
        if scene.chance(0.8):
            canopy = bay.part(0, 0, bay.half_length * scene.between(0.6, 1), platform.half_width + scene.between(0, 3))
            top = rails + canopy_height
            scene.solids.append(Solid(*canopy, top - 0.4, top, side_pitch=scene.between(0.01, 0.3), rise=2))
        for side in (-1, 1):
            if scene.chance(train_share):
                track = bay.part(
                    0, side * (bay.half_width - TRACK_WIDTH / 2), bay.half_length * scene.between(0.3, 1), 1.5
                )
                for carriage in track.divided(CARRIAGE_LENGTH):
                    scene.solids.append(
                        Solid(*carriage, rails + 0.5, rails + 3.6, asprs.OTHER, side_pitch=0.5, rise=0.4)
                    )


def _levelled_site(scene: Scene, block: Plot, share: float) -> Plot:
    """Level and pave the block, and return a part of it that is `share` as long and as wide."""
    scene.grade(block.grown(-3), scene.height(block.x, block.y), 0.7, scene.between(-0.004, 0.004))
    scene.claim(block.grown(-3), YARD)
    return block.part(0, 0, share * block.half_length, share * block.half_width)


def _split(scene: Scene, plot: Plot, longest: float, gaps: float) -> list[Plot]:
    """Rectangles of uneven size that cover the plot, less a share `gaps` of them."""
    plot = plot.lengthwise()
    if 2 * plot.half_length < longest * scene.scale(0.5, 1.5):
        return [] if scene.chance(gaps) else [plot]
    cut = plot.half_length * scene.between(-0.6, 0.6)
    parts = []
    for side in (-1, 1):
        half_length = (plot.half_length - side * cut) / 2
        half = plot.part(side * (plot.half_length - half_length), 0, half_length, plot.half_width)
        parts += _split(scene, half, longest, gaps)
    return parts


def _add_parts(scene: Scene, parts: list[Plot], eaves: list[float], roofs: tuple[str, ...]) -> None:
    """Build those that stand on open land, and clear of the hillside."""
    is_open = [scene.is_open(part.grown(-1)) for part in parts]
    for part, level, may_build in zip(parts, eaves, is_open, strict=True):
        if may_build and level > max(scene.corner_heights(part)) + 1:
            buildings.add_wing(
                scene, part.grown(0.3), level, buildings.pick_roof(scene, roofs), scene.between(0.2, 0.7)
            )
