"""Choosing the writer for an input and an output format, and making outputs appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import lazrs
import numpy as np
import pyproj

from api_schemas.options import PRODUCT_SUFFIXES, SUFFIXES, LabelOptions, OutputFormat, Product
from tilelabel.errors import BadOptionError, OutputError, naming_write_errors
from tilelabel.formats.cloud import PointLabels
from tilelabel.formats.extra_dimensions import Extra, LasRecords
from tilelabel.formats.las.from_ply import PlyAsLas
from tilelabel.formats.las.reader import FIRST_EXTENDED_FORMAT, LEGACY_CLASS_BITS, LasCloud
from tilelabel.formats.las.writer import LasWriter
from tilelabel.formats.opening import Cloud
from tilelabel.formats.ply.from_las import LasAsPly
from tilelabel.formats.ply.writer import relabel_ply
from tilelabel.runtime.progress import Advance

Writer = Callable[[BinaryIO, PointLabels, Advance], None]
_PARTIAL_NAME = ".tilelabel-{}-{}.partial"  # a process id, and a token


def format_of(path: Path) -> OutputFormat:
    for output_format, suffix in SUFFIXES.items():
        if path.name.lower().endswith(suffix):
            return output_format
    raise BadOptionError(f"the output's name must end in .las, .laz, .copc.laz or .ply, and {path.name!r} does not")


def stem_of(path: Path) -> str:
    return path.name[: -len(SUFFIXES[format_of(path)])]


def check_codes(cloud: Cloud, output_format: OutputFormat, highest_code: int) -> None:
    """A class is never wrapped to fit."""
    if isinstance(cloud, LasCloud):
        if output_format in ("ply", "copc") or cloud.point_format >= FIRST_EXTENDED_FORMAT:
            return
        field, most = f"point format {cloud.point_format}", LEGACY_CLASS_BITS
    elif output_format == "ply" and cloud.class_property and cloud.vertices.dtype[cloud.class_property] == np.int8:
        field, most = f"the char property {cloud.class_property!r}", np.iinfo(np.int8).max
    else:
        return
    if highest_code > most:
        raise BadOptionError(
            f"{field} of {cloud.name} cannot hold class {highest_code}: use map_classes to stay within 0 to {most}"
        )


def choose_writer(
    cloud: Cloud, destination: Path, highest_code: int, extras: Sequence[Extra] = (), crs: pyproj.CRS | None = None
) -> Writer:
    """A function that writes `cloud` with new classes. Whatever would stop it is raised here instead.

    `crs` goes only into a LAS made from PLY, since a LAS keeps its own records. No new octree is built here.
    """
    output_format = format_of(destination)
    check_codes(cloud, output_format, highest_code)
    if not isinstance(cloud, LasCloud):
        if output_format == "ply":
            return partial(relabel_ply, cloud, extras)
        return PlyAsLas(cloud, output_format == "laz", extras, crs).write
    target = LasRecords(cloud, extras)
    return (
        LasAsPly(cloud, target) if output_format == "ply" else LasWriter(cloud, target, output_format != "las")
    ).write


def product_paths(destination: Path, options: LabelOptions) -> dict[Product, Path]:
    """Beside `a.laz` or `a.copc.laz` lie `a.dtm.tif` and the like."""
    return {key: destination.with_name(stem_of(destination) + PRODUCT_SUFFIXES[key]) for key in options.product_keys}


def output_paths(destination: Path, options: LabelOptions) -> list[Path]:
    return [destination, *product_paths(destination, options).values()]


def check_outputs(destination: Path, options: LabelOptions, inputs: list[Path]) -> None:
    """Raise unless the result and every product can be written, and none of them is an input."""
    for path in output_paths(destination, options):
        check_destination(path, [each for each in inputs if each.exists()])


def check_destination(destination: Path, inputs: list[Path]) -> None:
    if destination.is_dir():
        raise OutputError(f"the output {destination} is a folder")
    if destination.exists() and any(destination.samefile(path) for path in inputs):
        raise OutputError(f"the output {destination} is also an input, and inputs are never overwritten")
    if not destination.parent.is_dir():
        raise OutputError(f"the output's folder {destination.parent} does not exist")
    if not os.access(destination.parent, os.W_OK):
        raise OutputError(f"the output's folder {destination.parent} is not writable")


def sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())


@contextmanager
def atomic_output(destination: Path) -> Iterator[BinaryIO]:
    """A file beside `destination` that takes its place if the block succeeds, and vanishes if not."""
    partial_file = destination.with_name(_PARTIAL_NAME.format(os.getpid(), secrets.token_hex(8)))
    try:
        with naming_write_errors("the result"), partial_file.open("x+b") as stream:
            try:
                yield stream
            except lazrs.LazrsError:
                stream.write(bytes(1 << 20))  # lazrs hides why a write failed, and another write shows it
                raise
            sync(stream)
        if destination.exists():
            shutil.copymode(destination, partial_file)
        partial_file.replace(destination)
    finally:
        partial_file.unlink(missing_ok=True)


def remove_partial_outputs(folder: Path, process_id: int) -> None:
    """Only a process that is killed outright leaves one."""
    for path in folder.glob(_PARTIAL_NAME.format(process_id, "*")):
        path.unlink(missing_ok=True)
