"""Writing a cloud of any format as COPC, with a new octree."""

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
_RETURN_COUNTS_OFFSET = 255  # bytes into the header
_RETURN_NUMBERS = 16  # 0 to 15, in the low four bits of a record's `bit_fields`
_SHARE_OF_READING = 0.5  # of the progress


class CopcWriter:
    """Writes a cloud with new classes and `extras`, and with `crs` stated as WKT."""

    def __init__(self, cloud: PointCloud, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None) -> None:
        self._cloud = cloud
        self._source = copc_source(cloud, extras, crs)
        self._preamble = self._source.preamble
        point_format = layout.POINT_FORMAT.get(self._preamble.header)
        standard = laspy.PointFormat(point_format).dtype()
        extra_bytes = layout.POINT_SIZE.get(self._preamble.header) - standard.itemsize
        self._dtype = np.dtype([*standard.descr, ("extra_bytes", f"V{extra_bytes}")])
        self._laz = lazrs.LazVlr.new_for_compression(point_format, extra_bytes, True)  # chunks of any size

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        # The header and the info record are written twice: first to hold their place, and last with their values.
        header = bytearray(self._preamble.header)
        points_start = out.write(bytes(self._preamble_with(header, bytes(_INFO.size))))

        with tempfile.TemporaryFile() as scratch:
            tree = Octree(scratch, self._dtype, *layout.scales_and_offsets(self._preamble.header))
            return_counts, gps_times = self._fill_tree(tree, point_labels, advance)
            entries = self._write_nodes(out, tree, advance)
        points_end = out.tell()
        out.seek(points_start)
        copc.locate_chunks(out, self._laz, entries, np.flatnonzero(entries["points"]))

        # The hierarchy is one page, in the first EVLR.
        out.seek(points_end)
        out.write(layout.EVLR_HEADER.pack(*copc.HIERARCHY, entries.nbytes) + entries.tobytes())
        copied_evlrs = self._source.copy_evlrs(out)

        layout.EVLR_START.set(header, points_end)
        layout.EVLR_COUNT.set(header, 1 + copied_evlrs)
        layout.POINT_COUNT.set(header, self._cloud.point_count)
        (min_x, min_y, min_z), (max_x, max_y, max_z) = tree.bounds
        struct.pack_into("<6d", header, layout.BOUNDS_OFFSET, max_x, min_x, max_y, min_y, max_z, min_z)
        struct.pack_into("<15Q", header, _RETURN_COUNTS_OFFSET, *return_counts[1:])
        corner, side = tree.cube
        centre = corner + side / 2
        page_offset = points_end + layout.EVLR_HEADER.size
        info = _INFO.pack(*centre, side / 2, side / GRID, page_offset, entries.nbytes, *gps_times)
        out.seek(0)
        out.write(bytes(self._preamble_with(header, info)))

    def _preamble_with(self, header: bytearray, info: bytes) -> layout.Preamble:
        """The header, COPC's info record and the LAZ record, and then the source's VLRs."""
        info_vlr = layout.Vlr.create(copc.INFO, info)
        laz_vlr = layout.Vlr.create(layout.LASZIP_RECORD, self._laz.record_data())
        source_vlrs = [_supersede_bad_wkt(vlr) for vlr in self._preamble.vlrs]
        preamble = layout.Preamble(bytes(header), source_vlrs, self._preamble.padding)
        return preamble.with_vlrs([info_vlr, laz_vlr, *source_vlrs], compressed=True)

    def _fill_tree(
        self, tree: Octree, point_labels: PointLabels, advance: Advance
    ) -> tuple[np.ndarray, tuple[float, float]]:
        """Add every point. Returns the points of each return number, and the first and last GPS time."""
        return_counts = np.zeros(_RETURN_NUMBERS, "<u8")
        times = []
        for rows in self._source.rows(point_labels):
            records = rows.view(self._dtype).ravel()
            tree.add(records)
            return_numbers = records["bit_fields"] & (_RETURN_NUMBERS - 1)
            return_counts += np.bincount(return_numbers, minlength=_RETURN_NUMBERS).astype(np.uint64)
            times += [np.fmin.reduce(records["gps_time"]), np.fmax.reduce(records["gps_time"])]
            advance(len(records) * _SHARE_OF_READING)
        finite_times = [time for time in times if np.isfinite(time)]
        return return_counts, (min(finite_times, default=0), max(finite_times, default=0))

    def _write_nodes(self, out: BinaryIO, tree: Octree, advance: Advance) -> np.ndarray:
        """Append the compressed points, and return the hierarchy's entries, which lack offsets and sizes."""
        compressor = lazrs.ParLasZipCompressor(out, self._laz)
        compressor.reserve_offset_to_chunk_table()
        entries = []
        batch = []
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
        empty_root = ((0, 0, 0, 0), 0, 0, 0)
        return np.array(entries or [empty_root], copc.ENTRY)

    def _whole_nodes(self, tree: Octree) -> Iterator[tuple[Key, np.ndarray]]:
        """The tree's nodes, each in one piece, since COPC compresses a node as one chunk."""
        for key, group in groupby(tree.nodes(), lambda node: node[0]):
            pieces = []
            for _, records in group:
                pieces.append(records)
                if sum(piece.nbytes for piece in pieces) > MAX_NODE_BYTES:
                    most = MAX_NODE_BYTES // self._dtype.itemsize
                    raise BadFileError(f"{self._cloud.name} has over {most:,} points in one spot, too many for COPC")
            yield key, (pieces[0] if len(pieces) == 1 else np.concatenate(pieces))


def _supersede_bad_wkt(vlr: layout.Vlr) -> layout.Vlr:
    """The record, marked as superseded if it is WKT that cannot be read. PDAL would refuse COPC that has one."""
    is_bad = vlr.key == layout.WKT_RECORDS[0] and not is_wkt(vlr.payload)
    return layout.Vlr.create(layout.SUPERSEDED, vlr.payload) if is_bad else vlr
