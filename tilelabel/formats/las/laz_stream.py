"""Reading LAZ point streams. lazrs allocates whatever a stream asks for, and aborts if it cannot: so check first."""

import io
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from tilelabel.formats.las.laszip_process import decoding_apart
from tilelabel.formats.las.layout import Field

TABLE_OFFSET = struct.Struct("<q")
SPECIAL_EVLR_START = Field(24, "<q")  # in the LASzip record: where `lasindex -append` put its index
LABELLING_FIELDS = laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()
CHANNEL_BITS = (4, 5)  # of the classification flags

_POINTWISE = 1  # the compressor of LASzip 1.x, which has no chunk table
_CHUNKED, _LAYERED = 2, 3
_VARIABLE = 0xFFFFFFFF  # as a chunk size
_EMPTY_STREAM_BYTES = 32  # at most: an offset, and a table with no chunks
_CODER_SLACK_BYTES = 8  # more than an arithmetic coder writes past its last symbol
_LAYERS_OF_ITEM = {10: 9, 11: 1, 12: 2, 13: 1}  # point, RGB, RGB and NIR, waveform; extra bytes have one each
_LARGEST_CHUNK_BYTES = 1 << 28  # decoded, for lazrs, which holds whole chunks
_MOST_POINTS_PER_BYTE = 1000  # surveys have under 1, and a chunk of identical points about 200
_MOST_CHUNKS = 4_000_000


