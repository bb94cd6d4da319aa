"""PLY output: a PLY input with its classes set, or the fields of a LAS input as properties."""

import io
import re
import shutil
from collections.abc import Iterable
from typing import BinaryIO

import laspy
import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import Advance, chunk_spans
from tilelabel.formats.las_reader import LasCloud
from tilelabel.formats.ply_header import type_name
from tilelabel.formats.ply_reader import PlyCloud


def relabel_ply(cloud: PlyCloud, out: BinaryIO, labels: np.ndarray, advance: Advance) -> None:
    header, replaced = cloud.header.raw, cloud.class_property
    if not replaced:
        at = cloud.vertices.declared_until
        line_end = header[len(header[:at].rstrip(b"\r\n")) : at]
        header = header[:at] + b"property uchar classification" + line_end + header[at:]
    out.write(header)
    (_relabel_text if cloud.header.is_ascii else _relabel_binary)(cloud, out, labels, replaced, advance)


def _relabel_binary(cloud: PlyCloud, out: BinaryIO, labels: np.ndarray, replaced: str | None, advance: Advance) -> None:
    with cloud.path.open("rb") as source:
        source.seek(len(cloud.header.raw))
        out.write(source.read(cloud.vertex_start - source.tell()))
        for span, records in zip(chunk_spans(cloud.point_count), cloud.records(), strict=True):
            if replaced:
                records[replaced] = labels[span]
            rows = records.view(np.uint8).reshape(len(records), -1)
            out.write((rows if replaced else np.column_stack([rows, labels[span]])).data)
            advance(len(records))
        source.seek(cloud.vertex_start + cloud.point_count * cloud.dtype.itemsize)
        shutil.copyfileobj(source, out)


def _relabel_text(cloud: PlyCloud, out: BinaryIO, labels: np.ndarray, replaced: str | None, advance: Advance) -> None:
    """Rows are edited as text, so that every other number keeps its digits."""
    column = [entry.name for entry in cloud.vertices.properties].index(replaced) if replaced else 0
    around_class = re.compile(rf"(\s*(?:\S+\s+){{{column}}})\S+(.*)" if replaced else r"(.*\S)(\s*)", re.DOTALL)
    separator = "" if replaced else " "
    with cloud.open_text() as source:

        def next_row() -> str:
            while (row := source.readline()).isspace():
                out.write(row.encode("latin-1"))
            return row

        for _ in range(sum(element.count for element in cloud.earlier)):
            out.write(next_row().encode("latin-1"))
        for span in chunk_spans(cloud.point_count):
            for code in labels[span].tolist():
                _, before, after, _ = around_class.split(next_row(), 1)
                out.write(f"{before}{separator}{code}{after}".encode("latin-1"))
            advance(span.stop - span.start)
        out.writelines(row.encode("latin-1") for row in source)


class LasAsPly:
    """Binary PLY with double coordinates, and a property for every other dimension."""

    def __init__(self, cloud: LasCloud) -> None:
        self._cloud = cloud
        try:
            self._point_format = laspy.LasHeader.read_from(io.BytesIO(bytes(cloud.preamble))).point_format
            self._dtype = np.dtype([(name, values.dtype) for name, values in self._columns(np.zeros(1, cloud.dtype))])
        except (laspy.LaspyException, ValueError) as error:
            raise BadFileError(f"{cloud.name} has dimensions that cannot be written as PLY: {error}") from error

    def _columns(self, records: np.ndarray) -> list[tuple[str, np.ndarray]]:
        cloud = self._cloud
        points = laspy.ScaleAwarePointRecord(
            records.view(self._point_format.dtype()), self._point_format, cloud.scales, cloud.offsets
        )
        columns = list(zip("xyz", cloud.coordinates(records), strict=True))
        for dimension in list(self._point_format.dimension_names)[3:]:
            name, values = re.sub(r"[^!-~]", "_", dimension), np.array(points[dimension]).reshape(len(records), -1).T
            columns += [(f"{name}_{index}" if len(values) > 1 else name, row) for index, row in enumerate(values)]
        return columns

    def write(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        properties = "".join(f"property {type_name(self._dtype[name])} {name}\n" for name in self._dtype.names or ())
        count = self._cloud.point_count
        out.write(f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n{properties}end_header\n".encode())
        for chunk in records:
            rows = np.empty(len(chunk), self._dtype.newbyteorder("<"))
            for name, values in self._columns(chunk):
                rows[name] = values
            out.write(rows.view(np.uint8).data)
