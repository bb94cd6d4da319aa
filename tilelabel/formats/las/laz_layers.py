"""New classes in a layered LAZ stream (point formats 6 to 10), with every other layer copied still compressed.

How the class layer is coded depends only on the classes, the scanner channels, and which points are single returns. So
a stream of blank points with those three has the very layer that is wanted, at a tenth of the cost of recoding it all.
"""

import io
import struct
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from tilelabel.formats.cloud import chunk_spans
from tilelabel.formats.las.laz_encoder import whole_chunks
from tilelabel.formats.las.laz_stream import CHANNEL_BITS, TABLE_OFFSET, layer_spans
from tilelabel.formats.las.reader import FIRST_EXTENDED_FORMAT, LasCloud
from tilelabel.runtime.progress import Advance

_BLANK = laspy.PointFormat(FIRST_EXTENDED_FORMAT).dtype()
_BLANK_LAYERS = 9
_CLASS_BYTE, _CLASS_LAYER = _BLANK.fields["classification"][1], 2


class ClassLayers:
    """Has the file's first reading note its coding bits."""

    def __init__(self, cloud: LasCloud) -> None:
        self._cloud, cloud.coding_bits = cloud, {}

    def write(self, out: BinaryIO, classes: np.ndarray, advance: Advance) -> None:
        """Append the compressed stream, with its chunk table."""
        cloud, start, table = self._cloud, out.tell(), []
        if not cloud.coding_bits:
            deque(cloud.chunks(), 0)
        out.write(TABLE_OFFSET.pack(0))
        with cloud.path.open("rb") as source:
            source.seek(cloud.points_start + TABLE_OFFSET.size)
            for (points, size), blank in zip(cloud.laz_stream.chunks, self._blank_chunks(classes), strict=True):
                chunk = bytearray(source.read(size))
                layer = cloud.laz_stream.layer_spans(chunk)[_CLASS_LAYER]
                new_layer = blank[layer_spans(blank, _BLANK.itemsize, _BLANK_LAYERS)[_CLASS_LAYER]]
                chunk[_CLASS_BYTE], chunk[layer] = blank[_CLASS_BYTE], new_layer
                struct.pack_into("<I", chunk, cloud.dtype.itemsize + 4 + 4 * _CLASS_LAYER, len(new_layer))
                table.append((points, out.write(chunk)))
                advance(points)
        end = out.tell()
        lazrs.write_chunk_table(out, table, lazrs.LazVlr(cloud.laz_description))
        out.seek(start)
        out.write(TABLE_OFFSET.pack(end))
        out.seek(0, io.SEEK_END)

    def _blank_points(self, classes: np.ndarray) -> Iterator[np.ndarray]:
        for span, packed in zip(chunk_spans(len(classes)), (self._cloud.coding_bits or {}).values(), strict=True):
            blank = np.zeros(span.stop - span.start, _BLANK)
            is_single, low, high = np.unpackbits(packed.reshape(3, -1), axis=1, count=len(blank))
            blank["bit_fields"], blank["classification"] = is_single * 0x11, classes[span]
            blank["classification_flags"] = low << CHANNEL_BITS[0] | high << CHANNEL_BITS[1]
            yield blank.view(np.uint8)

    def _blank_chunks(self, classes: np.ndarray) -> Iterator[bytes]:
        """The blank points, compressed in chunks of the same lengths as the file's."""
        vlr = lazrs.LazVlr.new_for_compression(FIRST_EXTENDED_FORMAT, 0, True)
        sizes = [points * _BLANK.itemsize for points, _ in self._cloud.laz_stream.chunks]
        for chunks in whole_chunks(self._blank_points(classes), sizes):
            buffer = io.BytesIO()
            compressor = lazrs.ParLasZipCompressor(buffer, vlr)
            compressor.compress_chunks(chunks)
            compressor.done()
            buffer.seek(0)
            table = lazrs.read_chunk_table(buffer, vlr)
            buffer.seek(TABLE_OFFSET.size)
            yield from (buffer.read(size) for _, size in table[: len(chunks)])