class Stream:
    """The compressed points of a file, checked against its header.

    Raises EOFError if they are cut short, and ValueError if they contradict the header or themselves.
    """

    def __init__(
        self, file: BinaryIO, description: bytes, span: slice, point_count: int, point_format: int, point_size: int
    ) -> None:
        """`span` is the bytes of the file between the VLRs and the tail."""
        self._description, self._start, self._end = description, span.start, span.stop
        self.tail_start: int = span.stop  # moves up if a writer left bytes of its own after the chunk table
        self._point_count, self._point_size = point_count, point_size
        self._compressor, self._chunk_size = struct.unpack_from("<H10xI", description)
        items = _checked_items(description, point_format, point_size)
        self._layers = sum(_LAYERS_OF_ITEM.get(kind, size) for kind, size, _ in items)
        is_layered = items[0][0] in _LAYERS_OF_ITEM
        if self._compressor not in ((_LAYERED,) if is_layered else (_POINTWISE, _CHUNKED)):
            raise ValueError(f"its compressor {self._compressor} cannot hold point format {point_format}")
        if point_count > _MOST_POINTS_PER_BYTE * (self._end - self._start):
            raise ValueError(f"its header counts {point_count:,} points in only {self._end - self._start:,} bytes")
        self._has_empty_chunks = self.has_lost_table = False
        self.chunks: list[tuple[int, int]] = []  # points and bytes
        if self._compressor != _POINTWISE:
            self._read_table(file)
        largest = (
            max((points for points, _ in self.chunks), default=0) if self.has_variable_chunks else self._chunk_size
        )
        self._needs_laszip = (
            not self.chunks or max(version for *_, version in items) > 3 or largest * point_size > _LARGEST_CHUNK_BYTES
        )

    @property
    def has_variable_chunks(self) -> bool:
        return bool(self._chunk_size == _VARIABLE)

    @property
    def has_plain_layers(self) -> bool:
        """Whether each field is coded apart, in chunks that follow one another, in a version that lazrs writes."""
        return self._compressor == _LAYERED and self.can_seek

    @property
    def can_seek(self) -> bool:
        return not (self._needs_laszip or self._has_empty_chunks)

    def layer_spans(self, chunk: bytes | bytearray) -> list[slice]:
        return layer_spans(chunk, self._point_size, self._layers)

    def _read_table(self, file: BinaryIO) -> None:
        if not self._point_count and self._end - self._start <= _EMPTY_STREAM_BYTES:
            return
        if (entries := self._table_entries(file)) is None:
            # Chunks of one size can be read without it, one after the other.
            if self.has_variable_chunks or not self._point_count:
                raise ValueError("its writer was interrupted: it has no table of its compressed chunks")
            self.has_lost_table = True
            return
        self.chunks = [(points, length) for points, length in entries if length >= self._point_size]
        self._has_empty_chunks = self.chunks != entries[: len(self.chunks)]
        if self._compressor == _LAYERED:
            self._check_layers(file, entries)
        elif self.chunks and not self.has_variable_chunks:
            last = self._point_count - (len(self.chunks) - 1) * self._chunk_size  # which no chunk states
            self.chunks = [(self._chunk_size, length) for _, length in self.chunks]
            self.chunks[-1] = min(max(last, 1), self._chunk_size), self.chunks[-1][1]
        if (present := sum(points for points, _ in self.chunks)) != self._point_count:
            raise ValueError(f"its header counts {self._point_count:,} points, but it holds about {present:,}")

    def _table_entries(self, file: BinaryIO) -> list[tuple[int, int]] | None:
        size, first = file.seek(0, io.SEEK_END), self._start + TABLE_OFFSET.size
        file.seek(self._start)
        (table,) = TABLE_OFFSET.unpack(file.read(8).ljust(8, b"\x7f"))
        if table > size:
            raise EOFError
        if is_streamed := table == -1:  # a writer that could not seek puts the offset last
            file.seek(-8, io.SEEK_END)
            (table,) = TABLE_OFFSET.unpack(file.read(8))
        if not first <= table <= size:
            return None
        self._end = table
        file.seek(table + 4)
        count = int.from_bytes(file.read(4), "little")
        if count > min((table - first) // self._point_size + 1, _MOST_CHUNKS):
            return None
        # Only the chunk size matters for the table, and lazrs refuses the item versions that it cannot decode.
        plain = lazrs.LazVlr.new_for_compression(0, 0, self.has_variable_chunks)
        file.seek(table)
        try:
            entries = lazrs.read_chunk_table_only(file, plain)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # a lazrs panic is not an Exception
            return None
        if not bool(self._point_count) <= sum(length for _, length in entries) <= table - first:
            return None
        # The table does not state its length, but writing it again shows it.
        lazrs.write_chunk_table(again := io.BytesIO(), entries, plain)
        file.seek(table)
        if not is_streamed and file.read(again.tell()) == again.getvalue():
            self.tail_start = min(self.tail_start, file.tell())
        return entries

    def _check_layers(self, file: BinaryIO, entries: list[tuple[int, int]]) -> None:
        """A layered chunk states its points, and its layers' sizes."""
        at, self.chunks = self._start + TABLE_OFFSET.size, []
        for listed, length in entries:
            file.seek(at)
            at += length
            if length < self._point_size:
                continue
            head = file.read(self._point_size + 4 + 4 * self._layers)
            points = int.from_bytes(head[self._point_size :][:4], "little")
            if self.layer_spans(head)[-1].stop != length:
                raise ValueError("the layers of a compressed chunk do not fill it")
            self.chunks.append((listed if self.has_variable_chunks else points, length))
        counts = [points for points, _ in self.chunks]
        if not self.has_variable_chunks and (
            set(counts[:-1]) - {self._chunk_size} or max(counts, default=0) > self._chunk_size
        ):
            raise ValueError("its compressed chunks are not of the size that it states")

    def _hides_points(self, file: BinaryIO) -> bool:
        """Whether the last chunk holds more than the header counts: the counted points then decode without its end."""
        if self._compressor == _LAYERED or self.has_variable_chunks:
            return False
        points, length = self.chunks[-1]
        file.seek(self._start + TABLE_OFFSET.size + sum(length for _, length in self.chunks[:-1]))
        shortened = file.read(length - _CODER_SLACK_BYTES)
        try:
            lazrs.decompress_points_with_chunk_table(
                shortened, self._description, bytearray(points * self._point_size), [(points, len(shortened))]
            )
        except lazrs.LazrsError:
            return False
        return True

    @contextmanager
    def decoder(
        self, path: Path, fields: laspy.DecompressionSelection, first: int = 0
    ) -> Iterator[Callable[[bytearray], object]]:
        """A function that fills a buffer with the next points, from the `first` on. It may skip other `fields`."""
        if self._needs_laszip:
            lost_at = self._start if self.has_lost_table else 0
            with decoding_apart(path, self._point_count, self._point_size, lost_at, self._end) as decode:
                yield decode
            return
        with path.open("rb") as file:
            if self._hides_points(file):
                raise ValueError(f"it holds more than the {self._point_count:,} points that its header counts")
            file.seek(self._start)
            if first:
                yield self._decoder_from(first, file, fields)
            else:
                yield lazrs.ParLasZipDecompressor(file, self._description, fields.to_lazrs()).decompress_many

    def _decoder_from(
        self, first: int, file: BinaryIO, fields: laspy.DecompressionSelection
    ) -> Callable[[bytearray], None]:
        """lazrs's own seek lands on other points if chunks vary in size."""
        chunks, ready = deque(self.chunks), bytearray()
        file.seek(self._start + TABLE_OFFSET.size)
        while chunks[0][0] <= first:
            points, length = chunks.popleft()
            first -= points
            file.seek(length, io.SEEK_CUR)
        skipped = first * self._point_size

        def decode(buffer: bytearray) -> None:
            nonlocal ready, skipped
            table, size = [], 0
            while len(ready) + size < skipped + len(buffer):
                table.append(chunks.popleft())
                size += table[-1][0] * self._point_size
            fits = size == len(buffer) and not (ready or skipped)  # as chunks of the usual size do
            data, more = file.read(sum(length for _, length in table)), buffer if fits else bytearray(size)
            lazrs.decompress_points_with_chunk_table(data, self._description, more, table, fields.to_lazrs())
            if not fits:
                whole = memoryview(ready + more)[skipped:]
                buffer[:], ready, skipped = whole[: len(buffer)], bytearray(whole[len(buffer) :]), 0

        return decode


def coding_bits(records: np.ndarray) -> np.ndarray:
    """What the coding of the class layer depends on, besides the classes: three bits for each point, packed."""
    returns, flags = records["bit_fields"].copy(), records["classification_flags"].copy()
    is_single = (returns == 0x11) | (returns == 0x01)
    return np.packbits([is_single, *(flags >> bit & 1 for bit in CHANNEL_BITS)], axis=1)


def layer_spans(chunk: bytes | bytearray, point_size: int, layers: int) -> list[slice]:
    """A layered chunk holds its first point as it is, its point count, the size of each layer, and then the layers."""
    sizes = struct.unpack_from(f"<{layers}I", chunk, point_size + 4)
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=point_size + 4 + 4 * layers))]


def _checked_items(description: bytes, point_format: int, point_size: int) -> list[tuple[int, int, int]]:
    """The kind, size and coder version of each part of a point."""
    extra = point_size - laspy.PointFormat(point_format).size
    expected = bytes(lazrs.LazVlr.new_for_compression(point_format, extra).record_data())
    stated, standard = (
        [struct.unpack_from("<HHH", record, 34 + 6 * item) for item in range(struct.unpack_from("<H", record, 32)[0])]
        for record in (description, expected)
    )
    if [item[:2] for item in stated] != [item[:2] for item in standard]:
        raise ValueError(f"its LASzip record does not describe points of format {point_format} in {point_size} bytes")
    return stated
