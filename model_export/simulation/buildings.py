"""Buildings, from sheds to halls and high-rises. A building's height is from its ground floor to its eaves."""

from model_export.simulation.plot import RIGHT_ANGLE, Plot
from model_export.simulation.roofs import HALL_ROOFS, ROOF_THICKNESS, TOWN_ROOFS, add_roof, pick_roof
from model_export.simulation.scene import BUILT, Scene
from model_export.simulation.shapes import Solid

WALL_HEIGHT = 100  # metres: all walls are this high, and the ground hides what is not needed
FOUNDATION_DEPTH = 20.0  # metres more, so that they reach any hillside
DEEPEST_DUG_IN = 2.2  # metres of hillside above a ground floor
STOREY_HEIGHT = 3  # metres


def ground_floor(scene: Scene, plot: Plot) -> float:
    """A random elevation for the ground floor. On a hillside the back of a building may be dug in."""
    corners = scene.corner_elevations(plot)
    relief = max(corners) - min(corners)
    return max(corners) - scene.uniform(0, 1) * min(relief, DEEPEST_DUG_IN)


def add_wing(scene: Scene, plot: Plot, eaves: float, roof: str = "flat", pitch: float = 0) -> None:
    """Walls up to the elevation `eaves`, and a roof. Nearly every building is made of such wings."""
    overhang = 0 if roof == "flat" else scene.uniform(0, 0.6)
    walls = Solid(*plot.shrunk(overhang), bottom=eaves - FOUNDATION_DEPTH - WALL_HEIGHT, eaves=eaves - 0.1)
    scene.solids.append(walls)
    scene.claim(plot, BUILT)
    add_roof(scene, plot, eaves, roof, pitch)


def add_house(scene: Scene, plot: Plot, height: float, roof: str, pitch: float) -> None:
    """A main wing, and up to three cross wings, garages or porches."""
    if not scene.is_open(plot):
        return
    floor = ground_floor(scene, plot)
    add_wing(scene, plot, floor + height, roof, pitch)
    for _ in range(scene.rng.integers(0, 4)):
        wing = plot.part(
            along=plot.half_length * scene.uniform(-1, 1),
            across=plot.half_width * scene.uniform(0.6, 1.3) * scene.random_sign(),
            half_length=plot.half_width * scene.uniform(0.6, 1.2),
            half_width=plot.half_width * scene.uniform(0.45, 0.9),
            turn=RIGHT_ANGLE,
        )
        if scene.chance(0.5):
            add_wing(scene, wing, floor + height, roof, pitch)
        else:
            garage_height = scene.uniform(2.3, max(3, height - 1))
            garage_roof = pick_roof(scene, ("flat", "shed"))
            add_wing(scene, wing, floor + garage_height, garage_roof, pitch)


def add_shed(scene: Scene, plot: Plot) -> None:
    if not scene.is_open(plot):
        return
    roof = pick_roof(scene, ("flat", "shed", "gable"))
    floor = ground_floor(scene, plot)
    height = scene.uniform(2, 3.2)
    add_wing(scene, plot, floor + height, roof, pitch=scene.uniform(0.2, 0.6))


def add_row_houses(scene: Scene, strip: Plot, height: float, variety: float) -> None:
    """Attached houses along a street, with back wings on their left. `variety` (0 to 1) is how much they differ."""
    roof = pick_roof(scene, TOWN_ROOFS)
    pitch = scene.uniform(0.3, 1.2)
    frontage = scene.log_uniform(5.5, 25)
    houses = [plot for plot in strip.divided(length=frontage) if scene.is_open(plot.shrunk(1.5))]
    for house in houses:
        if scene.chance(variety):
            roof = pick_roof(scene, TOWN_ROOFS)
            pitch = scene.uniform(0.3, 1.2)
        floor = ground_floor(scene, house)
        own_height = max(height * (1 + variety * scene.uniform(-0.4, 0.4)), STOREY_HEIGHT)
        outline = house.grown(0.1)
        if variety > 0.7:  # narrow houses turn their gables to the street
            outline = outline.lengthwise()
        add_wing(scene, outline, floor + own_height, roof, pitch)
        if scene.chance(0.5):
            half_depth = scene.uniform(1.5, 6)
            back_wing = house.part(
                across=house.half_width + half_depth,
                half_length=half_depth + 0.5,
                half_width=house.half_length * scene.uniform(0.4, 1),
                turn=RIGHT_ANGLE,
            )
            back_height = scene.uniform(2.5, own_height)
            back_roof = pick_roof(scene, ("flat", "flat", "shed", "gable"))
            add_wing(scene, back_wing, floor + back_height, back_roof, pitch)


