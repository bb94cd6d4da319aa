"""What is built on a block between streets."""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi

from model_export.simulation import buildings, complexes, forests, terrain
from model_export.simulation.scene import PAVED, WALL, YARD, Plot, Scene


def _level(scene: Scene, plot: Plot, use: int, lift: float = 0) -> None:
    """A platform, cut into the hillside behind and built up in front."""
    if scene.is_open(plot):
        gradient = scene.between(-0.02, 0.02) + scene.slope_along(plot) * scene.between(0, 0.4)
        batter = WALL if scene.chance(0.55) else scene.between(0.6, 1.5)
        scene.grade(plot, scene.height(plot.x, plot.y) + lift, batter, gradient)
        scene.claim(plot, use)


def _houses(scene: Scene, block: Plot) -> None:
    frontage, disorder, pitch = scene.between(13, 34), scene.scale(0.01, 1.5), scene.scale(0.3, 1.2)
    roof, levelled, occupied = (
        buildings.pick_roof(scene, buildings.HOUSE_ROOFS),
        scene.between(0, 1),
        scene.between(0.6, 1.2),
    )
    for plot in block.divided(frontage, frontage * scene.between(1, 1.6)):
        scene.borders += [side for side in plot.sides(0.1)[:2] if scene.chance(0.7)]
        if scene.chance(levelled):
            for step in plot.grown(-0.5).divided(1e3, plot.half_width * scene.between(0.7, 2.5)):
                _level(scene, step, YARD, scene.between(-0.3, 0.6))
        elif scene.chance(0.6):
            terrain.landscape_garden(scene, plot)
        if not scene.chance(occupied):
            continue
        length = min(scene.between(4.5, 11), plot.half_length - 1)
        along, across = scene.between(-1, 1) * (plot.half_length - length), scene.between(-0.4, 0.4) * plot.half_width
        house = plot.part(along, across, length, scene.between(3.3, 6.5), disorder * scene.between(-1, 1)).lengthwise()
        own_roof = roof if scene.chance(0.6) else buildings.pick_roof(scene, buildings.HOUSE_ROOFS)
        buildings.add_house(scene, house, scene.scale(2.5, 9), own_roof, pitch * scene.between(0.8, 1.2))
        for x, y in zip(*scene.open_spots(plot, 1), strict=True):
            buildings.add_shed(scene, Plot(x, y, house.heading, scene.scale(1.5, 4), scene.scale(1.2, 3)))
        scene.parking += [Plot(x, y, plot.heading, 2.5, 1.1) for x, y in zip(*scene.open_spots(plot, 0.7), strict=True)]


def _courtyards(scene: Scene, block: Plot) -> None:
    height, unevenness, depth = scene.scale(5, 24), scene.between(0, 1), scene.between(4, 8)
    for part in block.divided(scene.between(45, 130), scene.between(35, 80)):
        part = part.grown(-scene.between(0.5, 3))
        if scene.chance(0.4):
            _level(scene, part.grown(-depth), YARD, scene.between(-1, 1))
        for side in part.sides(min(depth, part.half_width, part.half_length)):
            if scene.chance(0.9):
                buildings.add_row(scene, side, height, unevenness)
        for x, y in zip(*scene.open_spots(part, part.area / scene.scale(80, 800)), strict=True):
            buildings.add_shed(scene, Plot(x, y, part.heading, scene.scale(1.5, 8), scene.scale(1.3, 5)))
        scene.borders += [garden.sides(0.1)[1] for garden in part.grown(-2 * depth).divided(9) if scene.chance(0.5)]
    for x, y in zip(*scene.open_spots(block, 0.2), strict=True):
        buildings.add_round(scene, x, y)


def _plazas(scene: Scene, block: Plot) -> None:
    """Raised and sunken squares, joined by ramps."""
    for plot in block.grown(-1).divided(scene.scale(15, 60), scene.scale(10, 50)):
        lift = scene.between(-4, 3) * scene.between(0, 1)
        if scene.chance(0.5):
            ramp = plot.sides(scene.between(1.5, 4))[scene.rng.integers(4)]
            scene.grade(ramp, scene.height(plot.x, plot.y) + lift / 2, WALL, lift / (2 * ramp.half_length))
            scene.claim(ramp, YARD)
        _level(scene, plot, YARD, lift)


def _high_rises(scene: Scene, block: Plot) -> None:
    for plot in block.divided(scene.between(45, 90), scene.between(35, 60)):
        if scene.chance(0.6):
            _plazas(scene, plot)
        length, width = plot.half_length * scene.between(0.3, 0.85), min(scene.scale(5.5, 18), plot.half_width * 0.7)
        buildings.add_high_rise(scene, plot.part(0, 0, length, width, 0 if scene.chance(0.7) else scene.between(0, pi)))
        _park_cars(scene, plot.sides(2.5)[0], 2.5)


