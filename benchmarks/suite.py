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
    name: str
    tile: str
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
    parser, cases = argparse.ArgumentParser(description=description), ", ".join(case.name for case in CASES)
    parser.add_argument("tiles", nargs="*", help=f"your own files, or cases of the suite: {cases}")
    parser.add_argument("--repeats", type=int, default=3, help="for your own files")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cache", type=Path, default=Path(".bench"), help="keeps the suite's 3 GB of files")
    return parser


def chosen_tiles(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, usual: list[str]
) -> list[tuple[Path, int]]:
    """Each file with its repeats. If none is named, the `usual` cases, or else all."""
    named = [case.name for case in CASES if case.name in arguments.tiles]
    tiles = [(Path(name), arguments.repeats) for name in arguments.tiles if name not in named]
    if named or not tiles:
        if not (test_data := Path(os.environ.get("TILELABEL_TEST_DATA", ""))).joinpath("airborne").is_dir():
            parser.error("name your own files, or the folder of real tiles in TILELABEL_TEST_DATA")
        tiles += build(test_data, arguments.cache, named or usual)
    return tiles


def build(test_data: Path, folder: Path, names: list[str]) -> Iterator[tuple[Path, int]]:
    """Make each case's file unless `folder` has it, and give it with its repeats."""
    folder.mkdir(parents=True, exist_ok=True)
    for case in CASES:
        path, partial = folder / case.name, folder / f"partial-{case.name}".replace(".ply", ".las")
        if names and case.name not in names:
            continue
        if not path.exists():
            mosaic = [sys.executable, test_data.parent / "tools/mosaic.py", test_data / "airborne" / case.tile]
            subprocess.run([*mosaic, str(case.side), partial], check=True)
            if path.suffix == ".ply":
                write_ply(partial, xyz_columns(laspy.read(partial).xyz))
            elif path.stem == "shuffled":
                las = laspy.read(partial)
                las[np.random.default_rng(0).permutation(len(las.points))].write(partial)
            elif path.stem == "corridor":
                _unroll(laspy.read(partial)).write(partial)
            partial.rename(path)
        yield path, case.repeats


def _unroll(las: laspy.LasData) -> laspy.LasData:
    """Cut a square into strips, and lay them end to end."""
    strip, across = np.divmod(las.y - las.header.mins[1], CORRIDOR_WIDTH)
    las.x, las.y = las.x + strip * np.ptp(las.x), las.header.mins[1] + across
    return las[np.argsort(strip, kind="stable")]
