"""ASPRS class codes."""

from collections.abc import Sequence

from api_schemas.model_card import ModelClass

NEVER_CLASSIFIED = 0
OTHER = 1
GROUND = 2
LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION = 3, 4, 5
BUILDING = 6
LOW_NOISE, HIGH_NOISE = 7, 18
WATER = 9
OVERLAP = 12
WIRE, TOWER = 14, 15
BRIDGE = 17

KEPT = (LOW_NOISE, OVERLAP, HIGH_NOISE)  # someone set these points aside on purpose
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
    return [names.get(code, f"class {code}") for code in range(256)]


def kept_codes(classes: Sequence[ModelClass]) -> list[int]:
    """In a class map of the user's own, 7, 12 and 18 may be classes like any other."""
    return [code for code in KEPT if not any(code in entry.source_codes for entry in classes)]


def written_codes(entry: ModelClass) -> tuple[int, ...]:
    return SPLIT_BY_HEIGHT.get(entry.code, (entry.code,)) if entry.by_height else (entry.code,)


def has_noise(classes: Sequence[ModelClass]) -> bool:
    return any(entry.code == LOW_NOISE and entry.by_height for entry in classes)
