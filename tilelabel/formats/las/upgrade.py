"""Any LAS as LAS 1.4 in point format 6, 7 or 8 with WKT, which is all that COPC allows."""

from collections.abc import Iterator, Sequence

import laspy
import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, PointLabels, chunk_spans
from tilelabel.formats.extra_dimensions import EXTRA_BYTES, Extra, LasRecords
from tilelabel.formats.las import copc, layout
from tilelabel.formats.las.reader import FIRST_EXTENDED_FORMAT, LasCloud

_FORMATS = {0: 6, 1: 6, 2: 7, 3: 7, 6: 6, 7: 7, 8: 8}
_HEADER_BYTES = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375, 5: 393}  # by minor version
_VERSION = layout.Field(25, "<B")
_TIME_OFFSET, _TIME_OFFSET_BIT = layout.Field(391, "<H", since=5), 0x40
_KEPT_ENCODING_BITS = 0b1001  # the kind of GPS time, and made-up return numbers
_LEGACY_COUNTS = slice(107, 131)
_LAX_INDEX = (b"LAStools", 30)
_TIED_TO_ORDER = {layout.LASZIP_RECORD, copc.INFO, copc.HIERARCHY, _LAX_INDEX}
_CRS_STATEMENTS = {layout.WKT_RECORDS[0], (b"LASF_Projection", 4224), (b"PDAL", 4225)}  # WKT, WKT2 and PROJJSON
_DEGREES_PER_ANGLE_STEP = 0.006


def check_upgrade(cloud: LasCloud) -> None:
    if cloud.point_format not in _FORMATS:
        cause = f"the waveforms of its point format {cloud.point_format}"
    elif layout.GLOBAL_ENCODING.get(header := cloud.preamble.header) & _TIME_OFFSET_BIT and _TIME_OFFSET.get(header):
        cause = "its offset of GPS time"
    elif cloud.dtype.itemsize + 16 > MAX_POINT_BYTES:
        cause = f"its points of {cloud.dtype.itemsize:,} bytes"
    else:
        return
    raise BadFileError(f"{cloud.name} cannot become COPC, which has no place for {cause}: ask for LAZ")


class UpgradedLas:
    """The header has no counts or bounds, and records that describe the points' order are left out.

    `wkt` replaces the file's.
    """

    def __init__(self, cloud: LasCloud, extras: Sequence[Extra], wkt: bytes | None) -> None:
        check_upgrade(cloud)
        self._cloud, self._target = cloud, LasRecords(cloud, extras)
        self._standard = laspy.PointFormat(_FORMATS[cloud.point_format]).dtype()
        self._size = self._standard.itemsize + self._target.point_size - cloud.standard_size
        dropped = _TIED_TO_ORDER | _CRS_STATEMENTS if wkt else _TIED_TO_ORDER
        self.evlrs = [
            each for each in cloud.evlrs if each.key not in dropped and not (extras and each.key == EXTRA_BYTES)
        ]
        vlrs = [vlr for vlr in self._target.preamble.vlrs if vlr.key not in dropped]
        vlrs += [layout.Vlr.create(layout.WKT_RECORDS[0], wkt)] if wkt else []
        old = cloud.preamble.header
        # COPC fixes the header's size, so a writer's own bytes at its end move behind the VLRs.
        own_bytes = old[_HEADER_BYTES.get(_VERSION.get(old), len(old)) :]
        self.preamble = layout.Preamble(self._header(old), vlrs, own_bytes + cloud.preamble.padding)

    def _header(self, old: bytes) -> bytes:
        header = bytearray(old[: layout.MIN_HEADER_BYTES].ljust(_HEADER_BYTES[4], b"\0"))
        header[_LEGACY_COUNTS] = bytes(len(header[_LEGACY_COUNTS]))
        encoding = layout.GLOBAL_ENCODING.get(old) & _KEPT_ENCODING_BITS if _VERSION.get(old) >= 2 else 0
        layout.GLOBAL_ENCODING.set(header, encoding | layout.WKT_RULES_BIT)
        _VERSION.set(header, 4)
        layout.HEADER_SIZE.set(header, len(header))
        layout.POINT_FORMAT.set(header, _FORMATS[self._cloud.point_format])
        layout.POINT_SIZE.set(header, self._size)
        return bytes(header)

    def rows(self, point_labels: PointLabels) -> Iterator[np.ndarray]:
        """(N, point size) bytes for each chunk."""
        cloud = self._cloud
        for span, records in zip(chunk_spans(cloud.point_count), cloud.records(), strict=True):
            rows = self._target.widened(records, point_labels[span])
            if cloud.point_format < FIRST_EXTENDED_FORMAT:
                rows = self._upgraded(records, rows[:, cloud.standard_size :])
            rows[:, self._standard.fields["classification"][1]] = point_labels.classes[span]
            yield rows

    def _upgraded(self, old: np.ndarray, extra_bytes: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(old), self._size), np.uint8)
        rows[:, self._standard.itemsize :] = extra_bytes
        new = rows[:, : self._standard.itemsize].view(self._standard)[:, 0]
        for name in set(self._standard.names) & set(old.dtype.names or ()):
            new[name] = old[name]
        bits = old["bit_fields"].copy()
        new["bit_fields"] = bits & 7 | (bits >> 3 & 7) << 4
        # Synthetic, key point and withheld; then the scan's direction and edge.
        new["classification_flags"] = old["raw_classification"] >> 5 | bits & 0xC0
        new["scan_angle"] = np.rint(old["scan_angle_rank"] / _DEGREES_PER_ANGLE_STEP)
        return rows
