"""Any LAS as LAS 1.4 in point format 6, 7 or 8 with WKT, which is all that COPC allows."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import laspy
import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, PointLabels, chunk_spans, copy_until
from tilelabel.formats.extra_dimensions import ExtraDimension
from tilelabel.formats.las import copc, layout
from tilelabel.formats.las.extra_bytes import EXTRA_BYTES
from tilelabel.formats.las.output_records import OutputRecords
from tilelabel.formats.las.point_records import FIRST_EXTENDED_FORMAT, widened_returns
from tilelabel.formats.las.reader import LasCloud

_NEW_POINT_FORMATS = {0: 6, 1: 6, 2: 7, 3: 7, 6: 6, 7: 7, 8: 8}  # by the old one; those with waveforms have none
_MAX_GROWTH_BYTES = 16  # of a point, with its new format and extra dimensions
_NEW_MINOR_VERSION = 4
_HEADER_BYTES = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375, 5: 393}  # by minor version
_LEGACY_COUNTS = slice(107, 131)  # in the header
_TIME_OFFSET = layout.Field(391, "<H", since=5)

# The header's global encoding.
_ENCODING_SINCE = 2  # the minor version that added it
_TIME_OFFSET_BIT = 0x40
_KEPT_ENCODING_BITS = 0b1001  # the kind of GPS time, and synthetic return numbers

_LAX_INDEX = (b"LAStools", 30)
_RECORDS_OF_POINT_ORDER = {layout.LASZIP_RECORD, copc.INFO, copc.HIERARCHY, _LAX_INDEX}
_RECORDS_OF_CRS_TEXT = {layout.WKT_RECORDS[0], (b"LASF_Projection", 4224), (b"PDAL", 4225)}  # WKT, WKT2 and PROJJSON

_LEGACY_FLAGS_SHIFT = 5  # in `raw_classification`, of the flags synthetic, key point and withheld
_SCAN_FLAG_BITS = 0xC0  # the scan's direction and edge
_DEGREES_PER_ANGLE_STEP = 0.006


def check_upgrade(cloud: LasCloud) -> None:
    """Raise if the file holds something that COPC cannot."""
    header = cloud.preamble.header
    has_time_offset = layout.GLOBAL_ENCODING.get(header) & _TIME_OFFSET_BIT and _TIME_OFFSET.get(header)
    if cloud.point_format not in _NEW_POINT_FORMATS:
        cause = f"the waveforms of its point format {cloud.point_format}"
    elif has_time_offset:
        cause = "its offset of GPS time"
    elif cloud.dtype.itemsize + _MAX_GROWTH_BYTES > MAX_POINT_BYTES:
        cause = f"its points of {cloud.dtype.itemsize:,} bytes"
    else:
        return
    raise BadFileError(f"{cloud.name} cannot become COPC, which has no place for {cause}: ask for LAZ")


class UpgradedLas:
    """A LAS file as a `CopcSource`. Records that describe the points' order are left out."""

    def __init__(self, cloud: LasCloud, extras: Sequence[ExtraDimension], wkt: bytes | None) -> None:
        """`wkt`, if given, replaces the file's."""
        check_upgrade(cloud)
        self._cloud = cloud
        self._target = OutputRecords(cloud, extras)
        self._point_format = _NEW_POINT_FORMATS[cloud.point_format]
        self._standard_dtype = laspy.PointFormat(self._point_format).dtype()
        extra_size = self._target.point_size - cloud.standard_size
        self._point_size = self._standard_dtype.itemsize + extra_size

        dropped = _RECORDS_OF_POINT_ORDER | _RECORDS_OF_CRS_TEXT if wkt else _RECORDS_OF_POINT_ORDER
        dropped_evlrs = dropped | {EXTRA_BYTES} if extras else dropped  # the descriptors are in a VLR now
        self._evlrs = [evlr for evlr in cloud.evlrs if evlr.key not in dropped_evlrs]
        vlrs = [vlr for vlr in self._target.preamble.vlrs if vlr.key not in dropped]
        if wkt:
            vlrs.append(layout.Vlr.create(layout.WKT_RECORDS[0], wkt))

        # COPC fixes the header's size, so a writer's own bytes at its end move behind the VLRs.
        old_header = cloud.preamble.header
        standard_header_size = _HEADER_BYTES.get(layout.MINOR_VERSION.get(old_header), len(old_header))
        padding = old_header[standard_header_size:] + cloud.preamble.padding
        self.preamble = layout.Preamble(self._upgraded_header(old_header), vlrs, padding)

    def rows(self, point_labels: PointLabels) -> Iterator[np.ndarray]:
        """(N, point size) bytes for each chunk."""
        cloud = self._cloud
        _, class_offset = self._standard_dtype.fields["classification"]
        for span, records in zip(chunk_spans(cloud.point_count), cloud.records(), strict=True):
            rows = self._target.with_extras(records, point_labels[span])
            if cloud.point_format < FIRST_EXTENDED_FORMAT:
                rows = self._upgraded_rows(records, extra_bytes=rows[:, cloud.standard_size :])
            rows[:, class_offset] = point_labels.classes[span]
            yield rows

    def copy_evlrs(self, out: BinaryIO) -> int:
        with self._cloud.path.open("rb") as source:
            for evlr in self._evlrs:
                source.seek(evlr.header_start)
                copy_until(source, evlr.end, out)
        return len(self._evlrs)

    def _upgraded_header(self, old: bytes) -> bytes:
        header = bytearray(_HEADER_BYTES[_NEW_MINOR_VERSION])
        header[: layout.MIN_HEADER_BYTES] = old[: layout.MIN_HEADER_BYTES]
        header[_LEGACY_COUNTS] = bytes(_LEGACY_COUNTS.stop - _LEGACY_COUNTS.start)
        has_encoding = layout.MINOR_VERSION.get(old) >= _ENCODING_SINCE
        kept_bits = layout.GLOBAL_ENCODING.get(old) & _KEPT_ENCODING_BITS if has_encoding else 0
        layout.GLOBAL_ENCODING.set(header, kept_bits | layout.WKT_RULES_BIT)
        layout.MINOR_VERSION.set(header, _NEW_MINOR_VERSION)
        layout.HEADER_SIZE.set(header, len(header))
        layout.POINT_FORMAT.set(header, self._point_format)
        layout.POINT_SIZE.set(header, self._point_size)
        return bytes(header)

    def _upgraded_rows(self, old: np.ndarray, extra_bytes: np.ndarray) -> np.ndarray:
        """(N, point size) bytes from records of a legacy point format. The class is left at 0."""
        standard_size = self._standard_dtype.itemsize
        rows = np.zeros((len(old), self._point_size), np.uint8)
        rows[:, standard_size:] = extra_bytes
        new = rows[:, :standard_size].view(self._standard_dtype)[:, 0]
        for name in set(self._standard_dtype.names) & set(old.dtype.names or ()):
            new[name] = old[name]
        bit_fields = old["bit_fields"].copy()
        new["bit_fields"] = widened_returns(bit_fields)
        class_flags = old["raw_classification"] >> _LEGACY_FLAGS_SHIFT
        new["classification_flags"] = class_flags | (bit_fields & _SCAN_FLAG_BITS)
        new["scan_angle"] = np.rint(old["scan_angle_rank"] / _DEGREES_PER_ANGLE_STEP)
        return rows
