"""The uses that a block can have, with what is built and what grows on each."""

from collections.abc import Callable
from dataclasses import dataclass

from model_export.simulation import complexes, forests, sites, terrain
from model_export.simulation.plot import Plot
from model_export.simulation.scene import Scene


@dataclass(frozen=True)
class LandUse:
    build: Callable[[Scene, Plot], None] | None = None  # adds the block's earthworks and buildings
    grow: Callable[[Scene, Plot], None] | None = None  # adds plants of its own, once all blocks are built

    # Numbers per hectare, which random factors then scale, mostly down:
    trees: float = 0
    shrubs: float = 0
    clutter: float = 0

    crops: float = 0  # the probability of an even crop
    weeds: float = 0  # the probability of wild growth, where there is no crop
    is_orchard: bool = False
    is_urban: bool = False  # has fewer and lower trees, and may have wires along its street


LAND_USES = {
    "houses": LandUse(build=sites.add_houses, trees=90, shrubs=250, clutter=50, weeds=0.3, is_urban=True),
    "courtyards": LandUse(build=sites.add_courtyards, trees=90, shrubs=150, clutter=80, weeds=0.2, is_urban=True),
    "high-rises": LandUse(build=sites.add_high_rises, trees=60, shrubs=100, clutter=30, is_urban=True),
    "halls": LandUse(build=sites.add_halls, trees=40, shrubs=60, clutter=60, weeds=0.2, is_urban=True),
    "plazas": LandUse(build=sites.add_plazas, trees=40, shrubs=60, clutter=40, is_urban=True),
    "car park": LandUse(build=sites.add_car_parks, trees=50, shrubs=60, clutter=20, is_urban=True),
    "sports ground": LandUse(build=sites.add_sports_ground, trees=60, clutter=3),
    "park": LandUse(trees=80, shrubs=100, clutter=10, weeds=0.2, is_urban=True),
    "fields": LandUse(build=sites.add_fields, trees=3, shrubs=6, crops=0.35, weeds=0.2),
    "orchard": LandUse(is_orchard=True, weeds=0.2),
    "terraces": LandUse(build=terrain.cut_terraces, trees=70, shrubs=200, weeds=0.4),
    "wood": LandUse(trees=700, shrubs=600, weeds=0.6),
    "scrub": LandUse(trees=25, shrubs=900, weeds=0.7),
    "bare": LandUse(trees=4, shrubs=20, weeds=0.2),
    "heaps": LandUse(build=terrain.heap_earth, trees=8, shrubs=60, clutter=8, weeds=0.3),
    "quarry": LandUse(build=terrain.dig_quarry, trees=8, shrubs=50, weeds=0.2),
    "podiums": LandUse(build=complexes.add_podium, trees=40, shrubs=40, clutter=40, is_urban=True),
    "mall": LandUse(build=complexes.add_mall, trees=20, shrubs=30, clutter=20, is_urban=True),
    "old town": LandUse(build=complexes.add_old_town, trees=60, shrubs=60, clutter=40, is_urban=True),
    "station": LandUse(build=complexes.add_station, clutter=30),
    "warehouse": LandUse(build=complexes.add_warehouse, trees=2, clutter=2),
    "empty": LandUse(),
    "rainforest": LandUse(grow=forests.grow_rainforest),
    "thicket": LandUse(trees=450, shrubs=600, grow=forests.grow_undergrowth),
    "clear-cut": LandUse(shrubs=500, grow=forests.grow_clear_cut),
}
