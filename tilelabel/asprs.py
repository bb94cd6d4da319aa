"""ASPRS class codes."""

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


def class_name(code: int) -> str:
    return _NAMES.get(code, f"class {code}")
