"""ASPRS class codes and their names."""

from collections.abc import Sequence

from api_schemas.model_card import ModelClass

CODE_COUNT = 256  # a code is one byte

NEVER_CLASSIFIED = 0
OTHER = 1
GROUND = 2
LOW_VEGETATION = 3
MEDIUM_VEGETATION = 4
HIGH_VEGETATION = 5
BUILDING = 6
LOW_NOISE = 7
WATER = 9
OVERLAP = 12
WIRE = 14
TOWER = 15
BRIDGE = 17
HIGH_NOISE = 18

KEPT = (LOW_NOISE, OVERLAP, HIGH_NOISE)  # someone set these points aside on purpose
# A model class that is `by_height` is written as one of these, by the point's height above the ground.
SPLIT_BY_HEIGHT = {
    HIGH_VEGETATION: (LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION),
    LOW_NOISE: (LOW_NOISE, HIGH_NOISE),
}

_NAMES = {
    0: "never classified",
    1: "other",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    12: "overlap",
    13: "guard wire",
    14: "wire",
    15: "tower",
    16: "wire connector",
    17: "bridge",
    18: "high noise",
}


def class_names(classes: Sequence[ModelClass] = ()) -> list[str]:
    """The name of each code: a model's own, or else the standard's."""
    names = _NAMES | {entry.code: entry.name for entry in classes if not entry.by_height}
    return [names.get(code, f"class {code}") for code in range(CODE_COUNT)]


def kept_codes(classes: Sequence[ModelClass]) -> list[int]:
    """The codes that input points keep by default: `KEPT`, less any that the model learned as ordinary classes."""
    learned = {code for entry in classes for code in entry.source_codes}
    return [code for code in KEPT if code not in learned]


def written_codes(entry: ModelClass) -> tuple[int, ...]:
    """The codes that points of a model's class may get."""
    if entry.by_height and entry.code in SPLIT_BY_HEIGHT:
        return SPLIT_BY_HEIGHT[entry.code]
    return (entry.code,)


def has_noise(classes: Sequence[ModelClass]) -> bool:
    """Whether a model labels low and high noise."""
    return any(entry.code == LOW_NOISE and entry.by_height for entry in classes)
