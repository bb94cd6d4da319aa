"""COPC with a new octree, from LAS, LAZ or PLY."""

import io
import struct
import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
import pyproj

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import PointCloud, PointLabels
from tilelabel.formats.crs.file_crs import is_wkt
from tilelabel.formats.extra_dimensions import ExtraDimension
from tilelabel.formats.las import copc, layout
from tilelabel.formats.writing import copc_source
from tilelabel.products.octree import GRID, Key, Octree
from tilelabel.runtime.progress import Advance

MAX_NODE_BYTES = 256 << 20
_BATCH_BYTES = 48 << 20  # of nodes that the cores share
_INFO = struct.Struct("<5d2Q2d88x")  # centre, half side, spacing; the root page's offset and size; first and last time
_RETURN_COUNTS_AT = 255  # in the header
_SHARE_OF_READING = 0.5  # of the progress


def _if_readable(vlr: layout.Vlr) -> layout.Vlr:
    """PDAL refuses COPC whose WKT it cannot read, so such a record is marked as superseded."""
    is_bad = vlr.key == layout.WKT_RECORDS[0] and not is_wkt(vlr.payload)
    return layout.Vlr.create(layout.SUPERSEDED, vlr.payload) if is_bad else vlr


class CopcWriter:
    """`crs` is stated as WKT."""

    def __init__(self, cloud: PointCloud, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None) -> None:
        self._cloud = cloud
        self._source = copc_source(cloud, extras, crs)
        self._preamble = self._source.preamble
        header = self._preamble.header
        point_format, size = layout.POINT_FORMAT.get(header), layout.POINT_SIZE.get(header)
        standard = laspy.PointFormat(point_format).dtype()
        self._dtype = np.dtype([*standard.descr, ("extra_bytes", f"V{size - standard.itemsize}")])
        self._laz = lazrs.LazVlr.new_for_compression(point_format, size - standard.itemsize, True)

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        header = bytearray(self._preamble.header)
        start = out.write(bytes(self._with_info(header, bytes(_INFO.size))))
        with tempfile.TemporaryFile() as scratch:
            tree = Octree(scratch, self._dtype, *layout.scales_and_offsets(self._preamble.header))
            returns, times = np.zeros(16, "<u8"), []
            for rows in self._source.rows(point_labels):
                tree.add(records := rows.view(self._dtype).ravel())
                returns += np.bincount(records["bit_fields"] & 15, minlength=16).astype(np.uint64)
                times += [np.fmin.reduce(records["gps_time"]), np.fmax.reduce(records["gps_time"])]
                advance(len(records) * _SHARE_OF_READING)
            entries = self._write_nodes(out, tree, advance)
        layout.EVLR_START.set(header, end := out.tell())
        out.seek(start)
        copc.locate_chunks(out, self._laz, entries, np.flatnonzero(entries["points"]))
        out.seek(end)
        out.write(layout.EVLR_HEADER.pack(*copc.HIERARCHY, entries.nbytes) + entries.tobytes())
        layout.EVLR_COUNT.set(header, 1 + self._source.copy_evlrs(out))
        layout.POINT_COUNT.set(header, self._cloud.point_count)
        struct.pack_into("<6d", header, layout.BOUNDS_OFFSET, *tree.bounds[::-1].T.ravel())
        struct.pack_into("<15Q", header, _RETURN_COUNTS_AT, *returns[1:])
        (corner, side), times = tree.cube, [time for time in times if np.isfinite(time)] or [0]
        root = end + layout.EVLR_HEADER.size, entries.nbytes
        info = _INFO.pack(*corner + side / 2, side / 2, side / GRID, *root, min(times), max(times))
        out.seek(0)
        out.write(bytes(self._with_info(header, info)))

    def _with_info(self, header: bytearray, info: bytes) -> layout.Preamble:
        ours = [layout.Vlr.create(copc.INFO, info), layout.Vlr.create(layout.LASZIP_RECORD, self._laz.record_data())]
        preamble = layout.Preamble(bytes(header), [*map(_if_readable, self._preamble.vlrs)], self._preamble.padding)
        return preamble.with_vlrs([*ours, *preamble.vlrs], compressed=True)

    def _write_nodes(self, out: BinaryIO, tree: Octree, advance: Advance) -> np.ndarray:
        """Append the compressed stream, and return the hierarchy's entries, which lack offsets and sizes."""
        compressor = lazrs.ParLasZipCompressor(out, self._laz)
        compressor.reserve_offset_to_chunk_table()
        entries, batch = [], []
        for key, records in self._whole_nodes(tree):
            entries.append((key, 0, 0, len(records)))
            batch.append(records.view(np.uint8))
            if sum(map(len, batch)) > _BATCH_BYTES:
                compressor.compress_chunks(batch)
                batch = []
            advance(len(records) * (1 - _SHARE_OF_READING))
        compressor.compress_chunks(batch)
        compressor.done()
        out.seek(0, io.SEEK_END)
        return np.array(entries or [((0, 0, 0, 0), 0, 0, 0)], copc.ENTRY)

    def _whole_nodes(self, tree: Octree) -> Iterator[tuple[Key, np.ndarray]]:
        for key, group in groupby(tree.nodes(), lambda node: node[0]):
            pieces = []
            for _, records in group:
                pieces.append(records)
                if sum(piece.nbytes for piece in pieces) > MAX_NODE_BYTES:
                    most = MAX_NODE_BYTES // self._dtype.itemsize
                    raise BadFileError(f"{self._cloud.name} has over {most:,} points in one spot, too many for COPC")
            yield key, np.concatenate(pieces) if pieces[1:] else pieces[0]
