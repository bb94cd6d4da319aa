"""Binary PLY from LAS or LAZ, with double coordinates and a property for every other dimension."""

from typing import BinaryIO

import laspy
import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import PointLabels, chunk_spans
from tilelabel.formats.las.extra_bytes import DESCRIPTION_ERRORS, EXTRA_BYTES, describe_points
from tilelabel.formats.las.output_records import OutputRecords
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.ply import crs_comments
from tilelabel.formats.ply.header import type_name
from tilelabel.runtime.progress import Advance

_Column = tuple[str, np.ndarray]  # a property's name, and its (N,) values


class LasAsPly:
    def __init__(self, cloud: LasCloud, target: OutputRecords) -> None:
        self._cloud = cloud
        self._target = target
        self._comments = crs_comments.as_comments(cloud)
        descriptors = target.preamble.payload(EXTRA_BYTES) if target.extras else cloud.extra_descriptors()
        try:
            self._point_format = describe_points(cloud.point_format, target.point_size, descriptors or b"")
            blank_point = np.zeros(target.point_size, np.uint8)
            self._dtype = np.dtype([(name, values.dtype) for name, values in self._columns(blank_point)])
        except DESCRIPTION_ERRORS as error:
            raise BadFileError(f"{cloud.name} has dimensions that cannot be written as PLY: {error}") from error

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        cloud = self._cloud
        out.write(self._header().encode())
        for span, records in zip(chunk_spans(cloud.point_count), cloud.records(), strict=True):
            record_bytes = self._target.with_extras(records, point_labels[span]).ravel()
            rows = np.empty(len(records), self._dtype.newbyteorder("<"))
            for name, values in self._columns(record_bytes):
                rows[name] = values
            rows["classification"] = point_labels.classes[span]
            out.write(rows.view(np.uint8).data)
            advance(len(records))

    def _header(self) -> str:
        properties = [f"property {type_name(self._dtype[name])} {name}" for name in self._dtype.names or ()]
        lines = [
            "ply",
            "format binary_little_endian 1.0",
            *self._comments,
            f"element vertex {self._cloud.point_count}",
            *properties,
            "end_header",
        ]
        return "\n".join(lines) + "\n"

    @np.errstate(all="ignore")
    def _columns(self, record_bytes: np.ndarray) -> list[_Column]:
        """The PLY properties of some LAS records. A dimension with several values gives one for each."""
        cloud = self._cloud
        records = record_bytes.view(self._point_format.dtype())
        points = laspy.ScaleAwarePointRecord(records, self._point_format, cloud.scales, cloud.offsets)
        columns = list(zip("xyz", cloud.coordinates(records), strict=True))
        other_dimensions = list(self._point_format.dimension_names)[len(columns) :]
        for name in other_dimensions:
            components = np.array(points[name]).reshape(len(records), -1).T
            for index, values in enumerate(components):
                columns += _in_ply_types(f"{name}_{index}" if len(components) > 1 else name, values)
        return columns


def _in_ply_types(name: str, values: np.ndarray) -> list[_Column]:
    """64-bit integers become two halves, since PLY has no such type and a double would round them."""
    if values.dtype.name not in ("int64", "uint64"):
        return [(name, values)]
    low = values.astype(np.uint32)
    high = (values >> 32).astype(np.int32 if values.dtype.kind == "i" else np.uint32)
    return [(f"{name}_low", low), (f"{name}_high", high)]
