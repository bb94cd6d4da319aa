"""Reading the compressed points of a LAZ file.

The stream holds an offset to the chunk table, the chunks, and that table.
lazrs allocates whatever a stream asks for, and aborts the process if it cannot, so every size is checked first.
"""

import io
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import laspy
import lazrs
import numpy as np

from tilelabel.formats.las.laszip_process import laszip_decoder
from tilelabel.formats.las.layout import Field
from tilelabel.formats.las.point_records import SINGLE_RETURN

TABLE_OFFSET = struct.Struct("<q")
CHANNEL_BITS = (4, 5)  # the positions of the scanner channel in the classification flags
_FIRST_OF_UNKNOWN_RETURNS = 0x01  # as `bit_fields`; LASzip codes it as a single return
_COUNT_BYTES = 4  # of a point count, a layer's size, and the table's version and chunk count
_OFFSET_AT_END = -1  # as the table's offset, from a writer that could not seek

# The LASzip record.
SPECIAL_EVLR_START = Field(24, "<q")  # where `lasindex -append` put its index
_COMPRESSOR_AND_CHUNK_SIZE = struct.Struct("<H10xI")
_ITEM_COUNT = struct.Struct("<32xH")
_ITEM = struct.Struct("<HHH")  # these follow their count
_POINTWISE = 1  # the compressor of LASzip 1.x, which has no chunk table
_CHUNKED = 2
_LAYERED = 3  # each field is coded apart, in a layer
_VARIABLE_CHUNK_SIZE = 0xFFFFFFFF
_LAYERS_OF_ITEM = {10: 9, 11: 1, 12: 2, 13: 1}  # point, RGB, RGB and NIR, waveform; extra bytes have one each

_LAZRS_NEWEST_ITEM_VERSION = 3
_LAZRS_MAX_CHUNK_BYTES = 1 << 28  # decoded, since lazrs holds whole chunks
_MAX_EMPTY_STREAM_BYTES = 32  # an offset, and a table with no chunks
_CODER_SLACK_BYTES = 8  # more than an arithmetic coder writes past its last symbol
_MAX_POINTS_PER_BYTE = 1000  # surveys have under 1, and a chunk of identical points about 200
_MAX_CHUNKS = 4_000_000

ChunkTable = list[tuple[int, int]]  # the points and the compressed bytes of each chunk


class _Item(NamedTuple):
    """A part of a point, as the LASzip record lists it."""

    kind: int
    size: int  # bytes
    version: int  # of its coder


