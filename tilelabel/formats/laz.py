"""LAZ point streams: lazrs, which uses every core, wherever it is right, and LASzip elsewhere."""

import io
import shutil
import struct
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import laspy
import laszip
import lazrs
import numpy as np

from tilelabel.formats.las_layout import LASZIP_RECORD, POINT_SIZE, POINTS_START, Preamble

_POINTWISE = 1  # the compressor of LASzip 1.x, which has no chunk table
_LAYERED = 3
_VARIABLE = 0xFFFFFFFF  # as a chunk size
_EMPTY_STREAM_BYTES = 32  # at most: an offset, and a table with no chunks
_CODER_SLACK_BYTES = 8  # more than an arithmetic coder writes past its last symbol
TABLE_OFFSET = struct.Struct("<q")
_LAYERS_OF_ITEM = {10: 9, 11: 1, 12: 2, 13: 1}  # point, RGB, RGB and NIR, waveform; extra bytes have one each
LABELLING_FIELDS = laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()


class Stream:
    """The compressed points of a file, checked against its header.

    Raises EOFError if the chunk table is missing, and ValueError if it is wrong: lazrs allocates whatever the table
    asks for, and aborts the process if it cannot.
    """

    def __init__(self, file: BinaryIO, description: bytes, start: int, point_count: int) -> None:
        self._description, self._start = description, start
        self._compressor, self._chunk_size = struct.unpack_from("<H10xI", description)
        items = list(struct.iter_unpack("<HHH", description[34:]))
        self._point_size = sum(size for _, size, _ in items)
        self.layers = sum(_LAYERS_OF_ITEM.get(kind, size) for kind, size, _ in items)
        self._has_empty_chunks = False
        self.chunks: list[tuple[int, int]] = []  # points and bytes
        if self._compressor != _POINTWISE:
            self._read_table(file, point_count)
        buffer_bytes = self._point_size * (0 if self.has_variable_chunks else self._chunk_size)
        self._needs_laszip = (
            self._compressor == _POINTWISE or max(version for *_, version in items) > 3 or buffer_bytes > 1 << 28
        )

    @property
    def has_variable_chunks(self) -> bool:
        return bool(self._chunk_size == _VARIABLE)

    @property
    def has_plain_layers(self) -> bool:
        """Whether each field is coded apart, in chunks that follow one another, in a version that lazrs writes."""
        return self._compressor == _LAYERED and bool(self.chunks) and not (self._needs_laszip or self._has_empty_chunks)

    def _read_table(self, file: BinaryIO, point_count: int) -> None:
        size = file.seek(0, io.SEEK_END)
        file.seek(self._start)
        (table,) = TABLE_OFFSET.unpack(file.read(8).ljust(8, b"\x7f"))
        if table == -1:  # a writer that could not seek puts the offset last
            file.seek(-8, io.SEEK_END)
            (table,) = TABLE_OFFSET.unpack(file.read(8))
        if not self._start < table <= size - 8:
            if point_count or size - self._start > _EMPTY_STREAM_BYTES:
                raise EOFError
            return
        file.seek(table)
        if struct.unpack("<II", file.read(8))[1] * self._point_size > table - self._start + self._point_size:
            raise ValueError("its table of compressed chunks is impossible")
        # Only the chunk size matters for the table, and lazrs refuses the item versions that it cannot decode.
        plain = lazrs.LazVlr.new_for_compression(0, 0, self.has_variable_chunks)
        file.seek(table)
        try:
            entries = lazrs.read_chunk_table_only(file, plain)
        except lazrs.LazrsError:
            raise EOFError from None
        if sum(length for _, length in entries) > table - self._start:
            raise ValueError("its table of compressed chunks is impossible")
        self.chunks = [(points, length) for points, length in entries if length >= self._point_size]
        self._has_empty_chunks = self.chunks != entries[: len(self.chunks)]
        if not self.has_variable_chunks and self.chunks:
            self._count_fixed_chunks(file, point_count)
        if (present := sum(points for points, _ in self.chunks)) != point_count:
            raise ValueError(f"its header counts {point_count:,} points, but it holds about {present:,}")

    def _count_fixed_chunks(self, file: BinaryIO, point_count: int) -> None:
        """All are full but the last, which states its count only in point formats 6 and up."""
        last = point_count - (len(self.chunks) - 1) * self._chunk_size
        if self._compressor == _LAYERED:
            file.seek(self._last_chunk_start() + self._point_size)
            last = int.from_bytes(file.read(4), "little")
        self.chunks = [(self._chunk_size, length) for _, length in self.chunks]
        self.chunks[-1] = min(max(last, 1), self._chunk_size), self.chunks[-1][1]

    def _last_chunk_start(self) -> int:
        return self._start + TABLE_OFFSET.size + sum(length for _, length in self.chunks[:-1])

    def hides_points(self, file: BinaryIO) -> bool:
        """Whether the last chunk holds more than the header counts: the counted points then decode without its end."""
        if self._needs_laszip or self._compressor == _LAYERED or self.has_variable_chunks:
            return False
        points, length = self.chunks[-1]
        file.seek(self._last_chunk_start())
        shortened = file.read(length - _CODER_SLACK_BYTES)
        try:
            lazrs.decompress_points_with_chunk_table(
                shortened, self._description, bytearray(points * self._point_size), [(points, len(shortened))]
            )
        except lazrs.LazrsError:
            return False
        return True

    def decoder(self, file: BinaryIO, selection: laspy.DecompressionSelection) -> Callable[[bytearray], None]:
        """A function that fills a buffer with the next points. It may skip the fields not selected."""
        file.seek(0 if self._needs_laszip else self._start)
        if self._needs_laszip:
            return laszip.LasUnZipper(file, selection.to_laszip()).decompress_into
        return lazrs.ParLasZipDecompressor(file, self._description, selection.to_lazrs()).decompress_many


