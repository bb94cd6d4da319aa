"""The inputs of `make bench`: real tiles, repeated up to the size wanted."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np

from tests.support.clouds import write_ply, xyz_columns

CORRIDOR_WIDTH = 40  # metres


class Case(NamedTuple):
    """A benchmark file, made as a square mosaic of one real tile."""

    name: str
    tile: str  # under airborne/ in the test data
    side: int  # the mosaic has side x side tiles
    repeats: int = 1


CASES = [
    Case("small.laz", "val/france_suburb.laz", 1, repeats=5),
    Case("usual.laz", "val/france_suburb.laz", 5, repeats=3),
    Case("usual.las", "val/france_suburb.laz", 5),
    Case("usual.ply", "val/france_suburb.laz", 5),
    Case("shuffled.laz", "val/france_suburb.laz", 5),
    Case("sparse.laz", "train/km_0292_6833.laz", 2),
    Case("dense.laz", "train/mnx_crop_2.laz", 8),
    Case("forest.laz", "train/holtalen_a.laz", 3),
    Case("corridor.laz", "val/france_suburb.laz", 5),
    Case("huge.laz", "val/france_suburb.laz", 16),
]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser of the arguments that the benchmarks share."""
    cases = ", ".join(case.name for case in CASES)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tiles", nargs="*", help=f"your own files, or cases of the suite: {cases}")
    parser.add_argument("--repeats", type=int, default=3, help="for your own files")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cache", type=Path, default=Path(".bench"), help="keeps the suite's 3 GB of files")
    return parser


def chosen_tiles(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, default_cases: list[str]
) -> list[tuple[Path, int]]:
    """Each file to measure, with its number of repeats. If none is named, the `default_cases`, or else all cases."""
    case_names = [case.name for case in CASES if case.name in arguments.tiles]
    tiles = [(Path(name), arguments.repeats) for name in arguments.tiles if name not in case_names]
    if case_names or not tiles:
        test_data = Path(os.environ.get("TILELABEL_TEST_DATA", ""))
        if not (test_data / "airborne").is_dir():
            parser.error("name your own files, or the folder of real tiles in TILELABEL_TEST_DATA")
        tiles += build(test_data, arguments.cache, case_names or default_cases)
    return tiles


def result_suffix(tile: Path) -> str:
    return ".laz" if tile.suffix == ".laz" else ".las"


def build(test_data: Path, folder: Path, names: list[str]) -> Iterator[tuple[Path, int]]:
    """Yield the file and repeats of each named case, or of all. A file that `folder` lacks is made first."""
    folder.mkdir(parents=True, exist_ok=True)
    for case in CASES:
        if names and case.name not in names:
            continue
        path = folder / case.name
        if not path.exists():
            _write_case(case, test_data, path)
        yield path, case.repeats


def _write_case(case: Case, test_data: Path, path: Path) -> None:
    partial = path.with_name(f"partial-{case.name}".replace(".ply", ".las"))  # the mosaic tool writes no PLY
    mosaic_tool = test_data.parent / "tools/mosaic.py"
    tile = test_data / "airborne" / case.tile
    subprocess.run([sys.executable, mosaic_tool, tile, str(case.side), partial], check=True)
    if path.suffix == ".ply":
        write_ply(partial, xyz_columns(laspy.read(partial).xyz))
    elif path.stem == "shuffled":
        las = laspy.read(partial)
        permutation = np.random.default_rng(0).permutation(len(las.points))
        las[permutation].write(partial)
    elif path.stem == "corridor":
        _as_corridor(laspy.read(partial)).write(partial)
    partial.rename(path)


def _as_corridor(las: laspy.LasData) -> laspy.LasData:
    """Cut a square into strips, and lay them end to end."""
    south = las.header.mins[1]
    strip, y_in_strip = np.divmod(las.y - south, CORRIDOR_WIDTH)
    las.x = las.x + strip * np.ptp(las.x)
    las.y = south + y_in_strip
    return las[np.argsort(strip, kind="stable")]
