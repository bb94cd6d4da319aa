"""New classes in a layered LAZ stream (point formats 6 to 10), with every other layer copied still compressed.

A chunk holds its first point as it is, its point count, the size of each layer, and then the layers. How the class
layer is coded depends only on the classes, return numbers and scanner channels. So a stream of blank points with those
three fields has the very layer that is wanted, at a third of the cost of decoding and encoding everything.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from tilelabel.formats.cloud import Advance
from tilelabel.formats.las_reader import FIRST_EXTENDED_FORMAT, LasCloud
from tilelabel.formats.laz import TABLE_OFFSET, whole_chunks

_BLANK = laspy.PointFormat(FIRST_EXTENDED_FORMAT).dtype()
_BLANK_LAYERS = 9
_CLASS_BYTE, _CLASS_LAYER = _BLANK.fields["classification"][1], 2
_CODING_FIELDS = ("bit_fields", "classification_flags")  # return numbers, and the scanner channel


def replace_class_layers(cloud: LasCloud, out: BinaryIO, classes: np.ndarray, advance: Advance) -> None:
    """Append the compressed stream, with its chunk table."""
    stream, start, table = cloud.laz_stream, out.tell(), []
    out.write(TABLE_OFFSET.pack(0))
    with cloud.path.open("rb") as source:
        source.seek(cloud.points_start + TABLE_OFFSET.size)
        for (points, size), blank in zip(stream.chunks, _blank_chunks(cloud, classes), strict=True):
            chunk = bytearray(source.read(size))
            size_at, layer = _locate_classes(chunk, cloud.dtype.itemsize, stream.layers)
            new_layer = blank[_locate_classes(blank, _BLANK.itemsize, _BLANK_LAYERS)[1]]
            chunk[_CLASS_BYTE], chunk[layer] = blank[_CLASS_BYTE], new_layer
            struct.pack_into("<I", chunk, size_at, len(new_layer))
            table.append((points, out.write(chunk)))
            advance(points)
    end = out.tell()
    lazrs.write_chunk_table(out, table, lazrs.LazVlr(cloud.laz_description))
    out.seek(start)
    out.write(TABLE_OFFSET.pack(end))
    out.seek(0, io.SEEK_END)


def _locate_classes(chunk: bytes | bytearray, point_size: int, layers: int) -> tuple[int, slice]:
    """Where the chunk states its class layer's size, and where that layer is."""
    sizes_at = point_size + 4
    sizes = struct.unpack_from(f"<{layers}I", chunk, sizes_at)
    start = sizes_at + 4 * layers + sum(sizes[:_CLASS_LAYER])
    return sizes_at + 4 * _CLASS_LAYER, slice(start, start + sizes[_CLASS_LAYER])


def _blank_chunks(cloud: LasCloud, classes: np.ndarray) -> Iterator[bytes]:
    """The blank points, compressed in chunks of the same lengths as the file's."""

    def blank_points() -> Iterator[np.ndarray]:
        for records in cloud.relabelled(classes, laspy.DecompressionSelection.base()):
            blank = np.zeros(len(records), _BLANK)
            for field in (*_CODING_FIELDS, "classification"):
                blank[field] = records[field]
            yield blank.view(np.uint8)

    vlr = lazrs.LazVlr.new_for_compression(FIRST_EXTENDED_FORMAT, 0, True)
    for chunks in whole_chunks(blank_points(), [points * _BLANK.itemsize for points, _ in cloud.laz_stream.chunks]):
        buffer = io.BytesIO()
        compressor = lazrs.ParLasZipCompressor(buffer, vlr)
        compressor.compress_chunks(chunks)
        compressor.done()
        buffer.seek(0)
        table = lazrs.read_chunk_table(buffer, vlr)
        buffer.seek(TABLE_OFFSET.size)
        yield from (buffer.read(size) for _, size in table[: len(chunks)])
