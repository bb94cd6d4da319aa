"""Paths as callers give them and as messages show them."""

from os import PathLike
from pathlib import Path
from unicodedata import category

AnyPath = str | PathLike[str]


def shown(path: Path | str) -> str:
    """The path as safe text for a message, with "?" for control characters and for bytes that are not UTF-8."""
    return "".join(letter if _is_visible_or_space(letter) else "?" for letter in str(path))


def _is_visible_or_space(letter: str) -> bool:
    return letter.isprintable() or category(letter) == "Zs"
