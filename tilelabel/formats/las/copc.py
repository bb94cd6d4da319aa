"""COPC: a LAZ file whose chunks are octree nodes, with an index of their byte offsets."""

import io
from collections.abc import Iterable
from typing import BinaryIO

import lazrs
import numpy as np

from tilelabel.formats.las.layout import Field, Preamble, Vlr
from tilelabel.formats.las.laz_encoder import whole_chunks
from tilelabel.formats.las.laz_stream import TABLE_OFFSET
from tilelabel.formats.las.reader import LasCloud

INFO, HIERARCHY = (b"copc", 1), (b"copc", 1000)
_INFO_BYTES = 160
_ROOT = Field(40, "<q")  # the offset of the hierarchy's first page, in the info record
ENTRY = np.dtype([("key", "<i4", 4), ("offset", "<u8"), ("bytes", "<i4"), ("points", "<i4")])
_CHILD_PAGE = -1  # as an entry's point count


def _entries(cloud: LasCloud) -> tuple[np.ndarray, np.ndarray]:
    """The hierarchy's entries, and the indices of those that have points, in file order."""
    hierarchy = cloud.payload(HIERARCHY) or b""
    entries = np.frombuffer(hierarchy, ENTRY, len(hierarchy) // ENTRY.itemsize).copy()
    nodes = np.flatnonzero(entries["points"] > 0)
    return entries, nodes[np.argsort(entries["offset"][nodes])]


def is_copc(cloud: LasCloud) -> bool:
    """Tools that recompress COPC as plain LAZ may leave its records behind, so the index must match the chunks."""
    info = cloud.preamble.payload(INFO) or b""
    if cloud.format != "laz" or not cloud.laz_stream.has_variable_chunks or len(info) < _INFO_BYTES:
        return False
    if not (cloud.payload(HIERARCHY) and 0 <= _ROOT.get(info) < cloud.path.stat().st_size):
        return False
    entries, nodes = _entries(cloud)
    return bool(entries["points"][nodes].tolist() == [points for points, _ in cloud.laz_stream.chunks])


def locate_chunks(out: BinaryIO, laz: lazrs.LazVlr, entries: np.ndarray, nodes: np.ndarray) -> None:
    """Give these entries the offsets and sizes of the chunks in the stream that begins where `out` stands."""
    start = out.tell() + TABLE_OFFSET.size
    sizes = np.array([size for points, size in lazrs.read_chunk_table(out, laz) if points], np.int64)
    entries["bytes"][nodes], entries["offset"][nodes] = sizes, start + sizes.cumsum() - sizes


class CopcIndex:
    """The octree of an input file. New classes change each chunk's size, and so every offset."""

    def __init__(self, cloud: LasCloud, point_size: int) -> None:
        self._cloud, self._point_size = cloud, point_size
        self.description = cloud.laz_description
        if point_size != cloud.dtype.itemsize:
            vlr = lazrs.LazVlr.new_for_compression(cloud.point_format, point_size - cloud.standard_size, True)
            self.description = bytes(vlr.record_data())
        self._entries, self._nodes = _entries(cloud)
        self._evlr = next((evlr for evlr in cloud.evlrs if evlr.key == HIERARCHY), None)

    def write_points(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        """Append the compressed stream, with one chunk for each node."""
        compressor = lazrs.ParLasZipCompressor(out, lazrs.LazVlr(self.description))
        compressor.reserve_offset_to_chunk_table()
        for nodes in whole_chunks(records, [points * self._point_size for points, _ in self._cloud.laz_stream.chunks]):
            compressor.compress_chunks(nodes)
        compressor.done()
        out.seek(0, io.SEEK_END)

    def write_index(self, out: BinaryIO, preamble: Preamble, tail_shift: int) -> list[Vlr]:
        """Update the hierarchy in the tail, which has moved by `tail_shift` bytes, and return the updated VLRs."""
        out.seek(len(bytes(preamble)))
        locate_chunks(out, lazrs.LazVlr(self.description), self._entries, self._nodes)
        vlr_shift = preamble.payload_start(HIERARCHY) - self._cloud.preamble.payload_start(HIERARCHY)
        shift = tail_shift if self._evlr else vlr_shift
        pages = self._entries["points"] == _CHILD_PAGE
        self._entries["offset"][pages] = self._entries["offset"][pages].astype(np.int64) + shift
        info = bytearray(self._cloud.preamble.payload(INFO) or b"")
        _ROOT.set(info, _ROOT.get(info) + shift)
        if self._evlr:
            out.seek(self._evlr.start + shift)
            out.write(self._entries.tobytes())
        payloads = {INFO: bytes(info), HIERARCHY: self._entries.tobytes()}
        return [vlr.with_payload(payloads[vlr.key]) if vlr.key in payloads else vlr for vlr in preamble.vlrs]
