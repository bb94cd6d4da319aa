"""Compiling the numba kernels, or loading them from their cache, before a real file needs them."""

import tempfile
from functools import cache
from pathlib import Path

import tilelabel

_ONE_GROUND_POINT = """\
ply
format ascii 1.0
element vertex 1
property float x
property float y
property float z
property float classification
end_header
5 5 5 2
"""


@cache
def warm_up() -> None:
    """Label one point, with options that reach the kernels for heights and COPC too."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "point.ply")
        source.write_text(_ONE_GROUND_POINT, encoding="ascii")
        tilelabel.label(source, source.with_suffix(".copc.laz"), device="cpu", keep_classes=2, height_above_ground=True)


if __name__ == "__main__":
    warm_up()
