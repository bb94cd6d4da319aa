"""Compressing points as LAZ: with lazrs, which uses every core, or with LASzip where lazrs gets them wrong."""

import io
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import laspy
import laszip
import lazrs
import numpy as np

from tilelabel.formats.las.layout import LASZIP_RECORD, POINT_SIZE, POINTS_START, Preamble
from tilelabel.formats.las.laz_stream import TABLE_OFFSET

# lazrs corrupts the waveform fields of points from several scanner channels.
_WAVEFORM_FORMATS = (4, 5, 9, 10)


class Encoder:
    """Compresses point records of one format. `description` is the payload of the file's LASzip VLR."""

    def __init__(self, point_format: int, point_size: int) -> None:
        self._point_format = laspy.PointFormat(point_format)
        self._point_size = point_size
        self._uses_laszip = point_format in _WAVEFORM_FORMATS
        if self._uses_laszip:
            empty_file = self._write_laszip_file(io.BytesIO(), [])
            self.description = empty_file.payload(LASZIP_RECORD) or b""
        else:
            extra_size = point_size - self._point_format.size
            self.description = bytes(lazrs.LazVlr.new_for_compression(point_format, extra_size).record_data())

    def write(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        """Append the compressed stream, with its chunk table. `records` are flat bytes."""
        if self._uses_laszip:
            self._write_with_laszip(out, records)
        else:
            self._write_with_lazrs(out, records)

    def _write_with_lazrs(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        compressor = lazrs.ParLasZipCompressor(out, lazrs.LazVlr(self.description))
        compressor.reserve_offset_to_chunk_table()
        for chunk in records:
            compressor.compress_many(chunk)
        compressor.done()
        out.seek(0, io.SEEK_END)

    def _write_with_laszip(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        """LASzip always writes a header of its own, so its stream is copied over from a scratch file."""
        with tempfile.TemporaryFile() as scratch:
            preamble = self._write_laszip_file(scratch, records)
            shift = out.tell() - POINTS_START.get(preamble.header)
            (table_start,) = TABLE_OFFSET.unpack(scratch.read(TABLE_OFFSET.size))
            out.write(TABLE_OFFSET.pack(table_start + shift))
            shutil.copyfileobj(scratch, out)

    def _write_laszip_file(self, out: BinaryIO, records: Iterable[np.ndarray]) -> Preamble:
        """Write a whole LAZ file, return its preamble, and leave `out` at the start of its points."""
        buffer = io.BytesIO()
        laspy.LasHeader(version="1.4", point_format=self._point_format).write_to(buffer)
        header = bytearray(buffer.getvalue())
        POINT_SIZE.set(header, self._point_size)
        zipper = laszip.LasZipper(out, bytes(header))
        for chunk in records:
            zipper.compress(chunk)
        zipper.done()
        out.seek(0)
        return Preamble.read(out)


def whole_chunks(pieces: Iterable[np.ndarray], sizes: list[int]) -> Iterator[list[np.ndarray]]:
    """Cut a stream of bytes into chunks of these sizes. Yields the chunks that each piece completes, if any."""
    remaining_sizes = deque(sizes)
    pending = []
    for piece in pieces:
        pending.append(piece)
        if sum(map(len, pending)) < remaining_sizes[0]:
            continue
        data = np.concatenate(pending)
        chunks = []
        while remaining_sizes and remaining_sizes[0] <= len(data):
            size = remaining_sizes.popleft()
            chunks.append(data[:size])
            data = data[size:]
        pending = [data]
        yield chunks
