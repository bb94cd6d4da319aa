"""Compiling the numba kernels, or loading them from their cache, before a real file needs them."""

import tempfile
from functools import cache
from pathlib import Path

import tilelabel

_PROPERTIES = "".join(f"property float {name}\n" for name in ("x", "y", "z", "classification"))
_GROUND_POINT = f"ply\nformat ascii 1.0\nelement vertex 1\n{_PROPERTIES}end_header\n5 5 5 2\n"


@cache
def warm_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "point.ply")
        source.write_text(_GROUND_POINT, encoding="ascii")
        tilelabel.label(source, source.with_suffix(".copc.laz"), device="cpu", keep_classes=2, height_above_ground=True)


if __name__ == "__main__":
    warm_up()
