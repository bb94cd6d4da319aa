"""Whole scenes: land, water, roads and blocks, and then what stands and grows on them."""

from dataclasses import replace

import numpy as np

from model_export.simulation import furniture, plants, roads, terrain, water
from model_export.simulation.land_use import LAND_USES, LandUse
from model_export.simulation.landscape import Landscape
from model_export.simulation.plants import Stand
from model_export.simulation.plot import RIGHT_ANGLE, Plot
from model_export.simulation.power_lines import add_power_line
from model_export.simulation.scene import Scene


def build_scene(landscape: Landscape, size: float, rng: np.random.Generator) -> Scene:
    """A random scene of this landscape, `size` metres square."""
    scene = Scene(size, rng)
    _shape_land(scene, landscape)
    blocks = _lay_out_blocks(scene, landscape)
    uses = _pick_uses(scene, landscape, len(blocks))
    if scene.chance(landscape.pylons):
        add_power_line(scene, is_high_voltage=True)
    if scene.chance(0.25):
        add_power_line(scene, is_high_voltage=False)
    for block, use in zip(blocks, uses, strict=True):
        if use.build:
            use.build(scene, block)
        if use.is_urban and scene.chance(landscape.street_wires):
            _add_street_wires(scene, block)
    _add_plants_and_furniture(scene, blocks, uses)
    return scene


def _shape_land(scene: Scene, landscape: Landscape) -> None:
    slope = scene.log_uniform(*landscape.slopes)
    terrain.raise_hills(scene, slope, is_smooth=scene.chance(landscape.smooth))
    if scene.chance(landscape.cliffs):
        terrain.cut_cliffs(scene)
    if scene.chance(landscape.coast):
        water.add_coast(scene)
    if scene.chance(landscape.lake):
        water.add_lake(scene)
    if scene.chance(landscape.river):
        water.add_river(scene)
    if scene.chance(landscape.highway):
        roads.lay_highway(scene)


def _lay_out_blocks(scene: Scene, landscape: Landscape) -> list[Plot]:
    """Blocks that cover the scene and reach a little past its edges."""
    middle = scene.size / 2
    half_length = middle + scene.uniform(0, 30)
    half_width = middle + scene.uniform(0, 30)
    whole = Plot(x=middle, y=middle, heading=0, half_length=half_length, half_width=half_width)
    block_length = scene.log_uniform(*landscape.block_lengths)
    return _divide(scene, whole, block_length, landscape.streets)


def _divide(scene: Scene, plot: Plot, block_length: float, street_chance: float) -> list[Plot]:
    """Cut the plot in two until its parts are short enough, laying streets along some of the cuts."""
    plot = plot.lengthwise()
    if 2 * plot.half_length < block_length * scene.uniform(0.8, 1.3):
        return [plot]
    along = plot.half_length * scene.uniform(-0.3, 0.3)
    street_half_width = 0.0
    if scene.chance(street_chance):
        street_half_width = scene.log_uniform(2.5, 8)
        street = plot.part(along=along, half_length=plot.half_width + 2, half_width=street_half_width, turn=RIGHT_ANGLE)
        roads.lay_street(scene, street, parking_chance=0.6 * street_chance)
    blocks = []
    for part in plot.cut(along, gap=street_half_width):
        blocks += _divide(scene, part, block_length, street_chance)
    return blocks


def _pick_uses(scene: Scene, landscape: Landscape, count: int) -> list[LandUse]:
    weights = np.array(list(landscape.uses.values()))
    names = scene.rng.choice(list(landscape.uses), count, p=weights / weights.sum())
    return [LAND_USES[name] for name in names]


def _add_street_wires(scene: Scene, block: Plot) -> None:
    """Poles and wires along one side of a block, among street trees."""
    verge = scene.random_side(block, half_width=0.5)
    add_power_line(scene, is_high_voltage=False, route=verge)
    stand = Stand.random(scene, closure=scene.uniform(0, 1))
    stand = replace(stand, height=scene.uniform(6, 16))
    spacing = scene.log_uniform(8, 40)
    spots = scene.open_spots(verge.grown(3), count=2 * verge.half_length / spacing)
    plants.add_trees(scene, spots, stand)


def _add_plants_and_furniture(scene: Scene, blocks: list[Plot], uses: list[LandUse]) -> None:
    closure = scene.uniform(0, 1)  # the season: from bare twigs to full leaf
    hedge_chance = scene.uniform(0.1, 0.8)
    lushness = scene.uniform(0.15, 1)  # scales the numbers of shrubs and of urban trees
    weed_patches = 0.7 * scene.noise(25) + 0.7 * scene.fine_noise(4)
    for block, use in zip(blocks, uses, strict=True):
        stand = Stand.random(scene, closure)
        if use.grow:
            use.grow(scene, block)
        _plant_trees_and_shrubs(scene, block, use, stand, lushness)
        if use.is_orchard:
            plants.add_orchard(scene, block.shrunk(3), stand.closure)
        if scene.chance(use.crops):
            plants.add_herbs(scene, block.shrunk(3), height=scene.log_uniform(0.3, 2.8))
        elif scene.chance(use.weeds):
            plants.add_herbs(scene, block, height=scene.log_uniform(0.2, 1.5), patches=weed_patches)
        furniture.add_clutter(scene, block.grown(3), count=block.hectares * use.clutter * scene.uniform(0, 1))
    for line in scene.borders:
        if scene.chance(hedge_chance):
            plants.add_hedge(scene, line, closure)
        else:
            furniture.add_fence(scene, line)
    for bay in scene.parking:
        furniture.add_vehicle(scene, bay)


def _plant_trees_and_shrubs(scene: Scene, block: Plot, use: LandUse, stand: Stand, lushness: float) -> None:
    if use.is_urban:
        tallest = scene.uniform(6, 20)
        stand = replace(stand, height=min(stand.height, tallest), conifer_share=stand.conifer_share / 2)
    stocking = min(12 / stand.height, 1.5) * scene.uniform(0.3, 1)  # tall trees stand further apart
    if use.is_urban:
        stocking *= lushness
    tree_spots = scene.open_spots(block.grown(3), count=block.hectares * use.trees * stocking)
    plants.add_trees(scene, tree_spots, stand)

    shrub_spots = scene.open_spots(block, count=block.hectares * use.shrubs * lushness * scene.uniform(0, 1))
    plants.add_shrubs(scene, shrub_spots, height=scene.log_uniform(0.8, 3.5), closure=stand.closure)

    if scene.chance(0.3):  # an avenue or a windbreak
        edge = scene.random_side(block, half_width=1)
        spacing = scene.log_uniform(2, 10)
        plants.add_trees(scene, scene.open_spots(edge, count=2 * edge.half_length / spacing), stand)
