"""Compiling the numba kernels, or loading them from their cache, before a real file needs them."""

import tempfile
from functools import cache
from pathlib import Path

import tilelabel

_ONE_POINT = "ply\nformat ascii 1.0\nelement vertex 1\n{}end_header\n5 5 5\n"


@cache
def warm_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "point.ply")
        source.write_text(_ONE_POINT.format("".join(f"property float {axis}\n" for axis in "xyz")), encoding="ascii")
        tilelabel.label(source, source.with_suffix(".las"), device="cpu")


if __name__ == "__main__":
    warm_up()
