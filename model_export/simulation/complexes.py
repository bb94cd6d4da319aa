"""Buildings of many levels that fill a block. Their lower roofs lie among walls, just as streets and yards do."""

import numpy as np

from model_export.simulation import buildings
from model_export.simulation.plot import Plot
from model_export.simulation.roofs import HALL_ROOFS, pick_roof
from model_export.simulation.scene import PAVED, YARD, Scene
from model_export.simulation.shapes import Solid
from tilelabel import asprs

LOWEST_ROOF = 3.0  # metres
HIGHEST_ROOF = 115.0  # metres: the walls of a wing reach no further down
PODIUM_ROOFS = ("flat",) * 12 + ("shallow", "barrel", "hip")
OLD_TOWN_ROOFS = ("flat",) * 4 + ("gable", "gable", "hip", "shed")
LONGEST_WAREHOUSE = 650  # metres
TRACK_WIDTH = 4.5  # metres
CARRIAGE_LENGTH = 24  # metres


def add_podium(scene: Scene, block: Plot) -> None:
    """Towers, lower wings and roof courts on one base."""
    setback = scene.log_uniform(1.5, 12)
    site = block.shrunk(setback)
    if scene.chance(0.3):
        scene.grade(site, elevation=scene.centre_elevation(site), side_slope=1)
    base_height = scene.log_uniform(4.5, 45)
    floor = buildings.ground_floor(scene, site)
    tower_share = scene.uniform(0, 0.4)
    height_spread = scene.uniform(0.05, 0.5)  # the standard deviation of the heights' logarithms
    if scene.chance(0.35):
        site = _add_rim(scene, site, base_eaves=floor + base_height)
    parts = _split(scene, site, length=scene.log_uniform(18, 110), gap_share=scene.uniform(0, 0.12))
    eaves = []
    for _ in parts:
        height = base_height * np.exp(scene.rng.normal(0, height_spread))
        if scene.chance(tower_share):
            height += scene.log_uniform(8, 90)
        eaves.append(floor + np.clip(height, LOWEST_ROOF, HIGHEST_ROOF))
    _add_wings(scene, parts, eaves, PODIUM_ROOFS)
    scene.claim(block, PAVED if scene.chance(0.5) else YARD)


def _add_rim(scene: Scene, site: Plot, base_eaves: float) -> Plot:
    """Build wings higher than `base_eaves` around the edge of the site, and return what they enclose."""
    half_depth = min(scene.uniform(3, 10), site.half_width / 3)
    wings = []
    for side in site.sides(half_depth):
        wings += side.divided(length=scene.log_uniform(30, 150))
    eaves = [base_eaves + scene.log_uniform(2.5, 25) for _ in wings]
    _add_wings(scene, wings, eaves, PODIUM_ROOFS)
    return site.shrunk(2 * half_depth + 0.5)


def add_mall(scene: Scene, block: Plot) -> None:
    """A mall or a factory: wide, low roofs at several levels."""
    site = _levelled_site(scene, block, share=scene.uniform(0.6, 0.93))
    floor = buildings.ground_floor(scene, site)
    height = scene.log_uniform(4, 14)
    parts = _split(scene, site, length=scene.log_uniform(30, 220), gap_share=scene.uniform(0, 0.12))
    eaves = [floor + height * scene.log_uniform(0.8, 1.9) for _ in parts]
    _add_wings(scene, parts, eaves, PODIUM_ROOFS)


def add_warehouse(scene: Scene, block: Plot) -> None:
    """One very large roof, which may be as level and bare as a lake."""
    site = _levelled_site(scene, block, share=scene.uniform(0.5, 0.85))
    site = site.part(
        half_length=min(site.half_length, LONGEST_WAREHOUSE / 2),
        half_width=min(site.half_width, scene.uniform(70, 230)),
    )
    floor = buildings.ground_floor(scene, site)
    eaves = floor + scene.log_uniform(5, 22)
    if scene.chance(0.5):
        buildings.add_wing(scene, site, eaves, pick_roof(scene, HALL_ROOFS), pitch=0.3)
    else:  # nothing stands on the roof
        rise = scene.log_uniform(0.05, 5)
        scene.solids.append(Solid(*site, bottom=eaves - 40, eaves=eaves, side_pitch=rise / site.half_width, rise=rise))
        scene.claim(site, PAVED)


