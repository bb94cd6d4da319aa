"""Lakes, coasts and rivers. A scene has one water level, and all ground below it is under water."""

import numpy as np

from model_export.simulation.plot import Plot
from model_export.simulation.routes import segments_of, winding_route
from model_export.simulation.scene import PAVED, RETAINING_WALL, YARD, Scene

SEA_DEPTH = 6  # metres, at most
RIVER_DEPTH = 0.6  # metres


def add_lake(scene: Scene) -> None:
    """Hollow out basins, and flood the lowest part of the land."""
    wavelength = scene.log_uniform(90, 400)
    relief = scene.noise(wavelength) + 0.12 * scene.noise(25)
    rim = scene.uniform(-0.2, 0.8)
    depths = np.clip(relief - rim, 0, None) * scene.log_uniform(3, 30)
    greatest_depth = scene.uniform(2, 6)
    scene.ground -= np.minimum(depths, greatest_depth)
    flooded_share = scene.uniform(0.08, 0.5)
    scene.water_level = _level_that_floods(scene, flooded_share)
    scene.use[scene.ground < scene.water_level] = YARD  # so that no earthworks fill it


def add_coast(scene: Scene) -> None:
    """Sea on one side of the scene, then perhaps a beach, and a shore that may be a cliff."""
    landward = scene.uniform(0, 2 * np.pi)
    positions = np.arange(scene.cells, dtype=np.float32) * scene.cell - scene.size / 2
    inland = np.add.outer(positions * float(np.cos(landward)), positions * float(np.sin(landward)))  # metres
    shift = scene.size * scene.uniform(-0.1, 0.3)
    bay_size = scene.log_uniform(0.5, 15)
    bay_wavelength = scene.log_uniform(30, 200)
    inland += shift + bay_size * scene.noise(bay_wavelength)
    is_seaward = inland < 0

    beach_width = scene.log_uniform(1, 80)
    beach_slope = scene.log_uniform(0.015, 0.12)
    beach = (inland + beach_width) * beach_slope
    beach_top = beach[is_seaward].max(initial=0)
    beach = np.maximum(np.minimum(beach, beach_top), -SEA_DEPTH)

    shore_height = scene.log_uniform(1, 70)
    shore_slope = scene.log_uniform(0.3, 12)
    land = scene.ground - scene.ground.min() + shore_height
    shore = np.minimum(np.maximum(inland, 0) * shore_slope, land)
    scene.ground = beach + shore

    if scene.chance(0.6):  # or else the tide is out
        scene.water_level = 0.0
        scene.swell = scene.log_uniform(0.01, 0.45)
    scene.use[is_seaward] = PAVED  # so that nothing is built or planted there


def add_river(scene: Scene) -> None:
    """A river between banks or dikes, or a canal between quays."""
    is_canal = scene.chance(0.35)
    half_width = scene.log_uniform(2.5, 30)
    route = winding_route(scene, bend=0.03 if is_canal else 0.4)
    river = segments_of(route, half_width)
    if scene.water_level < scene.ground.min():  # no lake or sea has set the level
        lowest_bank = min(scene.centre_elevation(segment) for segment in river)
        freeboard = scene.log_uniform(0.4, 3)
        scene.water_level = min(lowest_bank - freeboard, _level_that_floods(scene, 0.1))
    if scene.chance(0.3):
        _raise_dikes(scene, river)
    side_slope = RETAINING_WALL if is_canal else scene.log_uniform(0.25, 1.2)
    for segment in river:
        scene.grade(segment.grown(1), elevation=scene.water_level - RIVER_DEPTH, side_slope=side_slope)
    for segment in river:
        scene.claim(segment.grown(1.5), PAVED)


def _raise_dikes(scene: Scene, river: list[Plot]) -> None:
    height = scene.uniform(1.5, 5)
    setback = scene.uniform(8, 20)
    for segment in river:
        for side in (-1, 1):
            across = side * (segment.half_width + setback)
            crest = segment.part(across=across, half_length=segment.half_length + 1, half_width=1.5)
            scene.grade(crest, elevation=scene.centre_elevation(segment) + height, side_slope=0.4)


def _level_that_floods(scene: Scene, share: float) -> float:
    """The water level that covers about this share of the scene."""
    return float(np.quantile(scene.ground[::4, ::4], share))
