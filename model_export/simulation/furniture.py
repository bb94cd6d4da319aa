"""Things that are neither ground, plant nor building: vehicles, walls, fences, lamps and clutter."""

from model_export.simulation.scene import PAVED, Plot, Scene
from model_export.simulation.shapes import Rods, Solid
from tilelabel.asprs import OTHER


def add_vehicle(scene: Scene, bay: Plot) -> None:
    """A car or a van, or a lorry or container if the bay is long."""
    corners = scene.corner_heights(bay)
    if not scene.is_open(bay, PAVED) or max(corners) - min(corners) > 1.2:
        return
    ground, slope = scene.height(bay.x, bay.y), scene.slope_along(bay)
    if bay.half_length > 3:
        body = bay.part(0, 0, bay.half_length * scene.between(0.5, 1), 1.22)
        scene.solids.append(Solid(*body, ground + 0.4, ground + scene.between(2.5, 4), OTHER, tilt_along=slope))
        return
    is_van = scene.chance(0.15)
    body = bay.part(
        scene.between(-0.3, 0.3), 0, scene.between(1.9, 2.4) + 0.4 * is_van, 0.88, scene.between(-0.06, 0.06)
    )
    waist, cabin = ground + scene.between(0.7, 0.95), scene.between(1, 1.5) if is_van else scene.between(0.45, 0.7)
    scene.solids.append(Solid(*body, ground + 0.25, waist - 0.15, OTHER, 1.5, 0.5, 0.15, slope))
    top = body.part(-0.3, 0, body.half_length * (0.88 if is_van else 0.7), 0.85)
    scene.solids.append(Solid(*top, waist - 0.2, waist, OTHER, 3, 3 if is_van else 0.8, cabin, slope, roughness=0.015))


def add_fence(scene: Scene, line: Plot) -> None:
    """A masonry wall, boards or mesh."""
    height, is_wall = scene.between(0.8, 2.3), scene.chance(0.4)
    half_width, opacity = (scene.between(0.1, 0.25), 1) if is_wall else (0.03, scene.between(0.2, 1))
    for plot in line.divided(6):
        if scene.is_open(plot.grown(0.5)):
            ground, panel = scene.height(plot.x, plot.y), plot.part(0, 0, plot.half_length, half_width)
            slope = scene.slope_along(plot)
            scene.solids.append(Solid(*panel, ground - 1, ground + height, OTHER, tilt_along=slope, opacity=opacity))


def add_clutter(scene: Scene, plot: Plot, count: float) -> None:
    """Bins, benches, pallets, signs and lamps."""
    for x, y in zip(*scene.open_spots(plot, count, PAVED), strict=True):
        ground = scene.height(x, y)
        if scene.chance(0.7):
            box = Plot(x, y, scene.between(0, 3), scene.scale(0.3, 1.5), scene.scale(0.25, 0.8))
            scene.solids.append(Solid(*box, ground, ground + scene.scale(0.5, 1.8), OTHER, roughness=0.03))
        else:
            top, arm = ground + scene.scale(2.5, 12), scene.between(0.2, 1.8)
            scene.rods += [Rods(x, y, ground, x, y, top, 0.07, OTHER), Rods(x, y, top, x + arm, y, top, 0.12, OTHER)]
