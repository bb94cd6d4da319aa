"""Binary PLY from LAS or LAZ, with double coordinates and a property for every other dimension."""

import re
from typing import BinaryIO

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesVlr

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import PointLabels, chunk_spans
from tilelabel.formats.extra_dimensions import EXTRA_BYTES, LasRecords, extra_descriptors
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.ply import crs_comments
from tilelabel.formats.ply.header import type_name
from tilelabel.runtime.progress import Advance

DESCRIPTION_ERRORS = (laspy.LaspyException, ValueError, TypeError)


def _in_ply_types(name: str, values: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """PLY has no 64-bit integers, and a double would round them."""
    if values.dtype.kind == "f" or values.itemsize < 8:
        return [(name, values)]
    high = (values >> 32).astype(f"{values.dtype.kind}4")
    return [(f"{name}_low", values.astype(np.uint32)), (f"{name}_high", high)]


def describe_points(format_number: int, point_size: int, descriptors: bytes) -> laspy.PointFormat:
    """With a usable name for every extra dimension. Raises one of DESCRIPTION_ERRORS."""
    point_format, described = laspy.PointFormat(format_number), ExtraBytesVlr()
    if point_size > point_format.size:
        described.parse_record_data(descriptors)
    taken = {"", *(name.lower() for name in [*point_format.dimension_names, *point_format.dtype().names])}
    for index, each in enumerate(described.extra_bytes_structs):
        each.name, each.description = re.sub(rb"[^!-~]", b"_", each.name), b""
        if each.name.decode().lower() in taken:
            each.name = (b"extra%d_%b" % (index, each.name))[:32]
        taken.add(each.name.decode().lower())
    for each, dimension in zip(described.extra_bytes_structs, described.type_of_extra_dims(), strict=True):
        if not each.data_type:  # laspy reads the count of untyped bytes as flags too
            dimension.scales = dimension.offsets = None
        if dimension.type.itemsize:
            point_format.add_extra_dimension(dimension)
    if (undescribed := point_size - point_format.size) < 0:
        raise ValueError("it describes more than its points hold")
    if undescribed:
        point_format.add_extra_dimension(laspy.ExtraBytesParams("extra_bytes", f"{undescribed}u1"))
    return point_format


class LasAsPly:
    def __init__(self, cloud: LasCloud, target: LasRecords) -> None:
        self._cloud, self._target, self._comments = cloud, target, crs_comments.as_comments(cloud)
        descriptors = target.preamble.payload(EXTRA_BYTES) if target.extras else extra_descriptors(cloud)
        try:
            self._point_format = describe_points(cloud.point_format, target.point_size, descriptors or b"")
            columns = self._columns(np.zeros(target.point_size, np.uint8))
            self._dtype = np.dtype([(name, values.dtype) for name, values in columns])
        except DESCRIPTION_ERRORS as error:
            raise BadFileError(f"{cloud.name} has dimensions that cannot be written as PLY: {error}") from error

    @np.errstate(all="ignore")
    def _columns(self, chunk: np.ndarray) -> list[tuple[str, np.ndarray]]:
        cloud, records = self._cloud, chunk.view(self._point_format.dtype())
        points = laspy.ScaleAwarePointRecord(records, self._point_format, cloud.scales, cloud.offsets)
        columns = list(zip("xyz", cloud.coordinates(records), strict=True))
        for name in list(self._point_format.dimension_names)[3:]:
            values = np.array(points[name]).reshape(len(records), -1).T
            columns += [(f"{name}_{index}" if len(values) > 1 else name, row) for index, row in enumerate(values)]
        return [part for name, values in columns for part in _in_ply_types(name, values)]

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        properties = "".join(f"property {type_name(self._dtype[name])} {name}\n" for name in self._dtype.names or ())
        count = self._cloud.point_count
        header = (
            f"ply\nformat binary_little_endian 1.0\n{self._comments}element vertex {count}\n{properties}end_header\n"
        )
        out.write(header.encode())
        for span, records in zip(chunk_spans(count), self._cloud.records(), strict=True):
            rows = np.empty(len(records), self._dtype.newbyteorder("<"))
            for name, values in self._columns(self._target.widened(records, point_labels[span]).ravel()):
                rows[name] = values
            rows["classification"] = point_labels.classes[span]
            out.write(rows.view(np.uint8).data)
            advance(len(records))
