"""Where the parts of a LAS or LAZ file lie, so that all but the points can be carried over as raw bytes.

The preamble is all that comes before the points: the header, the VLRs and any padding.
The tail is all that follows them: waveforms and EVLRs.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import BinaryIO, NamedTuple

import numpy as np

from tilelabel.formats.cloud import RecordKey

MIN_HEADER_BYTES = 227
MAX_PREAMBLE_MIB = 64  # also of any EVLR that is read
MAX_PREAMBLE_BYTES = MAX_PREAMBLE_MIB << 20
MAX_RECORDS = 100_000  # of VLRs, and of EVLRs
MAX_VLR_BYTES = 0xFFFF  # of the payload

# Bits of the header's point format.
FORMAT_NUMBER_BITS = 0x3F
COMPRESSED_BIT = 0x80
# Bits of the header's global encoding.
ADJUSTED_TIME_BIT = 0x01  # without it, GPS times are seconds of an unknown week
WKT_RULES_BIT = 0x10

LASZIP_RECORD = (b"laszip encoded", 22204)
SUPERSEDED = (b"LASF_Spec", 7)
WKT_RECORDS = ((b"LASF_Projection", 2112), (b"liblas", 2112))  # the standard one first
GEOKEY_RECORD = (b"LASF_Projection", 34735)
GEOKEY_NUMBERS_RECORD = (b"LASF_Projection", 34736)
GEOKEY_TEXT_RECORD = (b"LASF_Projection", 34737)
CRS_RECORDS = (*WKT_RECORDS, GEOKEY_RECORD, GEOKEY_NUMBERS_RECORD, GEOKEY_TEXT_RECORD)

# User id, record id and payload size.
_VLR_HEADER = struct.Struct("<2x16sHH32x")
EVLR_HEADER = struct.Struct("<2x16sHQ32x")


class Field(NamedTuple):
    """An integer at a fixed offset in the header or in a record."""

    offset: int  # bytes
    code: str  # for `struct`
    since: int = 0  # the minor version of LAS that added it to the header

    def exists_in(self, header: bytes | bytearray) -> bool:
        if len(header) < self.offset + struct.calcsize(self.code):
            return False
        return not self.since or MINOR_VERSION.get(header) >= self.since

    def get(self, header: bytes | bytearray) -> int:
        """The value, or 0 if this header has no such field."""
        if not self.exists_in(header):
            return 0
        return int(struct.unpack_from(self.code, header, self.offset)[0])

    def set(self, header: bytearray, value: int) -> None:
        struct.pack_into(self.code, header, self.offset, value)


GLOBAL_ENCODING = Field(6, "<H")
MAJOR_VERSION = Field(24, "<B")
MINOR_VERSION = Field(25, "<B")
CREATION_DAY = Field(90, "<H")
CREATION_YEAR = Field(92, "<H")
HEADER_SIZE = Field(94, "<H")
POINTS_START = Field(96, "<I")
VLR_COUNT = Field(100, "<I")
POINT_FORMAT = Field(104, "<B")
POINT_SIZE = Field(105, "<H")
LEGACY_POINT_COUNT = Field(107, "<I")
WAVEFORM_START = Field(227, "<Q", since=3)
EVLR_START = Field(235, "<Q", since=4)
EVLR_COUNT = Field(243, "<I", since=4)
POINT_COUNT = Field(247, "<Q", since=4)
SCALES_OFFSET = 131  # of six doubles: three scales, then three offsets
BOUNDS_OFFSET = 179  # of six doubles: the highest and lowest X, then Y, then Z
_VLR_PAYLOAD_SIZE = Field(20, "<H")


def scales_and_offsets(header: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Two (3,) arrays, which turn a record's integers into coordinates."""
    scales, offsets = np.frombuffer(header, "<f8", 6, SCALES_OFFSET).reshape(2, 3)
    return scales, offsets


def bounds(header: bytes) -> np.ndarray:
    """(2, 3): the lowest and the highest corner."""
    highest, lowest = np.frombuffer(header, "<f8", 6, BOUNDS_OFFSET).reshape(3, 2).T
    return np.nan_to_num(np.array([lowest, highest]))


def until_zero(text: bytes) -> bytes:
    """A text field without its closing zero and whatever follows that."""
    return text.split(b"\0")[0]


@dataclass(frozen=True)
class Vlr:
    """A variable length record, with its header."""

    raw: bytes

    @classmethod
    def create(cls, key: RecordKey, payload: bytes) -> "Vlr":
        return cls(_VLR_HEADER.pack(*key, len(payload)) + payload)

    @property
    def key(self) -> RecordKey:
        user_id, record_id, _ = _VLR_HEADER.unpack_from(self.raw)
        return until_zero(user_id), record_id

    @property
    def payload(self) -> bytes:
        return self.raw[_VLR_HEADER.size :]

    def with_payload(self, payload: bytes) -> "Vlr":
        header = bytearray(self.raw[: _VLR_HEADER.size])
        _VLR_PAYLOAD_SIZE.set(header, len(payload))
        return Vlr(bytes(header) + payload)


