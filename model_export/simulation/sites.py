"""How a block is divided into plots, and what each gets: houses, halls, squares, car parks or fields."""

from math import pi

from model_export.simulation import buildings, terrain
from model_export.simulation.furniture import BAY_HALF_WIDTH, CAR_BAY_HALF_LENGTH, LORRY_BAY_HALF_LENGTH
from model_export.simulation.plot import RIGHT_ANGLE, Plot
from model_export.simulation.roofs import HOUSE_ROOFS, pick_roof
from model_export.simulation.scene import PAVED, RETAINING_WALL, YARD, Scene

BORDER_HALF_WIDTH = 0.1  # metres


def add_houses(scene: Scene, block: Plot) -> None:
    """Detached houses in gardens, with sheds and cars."""
    frontage = scene.uniform(13, 34)
    most_turn = scene.log_uniform(0.01, 1.5)  # radians by which a house is out of line
    usual_pitch = scene.log_uniform(0.3, 1.2)
    usual_roof = pick_roof(scene, HOUSE_ROOFS)
    levelled_share = scene.uniform(0, 1)
    built_share = scene.uniform(0.6, 1.2)
    for garden in block.divided(length=frontage, width=frontage * scene.uniform(1, 1.6)):
        _lay_out_garden(scene, garden, levelled_share)
        if not scene.chance(built_share):
            continue
        house = _place_house(scene, garden, most_turn)
        roof = usual_roof if scene.chance(0.6) else pick_roof(scene, HOUSE_ROOFS)
        height = scene.log_uniform(2.5, 9)
        buildings.add_house(scene, house, height, roof, pitch=usual_pitch * scene.uniform(0.8, 1.2))
        for x, y in scene.open_spots(garden, count=1):
            shed = Plot(
                x, y, house.heading, half_length=scene.log_uniform(1.5, 4), half_width=scene.log_uniform(1.2, 3)
            )
            buildings.add_shed(scene, shed)
        for x, y in scene.open_spots(garden, count=0.7):
            scene.parking.append(Plot(x, y, garden.heading, CAR_BAY_HALF_LENGTH, BAY_HALF_WIDTH))


def _lay_out_garden(scene: Scene, garden: Plot, levelled_share: float) -> None:
    for border in _own_borders(garden):
        if scene.chance(0.7):
            scene.borders.append(border)
    if scene.chance(levelled_share):
        terrace_width = garden.half_width * scene.uniform(0.7, 2.5)
        for terrace in garden.shrunk(0.5).divided(width=terrace_width):
            _level(scene, terrace, YARD, lift=scene.uniform(-0.3, 0.6))
    elif scene.chance(0.6):
        terrain.level_patios(scene, garden)


def _place_house(scene: Scene, garden: Plot, most_turn: float) -> Plot:
    half_length = min(scene.uniform(4.5, 11), garden.half_length - 1)
    house = garden.part(
        along=scene.uniform(-1, 1) * (garden.half_length - half_length),
        across=scene.uniform(-0.4, 0.4) * garden.half_width,
        half_length=half_length,
        half_width=scene.uniform(3.3, 6.5),
        turn=most_turn * scene.uniform(-1, 1),
    )
    return house.lengthwise()


def add_courtyards(scene: Scene, block: Plot) -> None:
    """Rows of houses around yards with sheds and garden walls, and now and then a tower."""
    height = scene.log_uniform(5, 24)
    variety = scene.uniform(0, 1)
    half_depth = scene.uniform(4, 8)  # of the houses
    for part in block.divided(length=scene.uniform(45, 130), width=scene.uniform(35, 80)):
        setback = scene.uniform(0.5, 3)
        site = part.shrunk(setback)
        if scene.chance(0.4):
            _level(scene, site.shrunk(half_depth), YARD, lift=scene.uniform(-1, 1))
        for side in site.sides(half_width=min(half_depth, site.half_width, site.half_length)):
            if scene.chance(0.9):
                buildings.add_row_houses(scene, side, height, variety)
        area_per_shed = scene.log_uniform(80, 800)  # m²
        for x, y in scene.open_spots(site, count=site.area / area_per_shed):
            shed = Plot(x, y, site.heading, half_length=scene.log_uniform(1.5, 8), half_width=scene.log_uniform(1.3, 5))
            buildings.add_shed(scene, shed)
        for garden in site.shrunk(2 * half_depth).divided(length=9):
            if scene.chance(0.5):
                _, front = _own_borders(garden)
                scene.borders.append(front)
    for x, y in scene.open_spots(block, count=0.2):
        buildings.add_round_building(scene, x, y)


def add_plazas(scene: Scene, block: Plot) -> None:
    """Raised and sunken squares, joined by ramps."""
    for square in block.shrunk(1).divided(length=scene.log_uniform(15, 60), width=scene.log_uniform(10, 50)):
        lift = scene.uniform(-4, 3) * scene.uniform(0, 1)
        if scene.chance(0.5):
            ramp = scene.random_side(square, half_width=scene.uniform(1.5, 4))
            halfway = scene.centre_elevation(square) + lift / 2
            scene.grade(ramp, elevation=halfway, side_slope=RETAINING_WALL, gradient=lift / (2 * ramp.half_length))
            scene.claim(ramp, YARD)
        _level(scene, square, YARD, lift)


