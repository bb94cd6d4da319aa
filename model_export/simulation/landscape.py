"""Whole scenes: land, water, roads, blocks, and then what grows and stands on them."""

from dataclasses import dataclass, replace

import numpy as np

from model_export.simulation import furniture, plants, roads, terrain
from model_export.simulation.land_use import LAND_USES, LandUse
from model_export.simulation.power_lines import add_power_line
from model_export.simulation.scene import Plot, Scene

HECTARE = 1e4


@dataclass(frozen=True)
class Landscape:
    slopes: tuple[float, float]
    blocks: tuple[float, float]  # the range of a block's longest side, in metres
    uses: dict[str, float]  # weights
    streets: float  # the rest are chances
    lake: float = 0.1
    river: float = 0.15
    highway: float = 0.3
    cliffs: float = 0
    pylons: float = 0.15
    coast: float = 0
    smooth: float = 0.05
    street_wires: float = 0.1
    least_size: float = 0  # metres that a scene needs to show what is particular to it
    least_density: float = 0  # pulses per m², likewise


LANDSCAPES = {
    "village": Landscape(
        (0.01, 0.15),
        (70, 150),
        {"houses": 7, "fields": 1, "wood": 1, "orchard": 0.5, "park": 1},
        streets=0.9,
        street_wires=0.5,
    ),
    "city": Landscape(
        (0.003, 0.12),
        (70, 200),
        {"courtyards": 6, "high-rises": 2.5, "halls": 1.5, "park": 1, "car park": 1, "plazas": 0.7, "houses": 1},
        streets=1,
        river=0.3,
        highway=0.45,
        pylons=0.03,
    ),
    "industry": Landscape(
        (0.003, 0.08),
        (110, 500),
        {"halls": 7, "car park": 1.5, "heaps": 1, "pitch": 0.6, "scrub": 0.5, "wood": 0.5},
        streets=0.9,
        highway=0.5,
        pylons=0.25,
    ),
    "hill-town": Landscape(
        (0.15, 0.65),
        (55, 130),
        {"houses": 6, "courtyards": 1.5, "high-rises": 0.7, "plazas": 0.4, "terraces": 2, "wood": 1.5, "scrub": 1},
        streets=0.7,
        river=0.03,
        highway=0.6,
        cliffs=0.25,
        pylons=0.05,
    ),
    "polder": Landscape(
        (0.001, 0.012),
        (100, 300),
        {"fields": 7, "houses": 1, "wood": 1, "pitch": 1, "orchard": 0.7, "halls": 0.5},
        streets=0.4,
        lake=0.4,
        river=0.6,
        pylons=0.4,
    ),
    "hills": Landscape(
        (0.04, 0.4),
        (90, 300),
        {"wood": 4, "fields": 3, "scrub": 2, "terraces": 1.3, "quarry": 1.2, "houses": 1, "orchard": 0.6, "heaps": 0.5},
        streets=0.25,
        lake=0.4,
        river=0.25,
        highway=0.5,
        cliffs=0.3,
        pylons=0.3,
    ),
    "alpine": Landscape(
        (0.3, 1.1),
        (100, 300),
        {"wood": 4, "bare": 3, "scrub": 2, "houses": 0.5, "quarry": 0.3},
        streets=0.05,
        lake=0.3,
        river=0.05,
        cliffs=0.8,
    ),
    "downtown": Landscape(
        (0.003, 0.07),
        (90, 260),
        {"podiums": 6, "mall": 2, "station": 1.2, "high-rises": 1, "plazas": 1, "car park": 0.5, "park": 0.5},
        streets=1,
        lake=0.03,
        highway=0.2,
        pylons=0,
        least_size=270,
    ),
    "old-town": Landscape(
        (0.003, 0.25),
        (60, 170),
        {"old town": 7, "courtyards": 1, "podiums": 0.7, "plazas": 0.7, "park": 0.5},
        streets=0.8,
        lake=0.03,
        highway=0.05,
        pylons=0,
    ),
    "logistics": Landscape(
        (0.001, 0.02),
        (500, 1100),
        {"warehouse": 6, "mall": 1.5},
        streets=1,
        lake=0,
        river=0,
        highway=0,
        pylons=0,
        smooth=0.5,
        least_size=700,
    ),
    "plain": Landscape(
        (0.0005, 0.05),
        (150, 500),
        {"empty": 6, "fields": 1.5, "bare": 1, "car park": 0.7, "pitch": 0.5, "park": 0.7, "halls": 0.5},
        streets=0.15,
        lake=0.15,
        river=0.1,
        highway=0.15,
        cliffs=0.3,
        smooth=0.8,
    ),
    "coast": Landscape(
        (0.003, 0.15),
        (100, 400),
        {"empty": 4, "bare": 1, "scrub": 2, "houses": 1.5, "wood": 1, "fields": 1},
        streets=0.1,
        lake=0,
        river=0,
        highway=0,
        pylons=0,
        coast=1,
        smooth=0.5,
    ),
    "forest": Landscape(
        (0.05, 0.8),
        (120, 400),
        {"rainforest": 5, "thicket": 3, "clear-cut": 1},
        streets=0.02,
        lake=0.03,
        river=0.03,
        highway=0.1,
        cliffs=0.1,
        pylons=0.1,
        smooth=0,
        least_density=3,
    ),
}


