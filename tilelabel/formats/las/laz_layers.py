"""New classes in a layered LAZ stream (point formats 6 to 10), with every other layer copied still compressed.

How the class layer is coded depends only on the classes, the scanner channels, and which points are single returns.
So a stream of blank points with those three has the same class layer, at a tenth of the cost of recoding it all.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from tilelabel.formats.cloud import chunk_spans
from tilelabel.formats.las.laz_encoder import whole_chunks
from tilelabel.formats.las.laz_stream import CHANNEL_BITS, TABLE_OFFSET, layer_size_field, layer_spans
from tilelabel.formats.las.point_records import FIRST_EXTENDED_FORMAT, SINGLE_RETURN
from tilelabel.formats.las.reader import LasCloud
from tilelabel.runtime.progress import Advance

_BLANK_POINT = laspy.PointFormat(FIRST_EXTENDED_FORMAT).dtype()
_BLANK_LAYER_COUNT = 9
_CLASS_LAYER = 2  # its index among the layers
_CLASS_OFFSET = _BLANK_POINT.fields["classification"][1]  # bytes from the start of a point


class ClassLayers:
    """Writes the points of a LAZ file with only their class layers replaced."""

    def __init__(self, cloud: LasCloud) -> None:
        self._cloud = cloud
        cloud.coding_bits = {}  # for the next reading to fill

    def write(self, out: BinaryIO, classes: np.ndarray, advance: Advance) -> None:
        """Append the compressed stream, with its chunk table."""
        cloud = self._cloud
        if not cloud.coding_bits:
            for _ in cloud.chunks():
                pass
        stream_start = out.tell()
        out.write(TABLE_OFFSET.pack(0))  # filled in below
        table = []
        with cloud.path.open("rb") as source:
            source.seek(cloud.points_start + TABLE_OFFSET.size)
            for (points, size), blank in zip(cloud.laz_stream.chunks, self._blank_chunks(classes), strict=True):
                chunk = bytearray(source.read(size))
                self._replace_classes(chunk, blank)
                out.write(chunk)
                table.append((points, len(chunk)))
                advance(points)
        table_start = out.tell()
        lazrs.write_chunk_table(out, table, lazrs.LazVlr(cloud.laz_description))
        out.seek(stream_start)
        out.write(TABLE_OFFSET.pack(table_start))
        out.seek(0, io.SEEK_END)

    def _replace_classes(self, chunk: bytearray, blank: bytes) -> None:
        """Give a compressed chunk of the file the classes of a compressed chunk of blank points."""
        old_span = self._cloud.laz_stream.layer_spans(chunk)[_CLASS_LAYER]
        new_span = layer_spans(blank, _BLANK_POINT.itemsize, _BLANK_LAYER_COUNT)[_CLASS_LAYER]
        new_layer = blank[new_span]
        chunk[_CLASS_OFFSET] = blank[_CLASS_OFFSET]  # the first point is not compressed
        chunk[old_span] = new_layer
        layer_size_field(self._cloud.dtype.itemsize, _CLASS_LAYER).set(chunk, len(new_layer))

    def _blank_chunks(self, classes: np.ndarray) -> Iterator[bytes]:
        """The blank points, compressed in chunks of the same lengths as the file's."""
        vlr = lazrs.LazVlr.new_for_compression(FIRST_EXTENDED_FORMAT, 0, use_variable_size_chunks=True)
        sizes = [points * _BLANK_POINT.itemsize for points, _ in self._cloud.laz_stream.chunks]
        for chunks in whole_chunks(self._blank_points(classes), sizes):
            buffer = io.BytesIO()
            compressor = lazrs.ParLasZipCompressor(buffer, vlr)
            compressor.compress_chunks(chunks)
            compressor.done()
            buffer.seek(0)
            table = lazrs.read_chunk_table(buffer, vlr)
            buffer.seek(TABLE_OFFSET.size)
            for _, size in table[: len(chunks)]:
                yield buffer.read(size)

    def _blank_points(self, classes: np.ndarray) -> Iterator[np.ndarray]:
        """Records, as flat bytes, that are zero but for the classes and the coding bits."""
        coding_bits = self._cloud.coding_bits or {}
        for span, packed in zip(chunk_spans(len(classes)), coding_bits.values(), strict=True):
            blank = np.zeros(span.stop - span.start, _BLANK_POINT)
            is_single, channel_low, channel_high = np.unpackbits(packed.reshape(3, -1), axis=1, count=len(blank))
            blank["classification"] = classes[span]
            blank["bit_fields"] = is_single * SINGLE_RETURN
            blank["classification_flags"] = channel_low << CHANNEL_BITS[0] | channel_high << CHANNEL_BITS[1]
            yield blank.view(np.uint8)
