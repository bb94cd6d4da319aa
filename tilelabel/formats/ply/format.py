"""PLY as a row of the table of formats."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyproj

from api_schemas.options import OutputFormat
from tilelabel.formats.crs.file_crs import new_wkt_record
from tilelabel.formats.extra_dimensions import ExtraDimension
from tilelabel.formats.format import CopcSource, Format, Writer, check_class_fits
from tilelabel.formats.ply.reader import PlyCloud
from tilelabel.formats.ply.to_las import PlyAsLas
from tilelabel.formats.ply.writer import PlyWriter


class PlyFormat(Format[PlyCloud]):
    names = ("PLY",)
    reader = PlyCloud

    def recognises(self, signature: bytes) -> bool:
        return signature.decode("utf-8-sig", "ignore").lower().startswith("ply")

    def open(self, path: Path, name: str, field_names: Mapping[str, str]) -> PlyCloud:
        return PlyCloud(path, name, field_names)

    def check_output(self, cloud: PlyCloud, output_format: OutputFormat, highest_code: int) -> None:
        name = cloud.class_property
        if output_format == "ply" and name and cloud.vertices.dtype[name] == np.int8:
            check_class_fits(cloud, f"the char property {name!r}", np.iinfo(np.int8).max, highest_code)

    def writer(
        self, cloud: PlyCloud, output_format: OutputFormat, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None
    ) -> Writer:
        if output_format == "ply":
            return PlyWriter(cloud, extras).write
        return PlyAsLas(cloud, extras, crs, compressed=output_format == "laz").write

    def copc_source(self, cloud: PlyCloud, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None) -> CopcSource:
        new_crs = crs if new_wkt_record(cloud, crs) else None
        return PlyAsLas(cloud, extras, new_crs, compressed=True)
