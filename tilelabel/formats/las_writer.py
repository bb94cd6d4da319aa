"""LAS or LAZ from LAS or LAZ. All but the class bits is copied as bytes, since parsing and rewriting loses detail."""

import shutil
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from tilelabel.formats import copc, laz
from tilelabel.formats import las_layout as layout
from tilelabel.formats.confidence import LasRecords
from tilelabel.formats.las_reader import LasCloud


class LasWriter:
    """COPC stays COPC when it stays compressed."""

    def __init__(self, cloud: LasCloud, target: LasRecords, compressed: bool) -> None:
        self._cloud, self._preamble, self._compressed = cloud, target.preamble, compressed
        self._octree = copc.CopcIndex(cloud, target.point_size) if compressed and copc.is_copc(cloud) else None
        self._encoder = laz.Encoder(cloud.point_format, target.point_size)
        self._dropped = set()
        if cloud.format == "laz" and cloud.preamble.payload(copc.INFO) and not self._octree:
            self._dropped = {copc.INFO, copc.HIERARCHY}
            if compressed:
                cloud.warnings.add("the file's COPC index does not match its points, so the result is plain LAZ")

    def write(self, out: BinaryIO, records: Iterable[np.ndarray]) -> None:
        """`records` are chunks of bytes."""
        preamble = self._preamble.with_vlrs(self._vlrs(), self._compressed)
        out.write(bytes(preamble))
        if self._octree:
            self._octree.write_points(out, records)
        elif self._compressed:
            self._encoder.write(out, records)
        else:
            for chunk in records:
                out.write(chunk.data)
        shift = out.tell() - self._cloud.tail_start
        header = self._write_tail(out, bytearray(preamble.header))
        vlrs = self._octree.write_index(out, preamble, shift) if self._octree else preamble.vlrs
        out.seek(0)
        out.write(bytes(layout.Preamble(header, vlrs, preamble.padding)))

    def _vlrs(self) -> list[layout.Vlr]:
        vlrs = self._preamble.vlrs
        if octree := self._octree:
            return [vlr.with_payload(octree.description) if vlr.key == layout.LASZIP_RECORD else vlr for vlr in vlrs]
        if self._cloud.format == "las" and not self._compressed:
            return vlrs
        vlrs = [vlr for vlr in vlrs if vlr.key != layout.LASZIP_RECORD and vlr.key not in self._dropped]
        return [*vlrs, layout.Vlr.create(layout.LASZIP_RECORD, self._encoder.description)] if self._compressed else vlrs

    def _write_tail(self, out: BinaryIO, header: bytearray) -> bytes:
        """Copy what follows the points, and return the header with its pointers into that moved along."""
        cloud = self._cloud
        for pointer in (layout.EVLR_START, layout.WAVEFORM_START):
            if pointer.get(header) >= cloud.tail_start:
                pointer.set(header, pointer.get(header) + out.tell() - cloud.tail_start)
        with cloud.path.open("rb") as source:
            source.seek(cloud.tail_start)
            for evlr in cloud.evlrs:
                if evlr.key in self._dropped:
                    out.write(source.read(evlr.start - layout.EVLR_HEADER.size - source.tell()))
                    source.seek(evlr.start + evlr.size)
                    layout.EVLR_COUNT.set(header, layout.EVLR_COUNT.get(header) - 1)
            shutil.copyfileobj(source, out)
        return bytes(header)
