"""Paths as callers give them and as messages show them."""

from os import PathLike
from pathlib import Path
from unicodedata import category

AnyPath = str | PathLike[str]


def shown(path: Path | str) -> str:
    """A name on disk need not be UTF-8, and may hold a terminal's control characters."""
    return "".join(letter if letter.isprintable() or category(letter) == "Zs" else "?" for letter in str(path))