def _halls(scene: Scene, block: Plot) -> None:
    for plot in block.divided(scene.scale(50, 700), scene.scale(45, 700)):
        _level(scene, plot.grown(-2), YARD)
        along, across = scene.between(0.5, 0.92), scene.between(0.5, 0.92)
        shift = scene.between(-0.8, 0.8) * (1 - along) * plot.half_length
        buildings.add_hall(scene, plot.part(shift, 0, along * plot.half_length, across * plot.half_width))
        for x, y in zip(*scene.open_spots(plot, 0.8), strict=True):
            buildings.add_round(scene, x, y)
        scene.claim(plot.grown(-4), PAVED if scene.chance(0.7) else YARD)
        _park_cars(scene, plot.grown(-3).sides(2.5)[0], 2.5)
        _park_cars(scene, plot.grown(-3).sides(6.5)[2], 6.5 if scene.chance(0.5) else 2.5)
        scene.borders += plot.sides(0.1)[:2]


def _park_cars(scene: Scene, row: Plot, half_length: float) -> None:
    full = scene.between(0, 0.9)
    bays = row.divided(2.5 if half_length < 3 else 4)
    scene.parking += [bay.part(0, 0, half_length, 1.1, pi / 2) for bay in bays if scene.chance(full)]


def _car_park(scene: Scene, block: Plot) -> None:
    for plot in block.divided(90, 60):
        _level(scene, plot.grown(-2), PAVED, scene.between(-1.5, 1))
        for row in plot.grown(-4).divided(1e3, 8) if scene.chance(0.6) else ():
            _park_cars(scene, row, 2.5)


def _pitch(scene: Scene, block: Plot) -> None:
    """A sports ground or a paddy: as level as a lake."""
    plot = block.grown(-scene.between(3, 10))
    if scene.is_open(plot):
        scene.grade(plot, scene.height(plot.x, plot.y), scene.between(0.3, 0.8), scene.between(-0.006, 0.006))
        scene.claim(plot, PAVED)


def _fields(scene: Scene, block: Plot) -> None:
    for plot in block.divided(scene.scale(60, 300), scene.scale(25, 150)):
        edge = plot.sides(scene.scale(0.2, 2))[0]
        if scene.chance(0.5):
            terrain.dig_ditch(scene, edge, scene.between(0.4, 1.8))
        elif scene.chance(0.5):
            scene.borders.append(edge)
    for x, y in zip(*scene.open_spots(block, 0.4), strict=True):
        barn = Plot(x, y, scene.between(0, pi), scene.between(8, 30), scene.between(5, 12))
        buildings.add_house(scene, barn, scene.between(2.5, 6), "gable", scene.between(0.2, 0.8))


@dataclass(frozen=True)
class LandUse:
    """Densities are upper limits, per hectare."""

    build: Callable[[Scene, Plot], None] | None = None
    trees: float = 0
    shrubs: float = 0
    clutter: float = 0
    crops: float = 0  # the chance of an even crop
    weeds: float = 0  # and of wild growth
    in_rows: bool = False
    is_urban: bool = False
    grow: Callable[[Scene, Plot], None] | None = None  # plants of its own, once all is built


LAND_USES = {
    "houses": LandUse(_houses, trees=90, shrubs=250, clutter=50, weeds=0.3, is_urban=True),
    "courtyards": LandUse(_courtyards, trees=90, shrubs=150, clutter=80, weeds=0.2, is_urban=True),
    "high-rises": LandUse(_high_rises, trees=60, shrubs=100, clutter=30, is_urban=True),
    "halls": LandUse(_halls, trees=40, shrubs=60, clutter=60, weeds=0.2, is_urban=True),
    "plazas": LandUse(_plazas, trees=40, shrubs=60, clutter=40, is_urban=True),
    "car park": LandUse(_car_park, trees=50, shrubs=60, clutter=20, is_urban=True),
    "pitch": LandUse(_pitch, trees=60, clutter=3),
    "park": LandUse(trees=80, shrubs=100, clutter=10, weeds=0.2, is_urban=True),
    "fields": LandUse(_fields, trees=3, shrubs=6, crops=0.35, weeds=0.2),
    "orchard": LandUse(in_rows=True, weeds=0.2),
    "terraces": LandUse(terrain.terrace, trees=70, shrubs=200, weeds=0.4),
    "wood": LandUse(trees=700, shrubs=600, weeds=0.6),
    "scrub": LandUse(trees=25, shrubs=900, weeds=0.7),
    "bare": LandUse(trees=4, shrubs=20, weeds=0.2),
    "heaps": LandUse(terrain.heap_earth, trees=8, shrubs=60, clutter=8, weeds=0.3),
    "quarry": LandUse(terrain.dig_quarry, trees=8, shrubs=50, weeds=0.2),
    "podiums": LandUse(complexes.add_podium, trees=40, shrubs=40, clutter=40, is_urban=True),
    "mall": LandUse(complexes.add_mall, trees=20, shrubs=30, clutter=20, is_urban=True),
    "old town": LandUse(complexes.add_old_town, trees=60, shrubs=60, clutter=40, is_urban=True),
    "station": LandUse(complexes.add_station, clutter=30),
    "warehouse": LandUse(complexes.add_warehouse, trees=2, clutter=2),
    "empty": LandUse(),
    "rainforest": LandUse(grow=forests.grow_rainforest),
    "thicket": LandUse(trees=450, shrubs=600, grow=forests.grow_undergrowth),
    "clear-cut": LandUse(shrubs=500, grow=forests.grow_clear_cut),
}