def split_vlrs(data: bytes, start: int = 0) -> Iterator[Vlr]:
    """The VLRs from the offset `start` on, up to the first that is cut short."""
    while start + _VLR_HEADER.size <= len(data):
        _, _, payload_size = _VLR_HEADER.unpack_from(data, start)
        end = start + _VLR_HEADER.size + payload_size
        if end <= len(data):
            yield Vlr(data[start:end])
        start = end


def _total_bytes(vlrs: list[Vlr]) -> int:
    return sum(len(vlr.raw) for vlr in vlrs)


class Evlr(NamedTuple):
    """Where an extended VLR lies. It stays on disk, since it may hold gigabytes of waveforms."""

    key: RecordKey
    start: int  # of the payload
    size: int  # of the payload

    @property
    def header_start(self) -> int:
        return self.start - EVLR_HEADER.size

    @property
    def end(self) -> int:
        return self.start + self.size


@dataclass
class Preamble:
    """Everything before the points."""

    header: bytes
    vlrs: list[Vlr]
    padding: bytes

    @classmethod
    def read(cls, stream: BinaryIO) -> "Preamble":
        """Raises EOFError for a file that ends too soon, and ValueError for one that contradicts itself."""
        data = stream.read(MIN_HEADER_BYTES)
        if len(data) < MIN_HEADER_BYTES:
            raise EOFError
        header_size = HEADER_SIZE.get(data)
        points_start = POINTS_START.get(data)
        if MAJOR_VERSION.get(data) != 1 or not MIN_HEADER_BYTES <= header_size <= points_start:
            raise ValueError("its header's version or size is impossible")
        if points_start > MAX_PREAMBLE_BYTES:
            raise ValueError(f"its header and VLRs claim more than the limit of {MAX_PREAMBLE_MIB} MiB")
        data += stream.read(points_start - len(data))
        if len(data) < points_start:
            raise EOFError
        # Some writers announce more records than they write.
        announced = min(VLR_COUNT.get(data), MAX_RECORDS + 1)
        vlrs = list(islice(split_vlrs(data, header_size), announced))
        if len(vlrs) > MAX_RECORDS:
            raise ValueError(f"it claims more than the limit of {MAX_RECORDS:,} VLRs")
        padding = data[header_size + _total_bytes(vlrs) :]
        return cls(data[:header_size], vlrs, padding)

    def payload(self, key: RecordKey) -> bytes | None:
        """The content of the first VLR with this key."""
        return next((vlr.payload for vlr in self.vlrs if vlr.key == key), None)

    def payload_start(self, key: RecordKey) -> int:
        """The offset of that content in the file."""
        earlier = list(takewhile(lambda vlr: vlr.key != key, self.vlrs))
        return len(self.header) + _total_bytes(earlier) + _VLR_HEADER.size

    def with_vlrs(self, vlrs: list[Vlr], compressed: bool) -> "Preamble":
        """A copy with these VLRs, and a header to match. Fields that need no change keep their bytes."""
        header = bytearray(self.header)
        if vlrs != self.vlrs:
            VLR_COUNT.set(header, len(vlrs))
        POINTS_START.set(header, len(header) + _total_bytes(vlrs) + len(self.padding))
        point_format = POINT_FORMAT.get(header)
        if compressed != bool(point_format & COMPRESSED_BIT):
            format_number = point_format & FORMAT_NUMBER_BITS
            POINT_FORMAT.set(header, format_number | COMPRESSED_BIT if compressed else format_number)
        return Preamble(bytes(header), vlrs, self.padding)

    def with_point_size(self, size: int) -> "Preamble":
        header = bytearray(self.header)
        POINT_SIZE.set(header, size)
        return Preamble(bytes(header), self.vlrs, self.padding)

    def __bytes__(self) -> bytes:
        return self.header + b"".join(vlr.raw for vlr in self.vlrs) + self.padding


def read_evlrs(stream: BinaryIO, header: bytes, file_size: int) -> Iterator[Evlr]:
    """The EVLRs that the header announces. Raises EOFError if the file ends within them."""
    offset = EVLR_START.get(header)
    count = EVLR_COUNT.get(header) if offset else 0
    if count > MAX_RECORDS:
        raise ValueError(f"it claims more than the limit of {MAX_RECORDS:,} EVLRs")
    for _ in range(count):
        payload_start = offset + EVLR_HEADER.size
        if payload_start > file_size:
            raise EOFError
        stream.seek(offset)
        user_id, record_id, size = EVLR_HEADER.unpack(stream.read(EVLR_HEADER.size))
        evlr = Evlr((until_zero(user_id), record_id), payload_start, size)
        if evlr.end > file_size:
            raise EOFError
        yield evlr
        offset = evlr.end
