"""LAS and LAZ files, read in chunks."""

import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np

from api_schemas.options import Attribute
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, WHOLE, Chunk, CloudFile, RecordKey, chunk_spans, too_few_points
from tilelabel.formats.las import layout, laz_stream, point_records
from tilelabel.formats.las.extra_bytes import DESCRIPTION_ERRORS, EXTRA_BYTES, describe_points
from tilelabel.formats.named_fields import attributes_among

# LAZ in point formats 6 to 10 can skip the fields that are not needed.
_ALL_FIELDS = laspy.DecompressionSelection.all()
_LABELLING_FIELDS = laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()
_TIME_FIELDS = laspy.DecompressionSelection.base().decompress_z().decompress_gps_time()

_LAST_POINT_FORMAT = 10
_XYZ_BYTES = 12  # at the start of every record
_BOUNDS_TOLERANCE = 1  # in the file's units
# How far a point may lie from the one before it.
_NEXT_POINT_DISTANCE = 5000  # in the file's units
_NEXT_POINT_STEPS = 1 << 24  # of the coordinate scale


class LasCloud(CloudFile):
    has_class_field = True
    scales: np.ndarray
    stated_bounds: np.ndarray

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name
        self.warnings = set()
        try:
            with path.open("rb") as stream:
                self.preamble = layout.Preamble.read(stream)
                self._read_header(self.preamble.header)
                self._locate_parts(stream, path.stat().st_size)
        except EOFError:
            raise BadFileError(f"{name} is cut short: it ends before all that its header promises") from None
        except (ValueError, struct.error) as error:
            raise BadFileError(f"{name} is damaged: {error}") from error
        self.can_seek = self.format == "las" or self.laz_stream.can_seek

    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        coding_bits = self.coding_bits if self.coding_bits == {} else None  # the dictionary to fill, if any
        # A writer that wants coding bits copies layers unread, so they are all decoded now to find any damage.
        fields = _ALL_FIELDS if coding_bits is not None or attributes else _LABELLING_FIELDS
        first_chunk = len(list(chunk_spans(part.start or 0)))
        for number, records in enumerate(self.records(fields, part), first_chunk):
            if coding_bits is not None:
                coding_bits[number] = laz_stream.coding_bits(records)
            xyz = self.coordinates(records)
            self._check_bounds(xyz)
            yield point_records.as_chunk(records, self.point_format, xyz, attributes)

    def records(self, fields: laspy.DecompressionSelection = _ALL_FIELDS, part: slice = WHOLE) -> Iterator[np.ndarray]:
        """For each chunk, a writable array of `dtype`. Only `fields` are sure to be filled."""
        if not self.point_count:
            return
        first = part.start or 0
        is_laz = self.format == "laz"
        reader = self.laz_stream.decoder(self.path, fields, first) if is_laz else self._plain_reader(first)
        try:
            with reader as fill:
                for span in chunk_spans(self.point_count, part):
                    buffer = bytearray((span.stop - span.start) * self.dtype.itemsize)
                    fill(buffer)
                    yield np.frombuffer(buffer, self.dtype)
        except (GeneratorExit, KeyboardInterrupt, SystemExit, MemoryError):
            raise
        except BaseException as error:  # a lazrs panic is not an Exception
            cause = " ".join(str(error).split())
            raise BadFileError(f"{self.name} is damaged or cut short: {cause}") from None

    def coordinates(self, records: np.ndarray) -> np.ndarray:
        return point_records.coordinates(records, self.scales, self.offsets)

    def coordinates_and_times(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        is_adjusted = layout.GLOBAL_ENCODING.get(self.preamble.header) & layout.ADJUSTED_TIME_BIT
        has_times = is_adjusted and "gps_time" in (self.dtype.names or ())
        for records in self.records(_TIME_FIELDS):
            times = records["gps_time"].copy() if has_times else None
            yield self.coordinates(records), times

    def dimensions(self) -> dict[str, np.dtype]:
        point_format = laspy.PointFormat(self.point_format)
        with suppress(*DESCRIPTION_ERRORS):
            point_format = describe_points(self.point_format, self.dtype.itemsize, self.extra_descriptors())
        # laspy gives no type to a field of a few bits.
        return {dimension.name: dimension.dtype or np.dtype("u1") for dimension in point_format.dimensions}

    def crs_record(self, key: RecordKey) -> bytes | None:
        return self.payload(key)

    def payload(self, key: RecordKey) -> bytes | None:
        """The content of the first VLR or EVLR with this key."""
        in_vlr = self.preamble.payload(key)
        if in_vlr is not None:
            return in_vlr
        evlr = self.find_evlr(key)
        if evlr is None:
            return None
        if evlr.size > layout.MAX_PREAMBLE_BYTES:
            _, record_id = key
            raise BadFileError(f"{self.name} has an EVLR {record_id} past the limit of {layout.MAX_PREAMBLE_MIB} MiB")
        return np.fromfile(self.path, np.uint8, evlr.size, offset=evlr.start).tobytes()

    def find_evlr(self, key: RecordKey) -> layout.Evlr | None:
        return next((evlr for evlr in self.evlrs if evlr.key == key), None)

    def extra_descriptors(self) -> bytes:
        """The descriptors of all extra dimensions. Some writers spread them over several VLRs, or use an EVLR."""
        in_vlrs = b"".join(vlr.payload for vlr in self.preamble.vlrs if vlr.key == EXTRA_BYTES)
        return in_vlrs or self.payload(EXTRA_BYTES) or b""

    @property
    def laz_description(self) -> bytes:
        """The payload of the LASzip VLR, which says how the points are compressed."""
        return self.preamble.payload(layout.LASZIP_RECORD) or b""

    def _read_header(self, header: bytes) -> None:
        format_byte = layout.POINT_FORMAT.get(header)
        self.format = "laz" if format_byte & layout.COMPRESSED_BIT else "las"
        self.point_format = format_byte & layout.FORMAT_NUMBER_BITS
        self.point_count = layout.POINT_COUNT.get(header) or layout.LEGACY_POINT_COUNT.get(header)
        self.points_start = layout.POINTS_START.get(header)
        self._set_record_type(layout.POINT_SIZE.get(header))
        self.scales, self.offsets = layout.scales_and_offsets(header)
        point_records.check_scaling(self.scales, self.offsets)
        self.stated_bounds = layout.bounds(header)
        self.wkt_overrules_geokeys = bool(layout.GLOBAL_ENCODING.get(header) & layout.WKT_RULES_BIT)
        self.creation_day = (layout.CREATION_YEAR.get(header), layout.CREATION_DAY.get(header))

    def _set_record_type(self, point_size: int) -> None:
        if self.point_format > _LAST_POINT_FORMAT:
            raise ValueError(f"there is no point format {self.point_format}")
        standard = laspy.PointFormat(self.point_format).dtype()
        if point_size < standard.itemsize:
            raise ValueError(f"its records of {point_size} bytes are too short for point format {self.point_format}")
        if point_size > MAX_POINT_BYTES:
            raise ValueError(f"its records of {point_size:,} bytes are past the limit of {MAX_POINT_BYTES:,}")
        self.standard_size: int = standard.itemsize  # of a record without extra bytes
        extra_size = point_size - standard.itemsize
        extra_field = [("extra_bytes", f"V{extra_size}")] if extra_size else []
        self.dtype = np.dtype(standard.descr + extra_field)
        self.attributes = attributes_among(standard.names)

    def _locate_parts(self, stream: BinaryIO, file_size: int) -> None:
        """Find where the points end and the tail starts, and check that against the point count."""
        header = self.preamble.header
        pointers = [layout.EVLR_START.get(header), layout.WAVEFORM_START.get(header)]
        if self.format == "laz":
            pointers.append(laz_stream.SPECIAL_EVLR_START.get(self.laz_description))
        past_points = [offset for offset in pointers if self.points_start < offset < file_size]
        self.tail_start = min(past_points, default=file_size)
        if self.format == "laz":
            self._locate_compressed_points(stream)
        else:
            self._locate_plain_points(stream, file_size)
        self.evlrs = list(layout.read_evlrs(stream, header, file_size))
        if self.evlrs and layout.EVLR_START.get(header) < self.tail_start:
            raise ValueError(f"its header counts {self.point_count:,} points, but its EVLRs start before their end")

    def _locate_plain_points(self, stream: BinaryIO, file_size: int) -> None:
        point_size = self.dtype.itemsize
        present = (file_size - self.points_start) // point_size
        if present < self.point_count:
            raise too_few_points(self.name, self.point_count, present)
        points_end = self.points_start + self.point_count * point_size
        if self.tail_start - points_end >= point_size and self._is_a_point(stream, points_end):
            raise ValueError(f"its header counts {self.point_count:,} points, but more follow them")
        self.tail_start = points_end

    def _locate_compressed_points(self, stream: BinaryIO) -> None:
        if not self.laz_description:
            raise ValueError("it is marked as compressed, but has no LASzip record")
        span = slice(self.points_start, self.tail_start)
        self.laz_stream = laz_stream.Stream(
            stream, self.laz_description, span, self.point_count, self.point_format, self.dtype.itemsize
        )
        self.tail_start = self.laz_stream.tail_start
        if self.laz_stream.has_lost_table:
            self.warnings.add("the file's table of compressed chunks is missing or damaged, so it was read without")

    def _is_a_point(self, stream: BinaryIO, offset: int) -> bool:
        """Whether the bytes after the counted points are a further point, and not padding or a vendor's trailer."""
        point_size = self.dtype.itemsize
        whole_records, spare_bytes = divmod(self.tail_start - offset, point_size)
        if self.point_count:
            neighbour_offset = offset - point_size
        elif spare_bytes and whole_records > 1:
            neighbour_offset = offset + point_size
        else:
            neighbour_offset = offset
        neighbour = _read_integer_xyz(stream, neighbour_offset).astype(float)
        xyz = _read_integer_xyz(stream, offset)
        steps = np.abs(xyz - neighbour)
        is_near = np.abs(steps * self.scales).max() < _NEXT_POINT_DISTANCE
        # At a scale as fine as that of degrees any bytes are near, so bytes that make no whole records need more.
        is_plausible = not spare_bytes or steps.max() < _NEXT_POINT_STEPS
        return bool(xyz.any() and is_near and is_plausible)

    @contextmanager
    def _plain_reader(self, first: int) -> Iterator[Callable[[bytearray], object]]:
        """A function that fills a buffer with the next uncompressed points, from the `first` on."""

        def fill(buffer: bytearray) -> None:
            if stream.readinto(buffer) < len(buffer):
                raise EOFError("the file shrank while it was being read")

        with self.path.open("rb") as stream:
            stream.seek(self.points_start + first * self.dtype.itemsize)
            yield fill

    def _check_bounds(self, xyz: np.ndarray) -> None:
        lowest, highest = self.stated_bounds
        if (xyz.min(1) < lowest - _BOUNDS_TOLERANCE).any() or (xyz.max(1) > highest + _BOUNDS_TOLERANCE).any():
            self.warnings.add("points lie outside the header's bounds: the bounds are wrong, or the file is damaged")


def _read_integer_xyz(stream: BinaryIO, offset: int) -> np.ndarray:
    stream.seek(offset)
    return np.frombuffer(stream.read(_XYZ_BYTES), "<i4")
