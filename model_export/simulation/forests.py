"""Stands whose floor is hard to find."""

from model_export.simulation import plants
from model_export.simulation.scene import Plot, Scene

HECTARE = 1e4  # m²


def grow_rainforest(scene: Scene, block: Plot) -> None:
    """A closed canopy over two lower storeys, through which about one pulse in a hundred reaches the ground."""
    hectares = block.area / HECTARE
    height = scene.between(14, 36)
    closure = scene.between(0.6, 1)
    canopy = plants.Flora(height, conifers=0, closure=closure)
    plants.add_trees(scene, *scene.open_spots(block, hectares * scene.between(3000, 6000) / height), canopy)
    understorey = plants.Flora(height * scene.between(0.25, 0.5), conifers=0, closure=closure * scene.between(0.5, 1))
    plants.add_trees(scene, *scene.open_spots(block, hectares * scene.between(100, 500)), understorey)
    plants.add_shrubs(scene, *scene.open_spots(block, hectares * scene.between(200, 1200)), scene.between(1.2, 3), 0.4)
    if scene.chance(0.6):
        grow_undergrowth(scene, block)


def grow_undergrowth(scene: Scene, block: Plot) -> None:
    """Ferns and brambles over nearly all of the floor."""
    patches = 1.2 + 0.25 * scene.noise(20) + 0.3 * scene.noise(max(2.5, 3 * scene.cell))
    plants.sow(scene, block, scene.scale(0.4, 2), patches, cover=scene.between(0.6, 0.97))


def grow_clear_cut(scene: Scene, block: Plot) -> None:
    """Brush under a few tall conifers, which look much like masts."""
    flora = plants.Flora(scene.between(20, 45), conifers=1, closure=scene.between(0.2, 0.7))
    plants.add_trees(scene, *scene.open_spots(block, block.area / HECTARE * scene.scale(5, 60)), flora)
    grow_undergrowth(scene, block)
