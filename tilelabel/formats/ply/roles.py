"""Which property of a PLY file plays which role, such as `z` or `classification`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

# The usual names for each role, as `plain_name` spells them, the most specific first.
_USUAL_NAMES = {
    "classification": ("classification", "class", "label", "semclass"),
    "return_number": ("returnnumber",),
    "number_of_returns": ("numberofreturns",),
    "withheld": ("withheld",),
    "intensity": ("intensity", "reflectance"),
    "red": ("red", "diffusered", "r"),
    "green": ("green", "diffusegreen", "g"),
    "blue": ("blue", "diffuseblue", "b"),
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
}
MAX_QUOTED_CHARACTERS = 200  # of a list of names in a message


class Roles(NamedTuple):
    fields: dict[str, str]  # the property for each role that has one
    # The property whose classes are kept or replaced. One that is merely named `label` or `class` serves as a
    # reference, but need not hold ASPRS codes, so it does not count.
    class_property: str | None


def plain_name(name: str) -> str:
    """A property's name without the letter case, separators and prefix that differ between writers."""
    return re.sub(r"^scalar_|[_ -]", "", name.lower())


def assign_roles(names: list[str], chosen_names: Mapping[str, str]) -> Roles:
    """Roles for the properties with these `names`: those chosen, then the usual ones. Raises ValueError."""
    by_plain_name = _index_by_plain_name(names)
    chosen = {}
    for role, name in chosen_names.items():
        if plain_name(name) not in by_plain_name:
            listed = " ".join(names)[:MAX_QUOTED_CHARACTERS]
            raise ValueError(f"ply_fields names {name!r}, and its vertices have only {listed!r}")
        chosen[role] = name if name in names else by_plain_name[plain_name(name)]

    unchosen = {plain: name for plain, name in by_plain_name.items() if name not in chosen.values()}
    fields = {}
    for role, usual_names in _USUAL_NAMES.items():
        present = [unchosen[plain] for plain in usual_names if plain in unchosen]
        if present:
            fields[role] = present[0]
    fields |= chosen

    missing = [axis for axis in "xyz" if axis not in fields]
    if missing:
        raise ValueError(f"its vertices have no {' or '.join(missing)}")
    if len(set(fields.values())) < len(fields):
        raise ValueError("ply_fields gives one property two roles")
    return Roles(fields, class_property=chosen.get("classification") or unchosen.get("classification"))


def _index_by_plain_name(names: list[str]) -> dict[str, str]:
    """Of several spellings, the one that is plain already wins, and then the first."""
    index: dict[str, str] = {}
    for name in names:
        plain = plain_name(name)
        if plain not in index or name == plain:
            index[plain] = name
    return index
