"""LAS and LAZ files, read in chunks."""

import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np

from api_schemas.model_card import ATTRIBUTE_FIELDS
from api_schemas.options import Attribute, FileFormat
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, WHOLE, Chunk, chunk_spans, cut_short
from tilelabel.formats.las import layout, laz_stream

FIRST_EXTENDED_FORMAT = 6  # earlier point formats give the class five bits
LEGACY_CLASS_BITS = 0x1F
_ALL_FIELDS = laspy.DecompressionSelection.all()
_LARGEST_SCALE_OR_OFFSET = 1e30
_NEXT_POINT_REACH = 5000  # in the file's units
_NEXT_POINT_STEPS = 1 << 24


class LasCloud:
    has_class_field = True

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.warnings: set[str] = set()
        # If empty, reading adds for each chunk what `ClassLayers` needs, and decodes every layer, so damage is found.
        self.coding_bits: dict[int, np.ndarray] | None = None
        try:
            with path.open("rb") as stream:
                self.preamble = layout.Preamble.read(stream)
                self._read_header(self.preamble.header)
                self._locate_parts(stream, path.stat().st_size)
        except EOFError:
            raise BadFileError(f"{name} is cut short: it ends before all that its header promises") from None
        except (ValueError, struct.error) as error:
            raise BadFileError(f"{name} is damaged: {error}") from error

    def _read_header(self, header: bytes) -> None:
        self.format: FileFormat = "laz" if layout.POINT_FORMAT.get(header) & layout.COMPRESSED_BIT else "las"
        self.point_count = layout.POINT_COUNT.get(header) or layout.LEGACY_POINT_COUNT.get(header)
        self.points_start = layout.POINTS_START.get(header)
        self.point_format, size = layout.POINT_FORMAT.get(header) & 0x3F, layout.POINT_SIZE.get(header)
        if self.point_format > 10:
            raise ValueError(f"there is no point format {self.point_format}")
        standard = laspy.PointFormat(self.point_format).dtype()
        if size < standard.itemsize:
            raise ValueError(f"its records of {size} bytes are too short for point format {self.point_format}")
        if size > MAX_POINT_BYTES:
            raise ValueError(f"its records of {size:,} bytes are past the limit of {MAX_POINT_BYTES:,}")
        self.standard_size: int = standard.itemsize
        extra = [("extra_bytes", f"V{size - standard.itemsize}")] if size > standard.itemsize else []
        self.dtype = np.dtype(standard.descr + extra)
        self.attributes = {name for name, fields in ATTRIBUTE_FIELDS.items() if fields[0] in standard.names}
        self.scales, self.offsets = np.frombuffer(header, "<f8", 6, 131).reshape(2, 3)
        if not ((np.abs([self.scales, self.offsets]) < _LARGEST_SCALE_OR_OFFSET).all() and self.scales.all()):
            raise ValueError("its coordinate scales or offsets are zero, absurdly large or not numbers")
        self.stated_bounds = np.nan_to_num(np.frombuffer(header, "<f8", 6, 179)).reshape(3, 2).T[::-1]  # low, high

    def _locate_parts(self, stream: BinaryIO, file_size: int) -> None:
        header = self.preamble.header
        pointers = [layout.EVLR_START.get(header), layout.WAVEFORM_START.get(header)]
        if self.format == "laz":
            pointers.append(laz_stream.SPECIAL_EVLR_START.get(self.laz_description))
        # The tail is whatever follows the points: waveforms and EVLRs.
        self.tail_start = min([at for at in pointers if self.points_start < at < file_size], default=file_size)
        if self.format == "las":
            present = (file_size - self.points_start) // self.dtype.itemsize
            if present < self.point_count:
                raise cut_short(self.name, self.point_count, present)
            end = self.points_start + self.point_count * self.dtype.itemsize
            if self.tail_start - end >= self.dtype.itemsize and self._is_a_point(stream, end):
                raise ValueError(f"its header counts {self.point_count:,} points, but more follow them")
            self.tail_start = end
        elif not self.laz_description:
            raise ValueError("it is marked as compressed, but has no LASzip record")
        else:
            span, size = slice(self.points_start, self.tail_start), self.dtype.itemsize
            self.laz_stream = laz_stream.Stream(
                stream, self.laz_description, span, self.point_count, self.point_format, size
            )
            self.tail_start = self.laz_stream.tail_start
            if self.laz_stream.has_lost_table:
                self.warnings.add("the file's table of compressed chunks is missing or damaged, so it was read without")
        self.evlrs = list(layout.read_evlrs(stream, header, file_size))
        if self.evlrs and layout.EVLR_START.get(header) < self.tail_start:
            raise ValueError(f"its header counts {self.point_count:,} points, but its EVLRs start before their end")

    def _is_a_point(self, stream: BinaryIO, at: int) -> bool:
        """Whether the bytes after the counted points are a further point, and not padding or a vendor's trailer."""
        size = self.dtype.itemsize
        records, rest = divmod(self.tail_start - at, size)
        stream.seek(at - size if self.point_count else at + size * bool(rest and records > 1))
        neighbour = np.frombuffer(stream.read(12), "<i4").astype(float)
        stream.seek(at)
        xyz = np.frombuffer(stream.read(12), "<i4")
        steps = np.abs(xyz - neighbour)
        # At a scale as fine as that of degrees, any twelve bytes are within reach.
        is_near = np.abs(steps * self.scales).max() < _NEXT_POINT_REACH and (
            not rest or steps.max() < _NEXT_POINT_STEPS
        )
        return bool(xyz.any() and is_near)

    @property
    def can_seek(self) -> bool:
        return self.format == "las" or self.laz_stream.can_seek

    @property
    def laz_description(self) -> bytes:
        return self.preamble.payload(layout.LASZIP_RECORD) or b""

    def payload(self, key: tuple[bytes, int]) -> bytes | None:
        """The content of the first VLR or EVLR with this user id and record id."""
        evlr = next((evlr for evlr in self.evlrs if evlr.key == key), None)
        found = self.preamble.payload(key)
        if found is not None or evlr is None:
            return found
        if evlr.size > layout.MAX_PREAMBLE_BYTES:
            raise BadFileError(
                f"{self.name} has an EVLR {key[1]} past the limit of {layout.MAX_PREAMBLE_BYTES >> 20} MiB"
            )
        return np.fromfile(self.path, np.uint8, evlr.size, offset=evlr.start).tobytes()

    def records(self, fields: laspy.DecompressionSelection = _ALL_FIELDS, part: slice = WHOLE) -> Iterator[np.ndarray]:
        """Writable arrays of `dtype`. Only `fields` are sure to be filled."""
        if not self.point_count:
            return
        first, is_laz = part.start or 0, self.format == "laz"
        try:
            with self.laz_stream.decoder(self.path, fields, first) if is_laz else self._plain_reader(first) as fill:
                for span in chunk_spans(self.point_count, part):
                    fill(buffer := bytearray((span.stop - span.start) * self.dtype.itemsize))
                    yield np.frombuffer(buffer, self.dtype)
        except (GeneratorExit, KeyboardInterrupt, SystemExit, MemoryError):
            raise
        except BaseException as error:  # a lazrs panic is not an Exception
            cause = " ".join(str(error).split())
            raise BadFileError(f"{self.name} is damaged or cut short: {cause}") from None

    @contextmanager
    def _plain_reader(self, first: int) -> Iterator[Callable[[bytearray], object]]:
        def fill(buffer: bytearray) -> None:
            if stream.readinto(buffer) < len(buffer):
                raise EOFError("the file shrank while it was being read")

        with self.path.open("rb") as stream:
            stream.seek(self.points_start + first * self.dtype.itemsize)
            yield fill

    def coordinates(self, records: np.ndarray) -> np.ndarray:
        xyz = np.empty((3, len(records)))
        for axis, field in enumerate("XYZ"):
            np.multiply(records[field], self.scales[axis], out=xyz[axis])
        xyz += self.offsets[:, None]
        return xyz

    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        bits = None if self.coding_bits else self.coding_bits
        fields = _ALL_FIELDS if bits is not None or attributes else laz_stream.LABELLING_FIELDS
        for number, records in enumerate(self.records(fields, part), len(list(chunk_spans(part.start or 0)))):
            if bits is not None:
                bits[number] = laz_stream.coding_bits(records)
            returns = records["bit_fields"].copy()
            if self.point_format >= FIRST_EXTENDED_FORMAT:
                classes, withheld = records["classification"].copy(), records["classification_flags"] & 4
            else:
                returns = returns & 7 | (returns >> 3 & 7) << 4
                classes, withheld = (
                    records["raw_classification"] & LEGACY_CLASS_BITS,
                    records["raw_classification"] >> 7,
                )
            xyz = self.coordinates(records)
            lowest, highest = self.stated_bounds
            if (xyz.min(1) < lowest - 1).any() or (xyz.max(1) > highest + 1).any():
                self.warnings.add(
                    "points lie outside the header's bounds: the bounds are wrong, or the file is damaged"
                )
            values = {name: np.array([records[field] for field in ATTRIBUTE_FIELDS[name]]) for name in attributes}
            yield Chunk(xyz, returns, classes, classes, withheld != 0, values)

    def relabelled(self, labels: np.ndarray) -> Iterator[np.ndarray]:
        """The whole records, with `labels` in their class bits."""
        for span, records in zip(chunk_spans(self.point_count), self.records(), strict=True):
            if self.point_format >= FIRST_EXTENDED_FORMAT:
                records["classification"] = labels[span]
            else:
                records["raw_classification"] = (
                    records["raw_classification"] & (0xFF ^ LEGACY_CLASS_BITS) | labels[span]
                )
            yield records
