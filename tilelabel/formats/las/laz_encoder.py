"""Writing LAZ point streams: lazrs, which uses every core, wherever it is right, and LASzip elsewhere."""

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