def add_hall(scene: Scene, plot: Plot) -> None:
    """One roof or several side by side, with lower annexes and canopies."""
    plot = plot.lengthwise()
    if not scene.is_open(plot):
        return
    floor = ground_floor(scene, plot)
    height = scene.log_uniform(3.5, 18)
    roof = pick_roof(scene, HALL_ROOFS)
    for part in plot.divided(length=scene.log_uniform(40, 600), width=scene.log_uniform(40, 600)):
        own_height = height if scene.chance(0.4) else height * scene.uniform(0.8, 1.5)
        add_wing(scene, part.grown(0.3), floor + own_height, roof, pitch=scene.uniform(0.15, 0.5))

    annex_depth = scene.uniform(4, 9)
    for side in plot.grown(annex_depth).sides(half_width=5):
        annex = side.part(
            along=side.half_length * scene.uniform(-0.5, 0.5),
            half_length=side.half_length * scene.uniform(0.1, 0.5),
        )
        eaves = floor + scene.uniform(3, max(height, 3.5))
        if scene.chance(0.25):
            add_wing(scene, annex, eaves)
        elif scene.chance(0.15):
            is_glazed = scene.chance(0.3)
            canopy = Solid(*annex, bottom=eaves - ROOF_THICKNESS, eaves=eaves, opacity=0.5 if is_glazed else 1)
            scene.solids.append(canopy)


def add_high_rise(scene: Scene, plot: Plot) -> None:
    """A slab or a stepped tower, perhaps on a podium, and perhaps with balconies."""
    if not scene.is_open(plot):
        return
    floor = ground_floor(scene, plot)
    height = scene.log_uniform(10, 120)
    if scene.chance(0.3):
        podium = plot.grown(scene.uniform(3, 12))
        add_wing(scene, podium, eaves=floor + scene.uniform(4, 10))
    roof = "flat" if height > 25 else pick_roof(scene, TOWN_ROOFS)
    add_wing(scene, plot, floor + height, roof, pitch=0.5)
    if scene.chance(0.4):
        penthouse = plot.shrunk(plot.half_width / 3)
        add_wing(scene, penthouse, eaves=floor + height * scene.uniform(1.05, 1.3))
    if scene.chance(0.5):
        balconies = plot.part(half_length=plot.half_length * 0.8, half_width=plot.half_width + 1.4)
        for balcony_height in range(STOREY_HEIGHT, int(height) - 1, STOREY_HEIGHT):
            top = floor + balcony_height
            scene.solids.append(Solid(*balconies, bottom=top - 0.2, eaves=top))


def add_round_building(scene: Scene, x: float, y: float) -> None:
    """A tank, a silo, or a tower under a spire."""
    radius = scene.log_uniform(2.5, 18)
    plot = Plot(x, y, heading=0, half_length=radius, half_width=radius)
    if not scene.is_open(plot):
        return
    floor = ground_floor(scene, plot)
    has_spire = radius < 5 and scene.chance(0.4)
    pitch = scene.uniform(1, 4) if has_spire else scene.uniform(0.01, 0.4)
    eaves = floor + scene.uniform(5, 28)
    scene.solids.append(
        Solid(*plot, bottom=floor - FOUNDATION_DEPTH, eaves=eaves, side_pitch=pitch, end_pitch=pitch, rise=20, sides=16)
    )
    scene.claim(plot, BUILT)
