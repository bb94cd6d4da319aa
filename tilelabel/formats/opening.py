"""Opening a point cloud file with the reader for its format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilelabel.errors import BadFileError, joined_with_or
from tilelabel.formats.cloud import MAX_POINTS, CloudFile
from tilelabel.formats.format import SIGNATURE_BYTES, Format
from tilelabel.formats.table import FORMATS
from tilelabel.runtime.paths import shown


def open_cloud(path: Path, name: str | None = None, ply_names: Mapping[str, str] | None = None) -> CloudFile:
    """Read and check a file's header. The format is told from the content, and messages call the file `name`.

    `ply_names` gives the properties of a PLY file for roles such as `z`.
    """
    name = name or shown(path)
    file_format = _recognise(_read_signature(path, name), name)
    cloud = file_format.open(path, name, ply_names or {})
    if cloud.point_count > MAX_POINTS:
        raise BadFileError(f"{name} claims {cloud.point_count:,} points, and the limit is {MAX_POINTS:,}")
    return cloud


def _read_signature(path: Path, name: str) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise BadFileError(f"{name} is a folder, pipe or device, and not a regular file")
        with path.open("rb") as stream:
            return stream.read(SIGNATURE_BYTES)
    except OSError as error:
        raise BadFileError(f"{name} cannot be read: {error.strerror}") from error


def _recognise(signature: bytes, name: str) -> Format[Any]:
    if not signature:
        raise BadFileError(f"{name} is not a point cloud: it is empty")
    known: list[str] = []
    for file_format in FORMATS:
        if file_format.recognises(signature):
            return file_format
        known += file_format.names
    raise BadFileError(f"{name} is not a point cloud: it does not begin as {joined_with_or(known)} does")