class Stream:
    """The compressed points of a file, checked against its header.

    Raises EOFError if they are cut short, and ValueError if they contradict the header or themselves.
    """

    def __init__(
        self, file: BinaryIO, description: bytes, span: slice, point_count: int, point_format: int, point_size: int
    ) -> None:
        """`description` is the LASzip record, and `span` is the bytes of the file between the VLRs and the tail."""
        self._description = description
        self._start: int = span.start
        self._end: int = span.stop  # of the chunks; moves back once the table is found
        self._point_count = point_count
        self._point_size = point_size
        self._has_empty_chunks = False
        self.tail_start: int = span.stop  # moves back if a writer left bytes of its own after the chunk table
        self.has_lost_table = False
        self.chunks: ChunkTable = []

        self._compressor, self._chunk_size = _COMPRESSOR_AND_CHUNK_SIZE.unpack_from(description)
        items = _checked_items(description, point_format, point_size)
        self._layer_count = sum(_LAYERS_OF_ITEM.get(item.kind, item.size) for item in items)
        possible_compressors = (_LAYERED,) if items[0].kind in _LAYERS_OF_ITEM else (_POINTWISE, _CHUNKED)
        if self._compressor not in possible_compressors:
            raise ValueError(f"its compressor {self._compressor} cannot hold point format {point_format}")
        stream_bytes = self._end - self._start
        if point_count > _MAX_POINTS_PER_BYTE * stream_bytes:
            raise ValueError(f"its header counts {point_count:,} points in only {stream_bytes:,} bytes")
        is_empty = not point_count and stream_bytes <= _MAX_EMPTY_STREAM_BYTES
        if self._compressor != _POINTWISE and not is_empty:
            self._find_chunks(file)
        self._needs_laszip = not self._lazrs_can_decode(items)

    @property
    def has_variable_chunks(self) -> bool:
        return bool(self._chunk_size == _VARIABLE_CHUNK_SIZE)

    @property
    def has_plain_layers(self) -> bool:
        """Whether each field is coded apart, in chunks that follow one another, in a version that lazrs writes."""
        return self._compressor == _LAYERED and self.can_seek

    @property
    def can_seek(self) -> bool:
        return not (self._needs_laszip or self._has_empty_chunks)

    def layer_spans(self, chunk: bytes | bytearray) -> list[slice]:
        return layer_spans(chunk, self._point_size, self._layer_count)

    @contextmanager
    def decoder(
        self, path: Path, fields: laspy.DecompressionSelection, first: int = 0
    ) -> Iterator[Callable[[bytearray], object]]:
        """A function that fills a buffer with the next points, from the `first` on. It may skip other `fields`."""
        if self._needs_laszip:
            bad_offset_at = self._start if self.has_lost_table else 0
            with laszip_decoder(path, self._point_count, self._point_size, bad_offset_at, self._end) as decode:
                yield decode
            return
        with path.open("rb") as file:
            if self._has_uncounted_points(file):
                raise ValueError(f"it holds more than the {self._point_count:,} points that its header counts")
            file.seek(self._start)
            if first:
                yield self._decoder_from(first, file, fields)
            else:
                yield lazrs.ParLasZipDecompressor(file, self._description, fields.to_lazrs()).decompress_many

    def _decoder_from(
        self, first: int, file: BinaryIO, fields: laspy.DecompressionSelection
    ) -> Callable[[bytearray], None]:
        """Seeks by the chunk table, since lazrs's own seek lands on other points if chunks vary in size."""
        chunks = deque(self.chunks)
        file.seek(self._start + TABLE_OFFSET.size)
        points_to_skip = first
        while chunks[0][0] <= points_to_skip:
            points, length = chunks.popleft()
            points_to_skip -= points
            file.seek(length, io.SEEK_CUR)
        bytes_to_skip = points_to_skip * self._point_size
        left_over = bytearray()  # decoded by the last call, beyond its buffer

        def decode(buffer: bytearray) -> None:
            nonlocal left_over, bytes_to_skip
            table = []
            decoded_size = 0
            while len(left_over) + decoded_size < bytes_to_skip + len(buffer):
                points, length = chunks.popleft()
                table.append((points, length))
                decoded_size += points * self._point_size
            compressed = file.read(_compressed_bytes(table))
            # Chunks of the usual size fill the buffer exactly, which saves a copy.
            fills_buffer = decoded_size == len(buffer) and not (left_over or bytes_to_skip)
            decoded = buffer if fills_buffer else bytearray(decoded_size)
            lazrs.decompress_points_with_chunk_table(compressed, self._description, decoded, table, fields.to_lazrs())
            if not fills_buffer:
                available = memoryview(left_over + decoded)[bytes_to_skip:]
                buffer[:] = available[: len(buffer)]
                left_over = bytearray(available[len(buffer) :])
                bytes_to_skip = 0

        return decode

    def _lazrs_can_decode(self, items: list[_Item]) -> bool:
        if not self.chunks or any(item.version > _LAZRS_NEWEST_ITEM_VERSION for item in items):
            return False
        most_points = max(points for points, _ in self.chunks) if self.has_variable_chunks else self._chunk_size
        return bool(most_points * self._point_size <= _LAZRS_MAX_CHUNK_BYTES)

    def _find_chunks(self, file: BinaryIO) -> None:
        """Set `chunks` to those that hold points, and check them against the header's count."""
        table = self._read_table(file)
        if table is None:
            # Chunks of one size can be read without it, one after the other.
            if self.has_variable_chunks or not self._point_count:
                raise ValueError("its writer was interrupted: it has no table of its compressed chunks")
            self.has_lost_table = True
            return
        self.chunks = [(points, length) for points, length in table if length >= self._point_size]
        self._has_empty_chunks = self.chunks != table[: len(self.chunks)]  # those at the end do no harm
        if self._compressor == _LAYERED:
            self.chunks = self._layered_chunks(file, table)
        elif self.chunks and not self.has_variable_chunks:
            self.chunks = self._fixed_size_chunks([length for _, length in self.chunks])
        present = sum(points for points, _ in self.chunks)
        if present != self._point_count:
            raise ValueError(f"its header counts {self._point_count:,} points, but it holds about {present:,}")

    def _read_table(self, file: BinaryIO) -> ChunkTable | None:
        """The chunk table, or None if it is missing or damaged. Its point counts hold only for variable chunks."""
        file_size = file.seek(0, io.SEEK_END)
        first_chunk_start = self._start + TABLE_OFFSET.size
        file.seek(self._start)
        # An offset that is cut short is padded to one past the end of any file.
        (table_start,) = TABLE_OFFSET.unpack(file.read(TABLE_OFFSET.size).ljust(TABLE_OFFSET.size, b"\x7f"))
        if table_start > file_size:
            raise EOFError
        has_offset_at_end = table_start == _OFFSET_AT_END
        if has_offset_at_end:
            file.seek(-TABLE_OFFSET.size, io.SEEK_END)
            (table_start,) = TABLE_OFFSET.unpack(file.read(TABLE_OFFSET.size))
        if not first_chunk_start <= table_start <= file_size:
            return None
        self._end = table_start

        room_for_chunks = table_start - first_chunk_start  # bytes
        file.seek(table_start + _COUNT_BYTES)  # past the table's version
        chunk_count = int.from_bytes(file.read(_COUNT_BYTES), "little")
        if chunk_count > min(room_for_chunks // self._point_size + 1, _MAX_CHUNKS):
            return None
        # Only the chunk size matters for the table, and lazrs refuses the item versions that it cannot decode.
        simplest_vlr = lazrs.LazVlr.new_for_compression(0, 0, self.has_variable_chunks)
        file.seek(table_start)
        try:
            table = lazrs.read_chunk_table_only(file, simplest_vlr)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # a lazrs panic is not an Exception
            return None
        listed_bytes = _compressed_bytes(table)
        if listed_bytes > room_for_chunks or (self._point_count and not listed_bytes):
            return None

        # The table does not state its length, but writing it again shows it.
        rewritten = io.BytesIO()
        lazrs.write_chunk_table(rewritten, table, simplest_vlr)
        file.seek(table_start)
        if not has_offset_at_end and file.read(rewritten.tell()) == rewritten.getvalue():
            self.tail_start = min(self.tail_start, file.tell())
        return table

    def _fixed_size_chunks(self, lengths: list[int]) -> ChunkTable:
        """Every chunk is full but the last, whose point count follows from the header's."""
        full_chunks = [(self._chunk_size, length) for length in lengths[:-1]]
        remaining_points = self._point_count - len(full_chunks) * self._chunk_size
        last_points = min(max(remaining_points, 1), self._chunk_size)
        return [*full_chunks, (last_points, lengths[-1])]

    def _layered_chunks(self, file: BinaryIO, table: ChunkTable) -> ChunkTable:
        """Each chunk states its point count and the sizes of its layers, which are checked."""
        chunks = []
        offset = self._start + TABLE_OFFSET.size
        for listed_points, length in table:
            file.seek(offset)
            offset += length
            if length < self._point_size:
                continue
            head = file.read(layer_size_field(self._point_size, self._layer_count).offset)
            if self.layer_spans(head)[-1].stop != length:
                raise ValueError("the layers of a compressed chunk do not fill it")
            stated_points = Field(self._point_size, "<I").get(head)
            chunks.append((listed_points if self.has_variable_chunks else stated_points, length))
        if chunks and not self.has_variable_chunks:
            *earlier_counts, last_count = [points for points, _ in chunks]
            if last_count > self._chunk_size or any(count != self._chunk_size for count in earlier_counts):
                raise ValueError("its compressed chunks are not of the size that it states")
        return chunks

    def _has_uncounted_points(self, file: BinaryIO) -> bool:
        """Whether the last chunk holds more than the header counts: the counted points then decode without its end."""
        if self._compressor == _LAYERED or self.has_variable_chunks:
            return False
        points, length = self.chunks[-1]
        file.seek(self._start + TABLE_OFFSET.size + _compressed_bytes(self.chunks[:-1]))
        shortened = file.read(length - _CODER_SLACK_BYTES)
        decoded = bytearray(points * self._point_size)
        try:
            lazrs.decompress_points_with_chunk_table(shortened, self._description, decoded, [(points, len(shortened))])
        except lazrs.LazrsError:
            return False
        return True


def coding_bits(records: np.ndarray) -> np.ndarray:
    """What the coding of the class layer depends on, besides the classes.

    Returns (3, N / 8) packed bits: whether a point is a single return, and the two bits of its scanner channel.
    """
    returns = records["bit_fields"].copy()
    flags = records["classification_flags"].copy()
    is_single = (returns == SINGLE_RETURN) | (returns == _FIRST_OF_UNKNOWN_RETURNS)
    channel_bits = [flags >> bit & 1 for bit in CHANNEL_BITS]
    return np.packbits([is_single, *channel_bits], axis=1)


def layer_size_field(point_size: int, layer: int) -> Field:
    """Where a layered chunk states a layer's size. It starts with its first point uncompressed, and its point count."""
    return Field(point_size + _COUNT_BYTES + layer * _COUNT_BYTES, "<I")


def layer_spans(chunk: bytes | bytearray, point_size: int, layer_count: int) -> list[slice]:
    """The bytes of each layer within a layered chunk. The layers follow their sizes."""
    sizes_start = layer_size_field(point_size, 0).offset
    sizes = struct.unpack_from(f"<{layer_count}I", chunk, sizes_start)
    boundaries = accumulate(sizes, initial=sizes_start + layer_count * _COUNT_BYTES)
    return [slice(start, end) for start, end in pairwise(boundaries)]


def _compressed_bytes(table: ChunkTable) -> int:
    return sum(length for _, length in table)


def _checked_items(description: bytes, point_format: int, point_size: int) -> list[_Item]:
    """The items of a LASzip record. Raises ValueError unless they make up the header's points."""
    extra_size = point_size - laspy.PointFormat(point_format).size
    standard_description = bytes(lazrs.LazVlr.new_for_compression(point_format, extra_size).record_data())
    items = _read_items(description)
    stated = [(item.kind, item.size) for item in items]
    expected = [(item.kind, item.size) for item in _read_items(standard_description)]
    if stated != expected:
        raise ValueError(f"its LASzip record does not describe points of format {point_format} in {point_size} bytes")
    return items


def _read_items(description: bytes) -> list[_Item]:
    (count,) = _ITEM_COUNT.unpack_from(description)
    offsets = [_ITEM_COUNT.size + index * _ITEM.size for index in range(count)]
    return [_Item(*_ITEM.unpack_from(description, offset)) for offset in offsets]
