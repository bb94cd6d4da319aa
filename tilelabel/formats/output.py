"""The names of output files, and making them appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import lazrs

from api_schemas.options import PRODUCT_SUFFIXES, SUFFIXES, LabelOptions, OutputFormat, Product
from tilelabel.errors import BadOptionError, OutputError, naming_write_errors

_PARTIAL_NAME = ".tilelabel-{process_id}-{token}.partial"
_TOKEN_BYTES = 8
_TRIAL_WRITE_BYTES = 1 << 20


def format_of(path: Path) -> OutputFormat:
    """The output format that the suffix names."""
    for output_format, suffix in SUFFIXES.items():
        if path.name.lower().endswith(suffix):
            return output_format
    raise BadOptionError(f"the output's name must end in .las, .laz, .copc.laz or .ply, and {path.name!r} does not")


def stem_of(path: Path) -> str:
    """The name without its format's suffix: `a` for both `a.laz` and `a.copc.laz`."""
    suffix = SUFFIXES[format_of(path)]
    return path.name[: -len(suffix)]


def product_paths(destination: Path, options: LabelOptions) -> dict[Product, Path]:
    """The path of each product that is asked for, such as `a.dtm.tif` beside `a.laz`."""
    return {key: destination.with_name(stem_of(destination) + PRODUCT_SUFFIXES[key]) for key in options.product_keys}


def output_paths(destination: Path, options: LabelOptions) -> list[Path]:
    """The paths of the result and its products."""
    return [destination, *product_paths(destination, options).values()]


def check_outputs(destination: Path, options: LabelOptions, inputs: list[Path]) -> None:
    """Raise unless the result and every product can be written, and none of them is an input."""
    existing_inputs = [path for path in inputs if path.exists()]
    for path in output_paths(destination, options):
        check_destination(path, existing_inputs)


def check_destination(destination: Path, inputs: list[Path]) -> None:
    """Raise unless one file can be written, and is not an input."""
    if destination.is_dir():
        raise OutputError(f"the output {destination} is a folder")
    if destination.exists() and any(destination.samefile(path) for path in inputs):
        raise OutputError(f"the output {destination} is also an input, and inputs are never overwritten")
    if not destination.parent.is_dir():
        raise OutputError(f"the output's folder {destination.parent} does not exist")
    if not os.access(destination.parent, os.W_OK):
        raise OutputError(f"the output's folder {destination.parent} is not writable")


def sync(stream: BinaryIO) -> None:
    """Return once all that was written is on the disk."""
    stream.flush()
    os.fsync(stream.fileno())


@contextmanager
def atomic_output(destination: Path) -> Iterator[BinaryIO]:
    """A file beside `destination` that takes its place if the block succeeds, and is removed if not."""
    partial_name = _PARTIAL_NAME.format(process_id=os.getpid(), token=secrets.token_hex(_TOKEN_BYTES))
    partial_file = destination.with_name(partial_name)
    try:
        with naming_write_errors("the result"), partial_file.open("x+b") as stream:
            try:
                yield stream
            except lazrs.LazrsError:
                stream.write(bytes(_TRIAL_WRITE_BYTES))  # lazrs hides why a write failed, and another write shows it
                raise
            sync(stream)
        if destination.exists():
            shutil.copymode(destination, partial_file)
        partial_file.replace(destination)
    finally:
        partial_file.unlink(missing_ok=True)


def remove_partial_outputs(folder: Path, process_id: int) -> None:
    """Remove the unfinished outputs of a process that was killed."""
    for path in folder.glob(_PARTIAL_NAME.format(process_id=process_id, token="*")):
        path.unlink(missing_ok=True)