def add_old_town(scene: Scene, block: Plot) -> None:
    """Houses wall to wall over the whole block, with alleys, roof terraces and a few small patios."""
    median_height = scene.log_uniform(5, 16)
    roofs = ("flat",) if scene.chance(0.3) else OLD_TOWN_ROOFS
    for quarter in _split(scene, block, length=scene.uniform(50, 140), gap_share=0):
        alley_half_width = scene.uniform(0.7, 2.5)
        site = quarter.shrunk(alley_half_width)
        houses = _split(scene, site, length=scene.log_uniform(9, 24), gap_share=scene.uniform(0.02, 0.2))
        heights = np.maximum(median_height * np.exp(scene.rng.normal(0, 0.3, len(houses))), LOWEST_ROOF)
        eaves = [max(scene.corner_elevations(house)) + height for house, height in zip(houses, heights, strict=True)]
        _add_wings(scene, houses, eaves, roofs)


def add_station(scene: Scene, block: Plot) -> None:
    """Tracks with trains, between platforms under long canopies."""
    site = _levelled_site(scene, block, share=0.95).lengthwise()
    rail_level = scene.centre_elevation(site)
    canopy_eaves = rail_level + scene.uniform(4.5, 11)
    train_chance = scene.uniform(0.1, 0.7)
    platform_width = scene.uniform(5, 11)
    for strip in site.divided(width=2 * TRACK_WIDTH + platform_width):  # a platform with a track on each side
        if not scene.is_open(strip, up_to=PAVED):
            continue
        platform = strip.part(half_width=max(strip.half_width - TRACK_WIDTH, 1))
        platform_level = rail_level + scene.uniform(0.3, 0.9)
        scene.solids.append(Solid(*platform, bottom=rail_level - 1, eaves=platform_level, code=asprs.GROUND))
        if scene.chance(0.8):
            _add_canopy(scene, platform, canopy_eaves)
        for side in (-1, 1):
            if scene.chance(train_chance):
                track = strip.part(across=side * (strip.half_width - TRACK_WIDTH / 2))
                _add_train(scene, track, rail_level)


def _add_canopy(scene: Scene, platform: Plot, eaves: float) -> None:
    canopy = platform.part(
        half_length=platform.half_length * scene.uniform(0.6, 1),
        half_width=platform.half_width + scene.uniform(0, 3),
    )
    scene.solids.append(Solid(*canopy, bottom=eaves - 0.4, eaves=eaves, side_pitch=scene.uniform(0.01, 0.3), rise=2))


def _add_train(scene: Scene, track: Plot, rail_level: float) -> None:
    train = track.part(half_length=track.half_length * scene.uniform(0.3, 1), half_width=1.5)
    bottom = rail_level + 0.5
    eaves = rail_level + 3.6
    for carriage in train.divided(length=CARRIAGE_LENGTH):
        scene.solids.append(Solid(*carriage, bottom=bottom, eaves=eaves, code=asprs.OTHER, side_pitch=0.5, rise=0.4))


def _levelled_site(scene: Scene, block: Plot, share: float) -> Plot:
    """Level the block, and return a part of it that is `share` as long and as wide."""
    yard = block.shrunk(3)
    scene.grade(yard, elevation=scene.centre_elevation(block), side_slope=0.7, gradient=scene.uniform(-0.004, 0.004))
    scene.claim(yard, YARD)
    return block.part(half_length=share * block.half_length, half_width=share * block.half_width)


def _split(scene: Scene, plot: Plot, length: float, gap_share: float) -> list[Plot]:
    """Uneven rectangles of up to about this length, which cover the plot but for `gap_share` of them."""
    plot = plot.lengthwise()
    if 2 * plot.half_length < length * scene.log_uniform(0.5, 1.5):
        return [] if scene.chance(gap_share) else [plot]
    parts = []
    for half in plot.cut(along=plot.half_length * scene.uniform(-0.6, 0.6)):
        parts += _split(scene, half, length, gap_share)
    return parts


def _add_wings(scene: Scene, plots: list[Plot], eaves: list[float], roofs: tuple[str, ...]) -> None:
    """A wing on each plot that is open, and whose eaves clear the hillside."""
    were_open = [scene.is_open(plot.shrunk(1)) for plot in plots]  # before any of them overlaps its neighbours
    for plot, own_eaves, was_open in zip(plots, eaves, were_open, strict=True):
        if was_open and own_eaves > max(scene.corner_elevations(plot)) + 1:
            roof = pick_roof(scene, roofs)
            buildings.add_wing(scene, plot.grown(0.3), own_eaves, roof, pitch=scene.uniform(0.2, 0.7))
