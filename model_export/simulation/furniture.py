"""Things that are neither ground, plant nor building: vehicles, walls, fences, lamps and clutter."""

from model_export.simulation.plot import Plot
from model_export.simulation.scene import PAVED, Scene
from model_export.simulation.shapes import Rods, Solid
from tilelabel.asprs import OTHER

CAR_BAY_HALF_LENGTH = 2.5  # metres
LORRY_BAY_HALF_LENGTH = 6.5  # metres
BAY_HALF_WIDTH = 1.1  # metres
MOST_BAY_RELIEF = 1.2  # metres between the highest and lowest corners of a bay that is used


def parking_bay(plot: Plot, across: float = 0) -> Plot:
    """A bay for a car that heads along the plot, `across` from its centre."""
    return plot.part(across=across, half_length=CAR_BAY_HALF_LENGTH, half_width=BAY_HALF_WIDTH)


def add_vehicle(scene: Scene, bay: Plot) -> None:
    """A vehicle that fits the bay, unless that is built on or too steep."""
    corners = scene.corner_elevations(bay)
    if not scene.is_open(bay, up_to=PAVED) or max(corners) - min(corners) > MOST_BAY_RELIEF:
        return
    if bay.half_length > CAR_BAY_HALF_LENGTH:
        _add_lorry(scene, bay)
    else:
        _add_car(scene, bay)


def _add_lorry(scene: Scene, bay: Plot) -> None:
    """A lorry or a container."""
    ground = scene.centre_elevation(bay)
    body = bay.part(half_length=bay.half_length * scene.uniform(0.5, 1), half_width=1.22)
    top = ground + scene.uniform(2.5, 4)
    scene.solids.append(Solid(*body, bottom=ground + 0.4, eaves=top, code=OTHER, tilt_along=scene.slope_along(bay)))


def _add_car(scene: Scene, bay: Plot) -> None:
    """A car or a van: a body, and a cabin on it."""
    ground = scene.centre_elevation(bay)
    slope = scene.slope_along(bay)
    is_van = scene.chance(0.15)
    body = bay.part(
        along=scene.uniform(-0.3, 0.3),
        half_length=scene.uniform(1.9, 2.4) + (0.4 if is_van else 0),
        half_width=0.88,
        turn=scene.uniform(-0.06, 0.06),
    )
    cabin = body.part(along=-0.3, half_length=body.half_length * (0.88 if is_van else 0.7), half_width=0.85)
    bonnet = ground + scene.uniform(0.7, 0.95)
    cabin_height = scene.uniform(1, 1.5) if is_van else scene.uniform(0.45, 0.7)
    scene.solids += [
        Solid(
            *body,
            bottom=ground + 0.25,
            eaves=bonnet - 0.15,
            code=OTHER,
            side_pitch=1.5,
            end_pitch=0.5,
            rise=0.15,
            tilt_along=slope,
        ),
        Solid(
            *cabin,
            bottom=bonnet - 0.2,
            eaves=bonnet,
            code=OTHER,
            side_pitch=3,
            end_pitch=3 if is_van else 0.8,
            rise=cabin_height,
            tilt_along=slope,
            roughness=0.015,
        ),
    ]


def add_fence(scene: Scene, line: Plot) -> None:
    """A masonry wall, or a fence of boards or mesh."""
    height = scene.uniform(0.8, 2.3)
    is_wall = scene.chance(0.4)
    half_width = scene.uniform(0.1, 0.25) if is_wall else 0.03
    opacity = 1 if is_wall else scene.uniform(0.2, 1)
    for segment in line.divided(length=6):
        if not scene.is_open(segment.grown(0.5)):
            continue
        ground = scene.centre_elevation(segment)
        slope = scene.slope_along(segment)
        outline = segment.part(half_width=half_width)
        scene.solids.append(
            Solid(*outline, bottom=ground - 1, eaves=ground + height, code=OTHER, tilt_along=slope, opacity=opacity)
        )


def add_clutter(scene: Scene, plot: Plot, count: float) -> None:
    """About `count` small objects, less those that fall on buildings or water."""
    for x, y in scene.open_spots(plot, count, up_to=PAVED):
        if scene.chance(0.7):
            _add_box(scene, x, y)
        else:
            _add_lamp(scene, x, y)


def _add_box(scene: Scene, x: float, y: float) -> None:
    """A bin, a seat or a pallet."""
    ground = scene.elevation(x, y)
    heading = scene.uniform(0, 3)
    box = Plot(x, y, heading, half_length=scene.log_uniform(0.3, 1.5), half_width=scene.log_uniform(0.25, 0.8))
    height = scene.log_uniform(0.5, 1.8)
    scene.solids.append(Solid(*box, bottom=ground, eaves=ground + height, code=OTHER, roughness=0.03))


def _add_lamp(scene: Scene, x: float, y: float) -> None:
    """A lamp or a sign: a post with an arm."""
    ground = scene.elevation(x, y)
    top = ground + scene.log_uniform(2.5, 12)
    arm_length = scene.uniform(0.2, 1.8)
    post = Rods(x, y, ground, to_x=x, to_y=y, to_z=top, radius=0.07, code=OTHER)
    arm = Rods(x, y, top, to_x=x + arm_length, to_y=y, to_z=top, radius=0.12, code=OTHER)
    scene.rods += [post, arm]
