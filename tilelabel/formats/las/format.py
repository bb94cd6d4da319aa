"""LAS and LAZ as a row of the table of formats."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyproj

from api_schemas.options import OutputFormat
from tilelabel.formats.crs.file_crs import new_wkt_record
from tilelabel.formats.extra_dimensions import ExtraDimension
from tilelabel.formats.format import CopcSource, Format, Writer, check_class_fits
from tilelabel.formats.las.copc import is_copc
from tilelabel.formats.las.output_records import OutputRecords
from tilelabel.formats.las.point_records import FIRST_EXTENDED_FORMAT, LEGACY_CLASS_BITS
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.las.to_ply import LasAsPly
from tilelabel.formats.las.upgrade import UpgradedLas, check_upgrade
from tilelabel.formats.las.writer import LasWriter


class LasFormat(Format[LasCloud]):
    names = ("LAS", "LAZ")
    reader = LasCloud

    def recognises(self, signature: bytes) -> bool:
        return signature.startswith(b"LASF")

    def open(self, path: Path, name: str, field_names: Mapping[str, str]) -> LasCloud:
        return LasCloud(path, name)

    def check_output(self, cloud: LasCloud, output_format: OutputFormat, highest_code: int) -> None:
        if output_format == "copc":
            check_upgrade(cloud)
        elif output_format != "ply" and cloud.point_format < FIRST_EXTENDED_FORMAT:
            check_class_fits(cloud, f"point format {cloud.point_format}", LEGACY_CLASS_BITS, highest_code)

    def writer(
        self, cloud: LasCloud, output_format: OutputFormat, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None
    ) -> Writer:
        target = OutputRecords(cloud, extras)
        if output_format == "ply":
            return LasAsPly(cloud, target).write
        return LasWriter(cloud, target, compressed=output_format != "las").write

    def copc_source(self, cloud: LasCloud, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None) -> CopcSource:
        return UpgradedLas(cloud, extras, new_wkt_record(cloud, crs))

    def has_octree(self, cloud: LasCloud) -> bool:
        return is_copc(cloud)
