"""Roads, with their cuttings, embankments and bridges."""

import numpy as np

from model_export.simulation.scene import PAVED, WALL, Plot, Scene
from model_export.simulation.shapes import Solid
from model_export.simulation.terrain import stretches, winding_path
from tilelabel import asprs

LONGEST_BRIDGE = 24  # stretches of road


def lay_road(scene: Scene, road: list[Plot], lift: float = 0) -> None:
    """Grade consecutive stretches to an even profile, `lift` above the land, and bridge what cannot be filled."""
    land = np.array([scene.height(plot.x, plot.y) for plot in road])
    is_wet = land < scene.water_level
    if is_wet.sum() > LONGEST_BRIDGE or is_wet.all():
        return
    steps = np.arange(len(road))
    banks = np.interp(steps, steps[~is_wet], land[~is_wet]) + is_wet * scene.between(0.5, 3)
    window = np.hanning(15 if lift else 7)
    joints = np.convolve(np.pad(banks, len(window) // 2 + 1, "edge"), window / window.sum(), "valid") + lift
    joints = np.maximum((joints[1:] + joints[:-1]) / 2, scene.water_level + 0.7)
    batter = WALL if scene.chance(0.25) else scene.between(0.5, 1.3)
    heights, gradients = (joints[1:] + joints[:-1]) / 2, np.diff(joints) / [2 * plot.half_length for plot in road]
    for plot, height, gradient in zip(road, heights, gradients, strict=True):
        scene.grade(plot, height, batter, gradient)
    spans = np.array([height - scene.height(plot.x, plot.y) > 1.5 for plot, height in zip(road, heights, strict=True)])
    parapet = scene.between(0.5, 1.2)
    for index in np.flatnonzero(np.convolve(spans, [1, 1, 1])[1:-1]):
        _span(scene, road[index], heights[index], gradients[index], parapet * spans[index])
    for plot in road:
        scene.claim(plot, PAVED)


def _span(scene: Scene, plot: Plot, height: float, gradient: float, parapet: float) -> None:
    deck = plot.part(0, 0, plot.half_length + 0.4, plot.half_width)
    scene.solids.append(Solid(*deck, height - 1.2, height - 0.03, asprs.BRIDGE, tilt_along=gradient))
    for side in (-1, 1) if parapet else ():
        rail = plot.part(0, side * plot.half_width, plot.half_length, 0.08)
        scene.solids.append(Solid(*rail, height, height + parapet, asprs.BRIDGE, tilt_along=gradient, opacity=0.5))


def lay_street(scene: Scene, street: Plot, parked: float) -> None:
    """`parked` is the share of its kerbs that cars line."""
    road = street.divided(6)
    lay_road(scene, road)
    for side in (-1, 1):
        if scene.chance(parked):
            bays = (plot.part(0, side * (plot.half_width - 1.1), 2.5, 1.1) for plot in road)
            scene.parking += [bay for bay in bays if scene.chance(0.6)]


def lay_highway(scene: Scene) -> None:
    """A road or railway on an embankment with underpasses, or in a cutting, or winding along the land."""
    lift = float(scene.rng.choice([0, scene.between(1, 3), scene.between(4.5, 8), -scene.between(2, 7)]))
    road = stretches(winding_path(scene, 0.1 if lift else 0.5), scene.scale(2.5, 13))
    if len(road) < 3:
        return
    for _ in range(1 + int(scene.size / 250) if lift > 4 else 0):
        crossing = road[scene.rng.integers(len(road))]
        underpass = crossing.part(
            0, 0, crossing.half_width + 25, scene.scale(3, 25), np.pi / 2 + scene.between(-0.5, 0.5)
        )
        scene.claim(underpass, PAVED)
    lay_road(scene, road, lift)
    scene.parking += [plot.part(0, plot.half_width * scene.between(-0.7, 0.7), 2.5, 1.1) for plot in road[::5]]