class Encoder:
    """Compresses point records of one format. `description` is the payload of the file's LASzip VLR."""

    def __init__(self, point_format: int, point_size: int) -> None:
        self._bare = laspy.PointFormat(point_format)
        self._point_size = point_size
        # lazrs corrupts the waveform fields of points from several scanner channels.
        self._use_laszip = point_format in (4, 5, 9, 10)
        if self._use_laszip:
            empty = io.BytesIO()
            self.description = self._zip(empty, []).payload(LASZIP_RECORD) or b""
        else:
            vlr = lazrs.LazVlr.new_for_compression(point_format, point_size - self._bare.size)
            self.description = bytes(vlr.record_data())

    def write(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        """Append the compressed stream, with its chunk table."""
        if not self._use_laszip:
            compressor = lazrs.ParLasZipCompressor(out, lazrs.LazVlr(self.description))
            compressor.reserve_offset_to_chunk_table()
            for chunk in records:
                compressor.compress_many(chunk)
            compressor.done()
            out.seek(0, io.SEEK_END)
            return
        # LASzip insists on writing a header of its own, so its stream is moved over from a scratch file.
        with tempfile.TemporaryFile() as scratch:
            start = POINTS_START.get(self._zip(scratch, records).header)
            (table,) = TABLE_OFFSET.unpack(scratch.read(8))
            out.write(TABLE_OFFSET.pack(table - start + out.tell()))
            shutil.copyfileobj(scratch, out)

    def _zip(self, out: BinaryIO, records: Iterable[np.ndarray]) -> Preamble:
        """Write a whole LAZ file with LASzip, and leave `out` at the start of its points."""
        buffer = io.BytesIO()
        laspy.LasHeader(version="1.4", point_format=self._bare).write_to(buffer)
        header = bytearray(buffer.getvalue())
        POINT_SIZE.set(header, self._point_size)
        zipper = laszip.LasZipper(out, bytes(header))
        for chunk in records:
            zipper.compress(chunk)
        zipper.done()
        out.seek(0)
        return Preamble.read(out)


def whole_chunks(pieces: Iterable[np.ndarray], sizes: list[int]) -> Iterator[list[np.ndarray]]:
    """Cut a stream of bytes anew into chunks of these sizes, and give those that each piece completes."""
    wanted, pending = deque(sizes), []
    for piece in pieces:
        pending.append(piece)
        if sum(map(len, pending)) >= wanted[0]:
            rest, chunks = np.concatenate(pending), []
            while wanted and wanted[0] <= len(rest):
                chunk, rest = np.split(rest, [wanted.popleft()])
                chunks.append(chunk)
            pending = [rest]
            yield chunks
