"""Forests in which few pulses reach the ground."""

from model_export.simulation import plants
from model_export.simulation.plants import Stand
from model_export.simulation.plot import Plot
from model_export.simulation.scene import Scene


def grow_rainforest(scene: Scene, block: Plot) -> None:
    """A closed canopy over two lower storeys, through which about one pulse in a hundred reaches the ground."""
    canopy = Stand(height=scene.uniform(14, 36), conifer_share=0, closure=scene.uniform(0.6, 1))
    canopy_count = block.hectares * scene.uniform(3000, 6000) / canopy.height  # tall trees stand further apart
    plants.add_trees(scene, scene.open_spots(block, canopy_count), canopy)

    understorey = Stand(
        height=canopy.height * scene.uniform(0.25, 0.5),
        conifer_share=0,
        closure=canopy.closure * scene.uniform(0.5, 1),
    )
    understorey_count = block.hectares * scene.uniform(100, 500)
    plants.add_trees(scene, scene.open_spots(block, understorey_count), understorey)

    shrub_spots = scene.open_spots(block, count=block.hectares * scene.uniform(200, 1200))
    plants.add_shrubs(scene, shrub_spots, height=scene.uniform(1.2, 3), closure=0.4)
    if scene.chance(0.6):
        grow_undergrowth(scene, block)


def grow_undergrowth(scene: Scene, block: Plot) -> None:
    """Ferns and brambles over nearly all of the floor."""
    patches = 1.2 + 0.25 * scene.noise(20) + 0.3 * scene.fine_noise(2.5)
    plants.add_herbs(scene, block, height=scene.log_uniform(0.4, 2), patches=patches, cover=scene.uniform(0.6, 0.97))


def grow_clear_cut(scene: Scene, block: Plot) -> None:
    """Brush under a few tall conifers, which look much like masts."""
    stand = Stand(height=scene.uniform(20, 45), conifer_share=1, closure=scene.uniform(0.2, 0.7))
    spots = scene.open_spots(block, count=block.hectares * scene.log_uniform(5, 60))
    plants.add_trees(scene, spots, stand)
    grow_undergrowth(scene, block)