def build_scene(landscape: Landscape, size: float, rng: np.random.Generator) -> Scene:
    scene = Scene(size, rng)
    terrain.raise_hills(scene, scene.scale(*landscape.slopes), scene.chance(landscape.smooth))
    for chance, shape in (
        (landscape.cliffs, terrain.cut_cliffs),
        (landscape.coast, terrain.cut_coast),
        (landscape.lake, terrain.flood),
        (landscape.river, terrain.dig_river),
        (landscape.highway, roads.lay_highway),
    ):
        if scene.chance(chance):
            shape(scene)
    whole = Plot(size / 2, size / 2, 0, size / 2 + scene.between(0, 30), size / 2 + scene.between(0, 30))
    blocks = _divide(scene, whole, scene.scale(*landscape.blocks), landscape.streets)
    weights = np.array(list(landscape.uses.values()))
    uses = [LAND_USES[name] for name in rng.choice(list(landscape.uses), len(blocks), p=weights / weights.sum())]
    for is_high_voltage, chance in ((True, landscape.pylons), (False, 0.25)):
        if scene.chance(chance):
            add_power_line(scene, is_high_voltage)
    for block, use in zip(blocks, uses, strict=True):
        if use.build:
            use.build(scene, block)
        if use.is_urban and scene.chance(landscape.street_wires):
            _line_street(scene, block)
    _dress(scene, blocks, uses)
    return scene


def _divide(scene: Scene, plot: Plot, longest: float, streets: float) -> list[Plot]:
    """Halve the plot until its blocks are small enough, laying streets along some of the cuts."""
    plot = plot.lengthwise()
    if 2 * plot.half_length < longest * scene.between(0.8, 1.3):
        return [plot]
    cut, gap = plot.half_length * scene.between(-0.3, 0.3), 0.0
    if scene.chance(streets):
        gap = scene.scale(2.5, 8)
        roads.lay_street(scene, plot.part(cut, 0, plot.half_width + 2, gap, np.pi / 2), parked=0.6 * streets)
    blocks = []
    for side in (-1, 1):
        half_length = (plot.half_length - side * cut - gap) / 2
        half = plot.part(side * (plot.half_length - half_length), 0, half_length, plot.half_width)
        blocks += _divide(scene, half, longest, streets)
    return blocks


def _line_street(scene: Scene, block: Plot) -> None:
    """Poles and wires along one side of a block, among street trees."""
    verge = block.sides(0.5)[scene.rng.integers(4)]
    add_power_line(scene, is_high_voltage=False, route=verge)
    flora = replace(plants.Flora.random(scene, scene.between(0, 1)), height=scene.between(6, 16))
    trees = 2 * verge.half_length / scene.scale(8, 40)
    plants.add_trees(scene, *scene.open_spots(verge.grown(3), trees), flora)


def _dress(scene: Scene, blocks: list[Plot], uses: list[LandUse]) -> None:
    closure, hedges, lushness = scene.between(0, 1), scene.between(0.1, 0.8), scene.between(0.15, 1)
    patches = 0.7 * scene.noise(25) + 0.7 * scene.noise(max(4, 3 * scene.cell))
    for block, use in zip(blocks, uses, strict=True):
        _plant(scene, block, use, plants.Flora.random(scene, closure), lushness, patches)
        furniture.add_clutter(scene, block.grown(3), block.area / HECTARE * use.clutter * scene.between(0, 1))
    for line in scene.borders:
        if scene.chance(hedges):
            plants.add_hedge(scene, line, closure)
        else:
            furniture.add_fence(scene, line)
    for bay in scene.parking:
        furniture.add_vehicle(scene, bay)


def _plant(scene: Scene, block: Plot, use: LandUse, flora: plants.Flora, lushness: float, patches: np.ndarray) -> None:
    hectares = block.area / HECTARE
    if use.grow:
        use.grow(scene, block)
    if use.is_urban:
        flora = replace(flora, height=min(flora.height, scene.between(6, 20)), conifers=flora.conifers / 2)
    crowding = min(12 / flora.height, 1.5) * scene.between(0.3, 1) * (lushness if use.is_urban else 1)
    plants.add_trees(scene, *scene.open_spots(block.grown(3), hectares * use.trees * crowding), flora)
    shrubs = scene.open_spots(block, hectares * use.shrubs * lushness * scene.between(0, 1))
    plants.add_shrubs(scene, *shrubs, scene.scale(0.8, 3.5), flora.closure)
    if scene.chance(0.3):  # an avenue or a windbreak
        edge = block.sides(1)[scene.rng.integers(4)]
        plants.add_trees(scene, *scene.open_spots(edge, 2 * edge.half_length / scene.scale(2, 10)), flora)
    if use.in_rows:
        height = scene.scale(1.5, 6)
        for row in block.grown(-3).divided(1e3, height * scene.between(1.3, 2)):
            line = row.part(0, 0, row.half_length, 0.1)
            plants.add_shrubs(scene, *scene.open_spots(line, 2 * row.half_length / height), height, flora.closure)
    if scene.chance(use.crops):
        plants.sow(scene, block.grown(-3), scene.scale(0.3, 2.8), None)
    elif scene.chance(use.weeds):
        plants.sow(scene, block, scene.scale(0.2, 1.5), patches)
