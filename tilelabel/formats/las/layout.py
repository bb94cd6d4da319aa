"""Where the parts of a LAS or LAZ file lie, so that all but the points can be carried over as raw bytes."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import BinaryIO, NamedTuple

MIN_HEADER_BYTES = 227
MAX_PREAMBLE_BYTES = 64 << 20  # header and VLRs, and any EVLR that is read
MAX_RECORDS = 100_000  # VLRs, and EVLRs
COMPRESSED_BIT = 0x80
WKT_RULES_BIT = 0x10  # of the global encoding
LASZIP_RECORD = (b"laszip encoded", 22204)
SUPERSEDED = (b"LASF_Spec", 7)
WKT_RECORDS = ((b"LASF_Projection", 2112), (b"liblas", 2112))
GEOKEY_RECORD, GEOKEY_NUMBERS_RECORD, GEOKEY_TEXT_RECORD = ((b"LASF_Projection", 34735 + each) for each in range(3))
CRS_RECORDS = (*WKT_RECORDS, GEOKEY_RECORD, GEOKEY_NUMBERS_RECORD, GEOKEY_TEXT_RECORD)

MAX_VLR_BYTES = 0xFFFF
_VLR_HEADER = struct.Struct("<2x16sHH32x")
EVLR_HEADER = struct.Struct("<2x16sHQ32x")


class Field(NamedTuple):
    """A number in a record, or in the public header, where it exists from LAS 1.`since` on."""

    offset: int
    code: str
    since: int = 0

    def exists_in(self, header: bytes | bytearray) -> bool:
        return len(header) >= self.offset + struct.calcsize(self.code) and (not self.since or header[25] >= self.since)

    def get(self, header: bytes | bytearray) -> int:
        return int(struct.unpack_from(self.code, header, self.offset)[0]) if self.exists_in(header) else 0

    def set(self, header: bytearray, value: int) -> None:
        struct.pack_into(self.code, header, self.offset, value)


GLOBAL_ENCODING = Field(6, "<H")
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


@dataclass(frozen=True)
class Vlr:
    raw: bytes

    @classmethod
    def create(cls, key: tuple[bytes, int], payload: bytes) -> "Vlr":
        return cls(_VLR_HEADER.pack(*key, len(payload)) + payload)

    @property
    def key(self) -> tuple[bytes, int]:
        user, record, _ = _VLR_HEADER.unpack_from(self.raw)
        return user.split(b"\0")[0], record

    @property
    def payload(self) -> bytes:
        return self.raw[_VLR_HEADER.size :]

    def with_payload(self, payload: bytes) -> "Vlr":
        return Vlr(self.raw[:20] + struct.pack("<H", len(payload)) + self.raw[22 : _VLR_HEADER.size] + payload)


def split_vlrs(data: bytes, at: int = 0) -> Iterator[Vlr]:
    """Those that are whole."""
    while at + _VLR_HEADER.size <= len(data):
        start, at = at, at + _VLR_HEADER.size + _VLR_HEADER.unpack_from(data, at)[2]
        if at <= len(data):
            yield Vlr(data[start:at])


class Evlr(NamedTuple):
    """An extended record stays on disk, since it may hold gigabytes of waveforms."""

    key: tuple[bytes, int]
    start: int  # of the payload
    size: int

    @property
    def header_start(self) -> int:
        return self.start - EVLR_HEADER.size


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
        at, end = HEADER_SIZE.get(data), POINTS_START.get(data)
        if data[24] != 1 or not MIN_HEADER_BYTES <= at <= end:
            raise ValueError("its header's version or size is impossible")
        if end > MAX_PREAMBLE_BYTES:
            raise ValueError(f"its header and VLRs claim more than the limit of {MAX_PREAMBLE_BYTES >> 20} MiB")
        data += stream.read(end - len(data))
        if len(data) < end:
            raise EOFError
        # Some writers announce more records than they write.
        vlrs = list(islice(split_vlrs(data, at), min(VLR_COUNT.get(data), MAX_RECORDS + 1)))
        if len(vlrs) > MAX_RECORDS:
            raise ValueError(f"it claims more than the limit of {MAX_RECORDS:,} VLRs")
        return cls(data[:at], vlrs, data[at + sum(len(vlr.raw) for vlr in vlrs) :])

    def payload(self, key: tuple[bytes, int]) -> bytes | None:
        return next((vlr.payload for vlr in self.vlrs if vlr.key == key), None)

    def with_vlrs(self, vlrs: list[Vlr], compressed: bool) -> "Preamble":
        header = bytearray(self.header)
        if vlrs != self.vlrs:
            VLR_COUNT.set(header, len(vlrs))
        POINTS_START.set(header, len(header) + sum(len(vlr.raw) for vlr in vlrs) + len(self.padding))
        if compressed != bool(POINT_FORMAT.get(header) & COMPRESSED_BIT):
            POINT_FORMAT.set(header, POINT_FORMAT.get(header) & 0x3F | COMPRESSED_BIT * compressed)
        return Preamble(bytes(header), vlrs, self.padding)

    def with_point_size(self, size: int) -> "Preamble":
        header = bytearray(self.header)
        POINT_SIZE.set(header, size)
        return Preamble(bytes(header), self.vlrs, self.padding)

    def payload_start(self, key: tuple[bytes, int]) -> int:
        """The offset in the file of the first such VLR's payload."""
        earlier = takewhile(lambda vlr: vlr.key != key, self.vlrs)
        return len(self.header) + sum(len(vlr.raw) for vlr in earlier) + _VLR_HEADER.size

    def __bytes__(self) -> bytes:
        return b"".join([self.header, *(vlr.raw for vlr in self.vlrs), self.padding])


def read_evlrs(stream: BinaryIO, header: bytes, file_size: int) -> Iterator[Evlr]:
    """Raises EOFError if the file ends within them."""
    at = EVLR_START.get(header)
    if at and EVLR_COUNT.get(header) > MAX_RECORDS:
        raise ValueError(f"it claims more than the limit of {MAX_RECORDS:,} EVLRs")
    for _ in range(EVLR_COUNT.get(header) if at else 0):
        if at + EVLR_HEADER.size > file_size:
            raise EOFError
        stream.seek(at)
        user, record, size = EVLR_HEADER.unpack(stream.read(EVLR_HEADER.size))
        at += EVLR_HEADER.size + size
        if at > file_size:
            raise EOFError
        yield Evlr((user.split(b"\0")[0], record), at - size, size)
