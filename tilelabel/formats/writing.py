"""Writing a labelled cloud, by way of the format that it was read from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyproj

from api_schemas.options import OutputFormat
from tilelabel.formats.cloud import PointCloud
from tilelabel.formats.extra_dimensions import ExtraDimension
from tilelabel.formats.format import CopcSource, Format, Writer
from tilelabel.formats.output import format_of
from tilelabel.formats.table import FORMATS


def check_output_format(cloud: PointCloud, output_format: OutputFormat, highest_code: int) -> None:
    """Raise if the header shows that the output cannot hold the cloud, or classes up to `highest_code`."""
    _format_read(cloud).check_output(cloud, output_format, highest_code)


def choose_writer(
    cloud: PointCloud,
    destination: Path,
    highest_code: int,
    extras: Sequence[ExtraDimension] = (),
    crs: pyproj.CRS | None = None,
) -> Writer:
    """A function that writes `cloud` with new classes. Whatever would stop it is raised here instead.

    `crs` goes only into a LAS made from another format, since a LAS keeps its own records.
    No new octree is built: for that, see `copc_source`.
    """
    file_format = _format_read(cloud)
    output_format = format_of(destination)
    if output_format != "copc":  # COPC that keeps its octree keeps its point format too
        file_format.check_output(cloud, output_format, highest_code)
    return file_format.writer(cloud, output_format, extras, crs)


def has_octree(cloud: PointCloud) -> bool:
    """Whether the cloud is COPC already, so that `choose_writer` can write it as COPC."""
    return _format_read(cloud).has_octree(cloud)


def copc_source(cloud: PointCloud, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None) -> CopcSource:
    """The cloud's points for a new octree, with `crs` stated as WKT."""
    return _format_read(cloud).copc_source(cloud, extras, crs)


def _format_read(cloud: PointCloud) -> Format[Any]:
    return next(file_format for file_format in FORMATS if isinstance(cloud, file_format.reader))