def add_high_rises(scene: Scene, block: Plot) -> None:
    """Free-standing towers and slabs, each with a row of parked cars."""
    for site in block.divided(length=scene.uniform(45, 90), width=scene.uniform(35, 60)):
        if scene.chance(0.6):
            add_plazas(scene, site)
        tower = site.part(
            half_length=site.half_length * scene.uniform(0.3, 0.85),
            half_width=min(scene.log_uniform(5.5, 18), site.half_width * 0.7),
            turn=0 if scene.chance(0.7) else scene.uniform(0, pi),
        )
        buildings.add_high_rise(scene, tower)
        _park_vehicles(scene, site.sides(CAR_BAY_HALF_LENGTH)[0])


def add_halls(scene: Scene, block: Plot) -> None:
    """Factories and depots in fenced yards, with tanks, cars and lorries."""
    for site in block.divided(length=scene.log_uniform(50, 700), width=scene.log_uniform(45, 700)):
        _level(scene, site.shrunk(2), YARD)
        length_share = scene.uniform(0.5, 0.92)
        width_share = scene.uniform(0.5, 0.92)
        hall = site.part(
            along=scene.uniform(-0.8, 0.8) * (1 - length_share) * site.half_length,
            half_length=length_share * site.half_length,
            half_width=width_share * site.half_width,
        )
        buildings.add_hall(scene, hall)
        for x, y in scene.open_spots(site, count=0.8):
            buildings.add_round_building(scene, x, y)
        scene.claim(site.shrunk(4), PAVED if scene.chance(0.7) else YARD)
        right_side = site.shrunk(3).sides(CAR_BAY_HALF_LENGTH)[0]
        left_side = site.shrunk(3).sides(LORRY_BAY_HALF_LENGTH)[2]
        _park_vehicles(scene, right_side)
        _park_vehicles(scene, left_side, are_lorries=scene.chance(0.5))
        scene.borders += _own_borders(site)


def add_car_parks(scene: Scene, block: Plot) -> None:
    for site in block.divided(length=90, width=60):
        _level(scene, site.shrunk(2), PAVED, lift=scene.uniform(-1.5, 1))
        if scene.chance(0.6):
            for row in site.shrunk(4).divided(width=8):
                _park_vehicles(scene, row)


def add_sports_ground(scene: Scene, block: Plot) -> None:
    """A sports ground or a paddy: as level as a lake."""
    site = block.shrunk(scene.uniform(3, 10))
    if not scene.is_open(site):
        return
    elevation = scene.centre_elevation(site)
    scene.grade(site, elevation, side_slope=scene.uniform(0.3, 0.8), gradient=scene.uniform(-0.006, 0.006))
    scene.claim(site, PAVED)


def add_fields(scene: Scene, block: Plot) -> None:
    """Fields between ditches, hedges or fences, and now and then a barn."""
    for field in block.divided(length=scene.log_uniform(60, 300), width=scene.log_uniform(25, 150)):
        edge = field.sides(half_width=scene.log_uniform(0.2, 2))[0]
        if scene.chance(0.5):
            terrain.dig_ditch(scene, edge, depth=scene.uniform(0.4, 1.8))
        elif scene.chance(0.5):
            scene.borders.append(edge)
    for x, y in scene.open_spots(block, count=0.4):
        heading = scene.uniform(0, pi)
        barn = Plot(x, y, heading, half_length=scene.uniform(8, 30), half_width=scene.uniform(5, 12))
        buildings.add_house(scene, barn, height=scene.uniform(2.5, 6), roof="gable", pitch=scene.uniform(0.2, 0.8))


def _level(scene: Scene, plot: Plot, use: int, lift: float = 0) -> None:
    """A platform `lift` above the plot's centre, cut into the hillside behind and built up in front."""
    if not scene.is_open(plot):
        return
    gradient = scene.uniform(-0.02, 0.02) + scene.slope_along(plot) * scene.uniform(0, 0.4)
    side_slope = RETAINING_WALL if scene.chance(0.55) else scene.uniform(0.6, 1.5)
    scene.grade(plot, scene.centre_elevation(plot) + lift, side_slope, gradient)
    scene.claim(plot, use)


def _own_borders(plot: Plot) -> list[Plot]:
    """The right and front edges. The other two belong to the plot's neighbours."""
    return plot.sides(BORDER_HALF_WIDTH)[:2]


def _park_vehicles(scene: Scene, row: Plot, are_lorries: bool = False) -> None:
    """Fill some of the bays that lie side by side along the row."""
    half_length = LORRY_BAY_HALF_LENGTH if are_lorries else CAR_BAY_HALF_LENGTH
    spacing = 4 if are_lorries else 2.5
    occupied_share = scene.uniform(0, 0.9)
    for bay in row.divided(length=spacing):
        if scene.chance(occupied_share):
            scene.parking.append(bay.part(half_length=half_length, half_width=BAY_HALF_WIDTH, turn=RIGHT_ANGLE))
