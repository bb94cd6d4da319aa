"""PLY output: a PLY input with its classes set, or the fields of a LAS input as properties."""

import io
import re
import shutil
from typing import BinaryIO

import laspy
import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import PERCENT, Advance, Verdicts, chunk_spans
from tilelabel.formats.confidence import LasRecords, free_name
from tilelabel.formats.las_reader import LasCloud
from tilelabel.formats.ply_header import type_name
from tilelabel.formats.ply_reader import PlyCloud


def relabel_ply(cloud: PlyCloud, out: BinaryIO, verdicts: Verdicts, advance: Advance) -> None:
    added = [] if cloud.class_property else ["uchar classification"]
    if verdicts.confidence is not None:
        added.append(f"float {free_name(cloud, cloud.dtype.names or ())}")
    header, at = cloud.header.raw, cloud.vertices.declared_until
    line_end = header[len(header[:at].rstrip(b"\r\n")) : at]
    out.write(header[:at] + b"".join(f"property {each}".encode() + line_end for each in added) + header[at:])
    (_relabel_text if cloud.header.is_ascii else _relabel_binary)(cloud, out, verdicts, advance)


def _relabel_binary(cloud: PlyCloud, out: BinaryIO, verdicts: Verdicts, advance: Advance) -> None:
    with cloud.path.open("rb") as source:
        source.seek(len(cloud.header.raw))
        out.write(source.read(cloud.vertex_start - source.tell()))
        for span, records in zip(chunk_spans(cloud.point_count), cloud.records(), strict=True):
            columns, part = [records], verdicts[span]
            if cloud.class_property:
                records[cloud.class_property] = part.classes
            else:
                columns.append(part.classes)
            if part.confidence is not None:
                columns.append((part.confidence / PERCENT).astype(f"{cloud.header.byte_order}f4"))
            out.write(np.hstack([column.view(np.uint8).reshape(len(records), -1) for column in columns]).data)
            advance(len(records))
        source.seek(cloud.vertex_start + cloud.point_count * cloud.dtype.itemsize)
        shutil.copyfileobj(source, out)


def _relabel_text(cloud: PlyCloud, out: BinaryIO, verdicts: Verdicts, advance: Advance) -> None:
    """Rows are edited as text, so that every other number keeps its digits."""
    replaced = cloud.class_property
    column = [entry.name for entry in cloud.vertices.properties].index(replaced) if replaced else 0
    around_class = re.compile(
        rf"(\s*(?:\S+\s+){{{column}}})\S+(.*\S|)(\s*)" if replaced else r"(.*\S)()(\s*)", re.DOTALL
    )
    separator, shares = "" if replaced else " ", np.array([f" {percent / PERCENT:g}" for percent in range(PERCENT + 1)])
    with cloud.open_text() as source:

        def next_row() -> str:
            while (row := source.readline()).isspace():
                out.write(row.encode("latin-1"))
            return row

        for _ in range(sum(element.count for element in cloud.earlier)):
            out.write(next_row().encode("latin-1"))
        for span in chunk_spans(cloud.point_count):
            part = verdicts[span]
            endings = [""] * len(part.classes) if part.confidence is None else shares[part.confidence].tolist()
            for code, ending in zip(part.classes.tolist(), endings, strict=True):
                _, before, after, line_end, _ = around_class.split(next_row(), 1)
                out.write(f"{before}{separator}{code}{after}{ending}{line_end}".encode("latin-1"))
            advance(span.stop - span.start)
        out.writelines(row.encode("latin-1") for row in source)


class LasAsPly:
    """Binary PLY with double coordinates, and a property for every other dimension."""

    def __init__(self, cloud: LasCloud, target: LasRecords) -> None:
        self._cloud, self._target = cloud, target
        try:
            self._point_format = laspy.LasHeader.read_from(io.BytesIO(bytes(target.preamble))).point_format
            columns = self._columns(np.zeros(target.point_size, np.uint8))
            self._dtype = np.dtype([(name, values.dtype) for name, values in columns])
        except (laspy.LaspyException, ValueError) as error:
            raise BadFileError(f"{cloud.name} has dimensions that cannot be written as PLY: {error}") from error

    def _columns(self, chunk: np.ndarray) -> list[tuple[str, np.ndarray]]:
        cloud, records = self._cloud, chunk.view(self._point_format.dtype())
        points = laspy.ScaleAwarePointRecord(records, self._point_format, cloud.scales, cloud.offsets)
        columns = list(zip("xyz", cloud.coordinates(records), strict=True))
        for dimension in list(self._point_format.dimension_names)[3:]:
            name, values = re.sub(r"[^!-~]", "_", dimension), np.array(points[dimension]).reshape(len(records), -1).T
            columns += [(f"{name}_{index}" if len(values) > 1 else name, row) for index, row in enumerate(values)]
        return columns

    def write(self, out: BinaryIO, verdicts: Verdicts, advance: Advance) -> None:
        properties = "".join(f"property {type_name(self._dtype[name])} {name}\n" for name in self._dtype.names or ())
        count = self._cloud.point_count
        out.write(f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n{properties}end_header\n".encode())
        for chunk in self._target.chunks(verdicts, advance):
            columns = self._columns(chunk)
            rows = np.empty(len(columns[0][1]), self._dtype.newbyteorder("<"))
            for name, values in columns:
                rows[name] = values
            out.write(rows.view(np.uint8).data)
