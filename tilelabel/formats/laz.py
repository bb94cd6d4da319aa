"""LAZ point streams: lazrs, which uses every core, wherever it is right, and LASzip elsewhere."""

import io
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterable
from typing import BinaryIO

import laspy
import laszip
import lazrs
import numpy as np

from tilelabel.formats.las_layout import LASZIP_RECORD, POINT_SIZE, POINTS_START, Preamble

_POINTWISE = 1  # the compressor of LASzip 1.x, which has no chunk table
_TABLE_OFFSET = struct.Struct("<q")
_LABELLING_FIELDS = laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()


def _compressor_kind(description: bytes) -> int:
    return int(struct.unpack_from("<H", description)[0])


def check_stream(stream: BinaryIO, description: bytes, points_start: int, point_count: int, file_size: int) -> None:
    """Raises EOFError if the chunk table is missing, and ValueError if it is absurd.

    The decoder allocates what the table asks for, and aborts the process if it cannot.
    """
    if _compressor_kind(description) == _POINTWISE:
        return
    stream.seek(points_start)
    (table,) = _TABLE_OFFSET.unpack(stream.read(8).ljust(8, b"\x7f"))
    if table == -1:  # a writer that could not seek puts the offset last
        stream.seek(-8, io.SEEK_END)
        (table,) = _TABLE_OFFSET.unpack(stream.read(8))
    if not points_start < table <= file_size - 8:
        raise EOFError
    stream.seek(table)
    _, chunks = struct.unpack("<II", stream.read(8))
    (chunk_size,) = struct.unpack_from("<I", description, 12)
    if chunks > table - points_start or chunks * chunk_size < point_count:
        raise ValueError("its table of compressed chunks does not match its header")


def open_decoder(stream: BinaryIO, description: bytes, points_start: int, whole: bool) -> Callable[[bytearray], None]:
    """A function that fills a buffer with the next points. Unless `whole`, it may skip fields not used in labelling."""
    selection = laspy.DecompressionSelection.all() if whole else _LABELLING_FIELDS
    item_versions = [version for _, _, version in struct.iter_unpack("<HHH", description[34:])]
    if _compressor_kind(description) == _POINTWISE or max(item_versions) > 3:
        return laszip.LasUnZipper(stream, selection.to_laszip()).decompress_into
    stream.seek(points_start)
    return lazrs.ParLasZipDecompressor(stream, description, selection.to_lazrs()).decompress_many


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
                compressor.compress_many(chunk.view(np.uint8))
            compressor.done()
            out.seek(0, io.SEEK_END)
            return
        # LASzip insists on writing a header of its own, so its stream is moved over from a scratch file.
        with tempfile.TemporaryFile() as scratch:
            start = POINTS_START.get(self._zip(scratch, records).header)
            (table,) = _TABLE_OFFSET.unpack(scratch.read(8))
            out.write(_TABLE_OFFSET.pack(table - start + out.tell()))
            shutil.copyfileobj(scratch, out)

    def _zip(self, out: BinaryIO, records: Iterable[np.ndarray]) -> Preamble:
        """Write a whole LAZ file with LASzip, and leave `out` at the start of its points."""
        buffer = io.BytesIO()
        laspy.LasHeader(version="1.4", point_format=self._bare).write_to(buffer)
        header = bytearray(buffer.getvalue())
        POINT_SIZE.set(header, self._point_size)
        zipper = laszip.LasZipper(out, bytes(header))
        for chunk in records:
            zipper.compress(chunk.view(np.uint8))
        zipper.done()
        out.seek(0)
        return Preamble.read(out)
