"""The kinds of landscape that can be simulated."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Landscape:
    """The ranges and probabilities from which a scene is drawn."""

    slopes: tuple[float, float]  # the range of the land's mean slope, as rise over run
    block_lengths: tuple[float, float]  # the range of a block's longer side, in metres
    uses: dict[str, float]  # how often blocks have each of `LAND_USES`, as relative weights

    # Probabilities for each block:
    streets: float  # that a street parts it from its neighbour
    street_wires: float = 0.1  # that poles and wires line it, if it is urban

    # Probabilities for the scene:
    lake: float = 0.1
    river: float = 0.15
    highway: float = 0.3
    cliffs: float = 0
    pylons: float = 0.15
    coast: float = 0
    smooth: float = 0.05  # that the land has no small relief

    # What a training scene needs to show what is particular to this landscape:
    least_size: float = 0  # metres
    least_density: float = 0  # pulses per m²


LANDSCAPES = {
    "village": Landscape(
        slopes=(0.01, 0.15),
        block_lengths=(70, 150),
        uses={"houses": 7, "fields": 1, "wood": 1, "orchard": 0.5, "park": 1},
        streets=0.9,
        street_wires=0.5,
    ),
    "city": Landscape(
        slopes=(0.003, 0.12),
        block_lengths=(70, 200),
        uses={"courtyards": 6, "high-rises": 2.5, "halls": 1.5, "park": 1, "car park": 1, "plazas": 0.7, "houses": 1},
        streets=1,
        river=0.3,
        highway=0.45,
        pylons=0.03,
    ),
    "industry": Landscape(
        slopes=(0.003, 0.08),
        block_lengths=(110, 500),
        uses={"halls": 7, "car park": 1.5, "heaps": 1, "sports ground": 0.6, "scrub": 0.5, "wood": 0.5},
        streets=0.9,
        highway=0.5,
        pylons=0.25,
    ),
    "hill-town": Landscape(
        slopes=(0.15, 0.65),
        block_lengths=(55, 130),
        uses={"houses": 6, "courtyards": 1.5, "high-rises": 1.2, "plazas": 1.2, "terraces": 2, "wood": 1.5, "scrub": 1},
        streets=0.7,
        river=0.03,
        highway=0.6,
        cliffs=0.25,
        pylons=0.05,
    ),
    "polder": Landscape(
        slopes=(0.001, 0.012),
        block_lengths=(100, 300),
        uses={"fields": 7, "houses": 1, "wood": 1, "sports ground": 1, "orchard": 0.7, "halls": 0.5},
        streets=0.4,
        lake=0.4,
        river=0.6,
        pylons=0.4,
    ),
    "hills": Landscape(
        slopes=(0.04, 0.4),
        block_lengths=(90, 300),
        uses={
            "wood": 4,
            "fields": 3,
            "scrub": 2,
            "terraces": 1.3,
            "quarry": 1.2,
            "houses": 1,
            "orchard": 0.6,
            "heaps": 0.5,
        },
        streets=0.25,
        lake=0.4,
        river=0.25,
        highway=0.5,
        cliffs=0.3,
        pylons=0.3,
    ),
    "alpine": Landscape(
        slopes=(0.3, 1.1),
        block_lengths=(100, 300),
        uses={"wood": 4, "bare": 3, "scrub": 2, "houses": 0.5, "quarry": 0.3},
        streets=0.05,
        lake=0.3,
        river=0.05,
        cliffs=0.8,
    ),
    "downtown": Landscape(
        slopes=(0.003, 0.07),
        block_lengths=(90, 260),
        uses={"podiums": 6, "mall": 2, "station": 1.2, "high-rises": 1, "plazas": 1, "car park": 0.5, "park": 0.5},
        streets=1,
        lake=0.03,
        highway=0.2,
        pylons=0,
        least_size=270,
    ),
    "old-town": Landscape(
        slopes=(0.003, 0.25),
        block_lengths=(60, 170),
        uses={"old town": 7, "courtyards": 1, "podiums": 0.7, "plazas": 0.7, "park": 0.5},
        streets=0.8,
        lake=0.03,
        highway=0.05,
        pylons=0,
    ),
    "logistics": Landscape(
        slopes=(0.001, 0.02),
        block_lengths=(500, 1100),
        uses={"warehouse": 6, "mall": 1.5},
        streets=1,
        lake=0,
        river=0,
        highway=0,
        pylons=0,
        smooth=0.5,
        least_size=700,
    ),
    "plain": Landscape(
        slopes=(0.0005, 0.05),
        block_lengths=(150, 500),
        uses={"empty": 6, "fields": 1.5, "bare": 1, "car park": 0.7, "sports ground": 0.5, "park": 0.7, "halls": 0.5},
        streets=0.15,
        lake=0.15,
        river=0.1,
        highway=0.15,
        cliffs=0.3,
        smooth=0.8,
    ),
    "coast": Landscape(
        slopes=(0.003, 0.15),
        block_lengths=(100, 400),
        uses={"empty": 4, "bare": 1, "scrub": 2, "houses": 1.5, "wood": 1, "fields": 1},
        streets=0.1,
        lake=0,
        river=0,
        highway=0,
        pylons=0,
        coast=1,
        smooth=0.65,
    ),
    "forest": Landscape(
        slopes=(0.05, 0.8),
        block_lengths=(120, 400),
        uses={"rainforest": 5, "thicket": 3, "clear-cut": 1},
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
