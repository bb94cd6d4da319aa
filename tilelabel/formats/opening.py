"""Opening a point cloud with the reader for its format."""

from collections.abc import Mapping
from pathlib import Path

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINTS
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.ply.reader import PlyCloud
from tilelabel.runtime.paths import shown

Cloud = LasCloud | PlyCloud


def open_cloud(path: Path, name: str | None = None, ply_names: Mapping[str, str] | None = None) -> Cloud:
    """Read and check a file's header. Its content tells the format; messages call it `name`.

    `ply_names` binds roles such as `z` to the properties of a PLY.
    """
    name = name or shown(path)
    try:
        if path.exists() and not path.is_file():
            raise BadFileError(f"{name} is a folder, pipe or device, and not a regular file")
        with path.open("rb") as stream:
            magic = stream.read(6)
    except OSError as error:
        raise BadFileError(f"{name} cannot be read: {error.strerror}") from error
    cloud: Cloud
    if magic.startswith(b"LASF"):
        cloud = LasCloud(path, name)
    elif magic.decode("utf-8-sig", "ignore").lower().startswith("ply"):
        cloud = PlyCloud(path, name, ply_names or {})
    else:
        reason = "it does not begin as LAS, LAZ or PLY does" if magic else "it is empty"
        raise BadFileError(f"{name} is not a point cloud: {reason}")
    if cloud.point_count > MAX_POINTS:
        raise BadFileError(f"{name} claims {cloud.point_count:,} points, and the limit is {MAX_POINTS:,}")
    return cloud
