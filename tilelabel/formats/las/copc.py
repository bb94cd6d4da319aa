"""COPC: a LAZ file whose chunks are octree nodes, with a hierarchy record that gives their byte offsets."""

import io
from collections.abc import Iterable
from typing import BinaryIO

import lazrs
import numpy as np

from tilelabel.formats.las.layout import Field, Preamble, Vlr
from tilelabel.formats.las.laz_encoder import whole_chunks
from tilelabel.formats.las.laz_stream import TABLE_OFFSET
from tilelabel.formats.las.reader import LasCloud

INFO = (b"copc", 1)
HIERARCHY = (b"copc", 1000)
ENTRY = np.dtype([("key", "<i4", 4), ("offset", "<u8"), ("bytes", "<i4"), ("points", "<i4")])  # of the hierarchy
_INFO_BYTES = 160
_ROOT_PAGE_START = Field(40, "<q")  # in the info record
_CHILD_PAGE = -1  # as an entry's point count


def is_copc(cloud: LasCloud) -> bool:
    """Whether the file has COPC records that match its chunks. Tools that recompress it may leave stale ones."""
    info = cloud.preamble.payload(INFO) or b""
    if cloud.format != "laz" or not cloud.laz_stream.has_variable_chunks or len(info) < _INFO_BYTES:
        return False
    has_root_page = 0 <= _ROOT_PAGE_START.get(info) < cloud.path.stat().st_size
    if not (cloud.payload(HIERARCHY) and has_root_page):
        return False
    entries, nodes = _read_hierarchy(cloud)
    chunk_points = [points for points, _ in cloud.laz_stream.chunks]
    return bool(entries["points"][nodes].tolist() == chunk_points)


def _read_hierarchy(cloud: LasCloud) -> tuple[np.ndarray, np.ndarray]:
    """The hierarchy's entries, and the indices of those that have points, in file order."""
    hierarchy = cloud.payload(HIERARCHY) or b""
    entries = np.frombuffer(hierarchy, ENTRY, len(hierarchy) // ENTRY.itemsize).copy()
    nodes = np.flatnonzero(entries["points"] > 0)
    return entries, nodes[np.argsort(entries["offset"][nodes])]


def locate_chunks(out: BinaryIO, laz: lazrs.LazVlr, entries: np.ndarray, nodes: np.ndarray) -> None:
    """Give `entries[nodes]` the offsets and sizes of the chunks in the stream that starts at the position of `out`."""
    first_chunk_start = out.tell() + TABLE_OFFSET.size
    sizes = np.array([size for points, size in lazrs.read_chunk_table(out, laz) if points], np.int64)
    entries["bytes"][nodes] = sizes
    entries["offset"][nodes] = first_chunk_start + sizes.cumsum() - sizes


class CopcIndex:
    """The octree of an input file, carried into the output. New classes change each chunk's size, and every offset."""

    def __init__(self, cloud: LasCloud, point_size: int) -> None:
        """`point_size` is the output's, in bytes."""
        self._cloud = cloud
        self._point_size = point_size
        self._entries, self._nodes = _read_hierarchy(cloud)
        self.description = cloud.laz_description  # the payload of the output's LASzip VLR
        if point_size != cloud.dtype.itemsize:
            extra_size = point_size - cloud.standard_size
            vlr = lazrs.LazVlr.new_for_compression(cloud.point_format, extra_size, use_variable_size_chunks=True)
            self.description = bytes(vlr.record_data())

    def write_points(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        """Append the compressed stream, with one chunk for each node."""
        node_bytes = [points * self._point_size for points, _ in self._cloud.laz_stream.chunks]
        compressor = lazrs.ParLasZipCompressor(out, lazrs.LazVlr(self.description))
        compressor.reserve_offset_to_chunk_table()
        for nodes in whole_chunks(records, node_bytes):
            compressor.compress_chunks(nodes)
        compressor.done()
        out.seek(0, io.SEEK_END)

    def write_index(self, out: BinaryIO, preamble: Preamble, tail_shift: int) -> list[Vlr]:
        """Update the hierarchy, and return the VLRs to match. The tail has moved by `tail_shift` bytes."""
        entries = self._entries
        out.seek(len(bytes(preamble)))
        locate_chunks(out, lazrs.LazVlr(self.description), entries, self._nodes)

        # The hierarchy has moved too, so the offsets of its pages follow.
        evlr = self._cloud.find_evlr(HIERARCHY)
        vlr_shift = preamble.payload_start(HIERARCHY) - self._cloud.preamble.payload_start(HIERARCHY)
        shift = tail_shift if evlr else vlr_shift
        is_page = entries["points"] == _CHILD_PAGE
        entries["offset"][is_page] = entries["offset"][is_page].astype(np.int64) + shift
        info = bytearray(self._cloud.preamble.payload(INFO) or b"")
        _ROOT_PAGE_START.set(info, _ROOT_PAGE_START.get(info) + shift)

        if evlr:
            out.seek(evlr.start + shift)
            out.write(entries.tobytes())
        payloads = {INFO: bytes(info), HIERARCHY: entries.tobytes()}
        return [vlr.with_payload(payloads[vlr.key]) if vlr.key in payloads else vlr for vlr in preamble.vlrs]
