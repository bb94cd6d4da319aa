"""A point cloud that laspy holds in memory."""

from collections.abc import Collection, Iterator

import laspy
import numpy as np

from api_schemas.options import Attribute
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import WHOLE, Chunk, PointCloud, RecordKey, chunk_spans
from tilelabel.formats.las import layout, point_records
from tilelabel.formats.named_fields import attributes_among


class LaspyCloud(PointCloud):
    """The standard fields of laspy's points and, with a `LasData`, its CRS. Each chunk is a copy."""

    has_class_field = True
    can_seek = True
    scales: np.ndarray

    def __init__(self, name: str, given: "laspy.LasData | laspy.ScaleAwarePointRecord") -> None:
        points = given.points if isinstance(given, laspy.LasData) else given
        if points.array.ndim != 1:
            raise BadFileError("the points must be a run of laspy's points, and not one of them")
        self.name = name
        self.point_count = len(points)
        self.warnings = set()
        self.attributes = attributes_among(points.point_format.dtype().names)
        self.scales = np.array(points.scales, np.float64)
        self._offsets = np.array(points.offsets, np.float64)
        try:
            point_records.check_scaling(self.scales, self._offsets)
        except ValueError as error:
            raise BadFileError(f"{name} is damaged: {error}") from error
        self._records = points.array
        self._point_format = points.point_format.id
        self._crs_records: dict[RecordKey, bytes] = {}
        if isinstance(given, laspy.LasData):
            self._read_crs(given)
        if self.point_count:
            self.stated_bounds = self._bounds()

    def _read_crs(self, las: laspy.LasData) -> None:
        self.wkt_overrules_geokeys = bool(las.header.global_encoding.wkt)
        for vlr in (*las.vlrs, *(las.evlrs or ())):
            key = (vlr.user_id.encode(), vlr.record_id)
            if key in layout.CRS_RECORDS:
                self._crs_records.setdefault(key, bytes(vlr.record_data_bytes()))

    def _bounds(self) -> np.ndarray:
        """Measured, since laspy's header does not follow changes to the points."""
        lowest = [self._records[axis].min() for axis in "XYZ"]
        highest = [self._records[axis].max() for axis in "XYZ"]
        return np.array([lowest, highest]) * self.scales + self._offsets

    def crs_record(self, key: RecordKey) -> bytes | None:
        return self._crs_records.get(key)

    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        for span in chunk_spans(self.point_count, part):
            records = self._records[span]
            xyz = point_records.coordinates(records, self.scales, self._offsets)
            yield point_records.as_chunk(records, self._point_format, xyz, attributes)
