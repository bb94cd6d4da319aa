"""LAS or LAZ from LAS or LAZ. All but the class bits is copied as bytes, since parsing and rewriting loses detail."""

import shutil
from typing import BinaryIO

from tilelabel.formats.cloud import PointLabels, copy_until
from tilelabel.formats.extra_dimensions import EXTRA_BYTES, LasRecords
from tilelabel.formats.las import copc, layout
from tilelabel.formats.las.laz_encoder import Encoder
from tilelabel.formats.las.laz_layers import ClassLayers
from tilelabel.formats.las.laz_stream import SPECIAL_EVLR_START
from tilelabel.formats.las.reader import LasCloud
from tilelabel.runtime.progress import Advance

_SPECIAL_EVLRS = slice(16, 32)  # in the LASzip record: their count and their offset


class LasWriter:
    """COPC stays COPC when it stays compressed."""

    def __init__(self, cloud: LasCloud, target: LasRecords, compressed: bool) -> None:
        self._cloud, self._target, self._compressed = cloud, target, compressed
        stays_laz = compressed and cloud.format == "laz"
        keeps_layers = stays_laz and cloud.laz_stream.has_plain_layers and not target.extras
        self._layers = ClassLayers(cloud) if keeps_layers else None
        self._octree = copc.CopcIndex(cloud, target.point_size) if compressed and copc.is_copc(cloud) else None
        self._encoder = Encoder(cloud.point_format, target.point_size)
        self._dropped = set()
        if cloud.format == "laz" and cloud.preamble.payload(copc.INFO) and not self._octree:
            self._dropped = {copc.INFO, copc.HIERARCHY}
            if compressed:
                cloud.warnings.add("the file's COPC index does not match its points, so the result is plain LAZ")

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        preamble = self._target.preamble.with_vlrs(self._vlrs(), self._compressed)
        out.write(bytes(preamble))
        records = self._target.chunks(point_labels, advance)
        if self._layers:
            self._layers.write(out, point_labels.classes, advance)
        elif self._octree:
            self._octree.write_points(out, records)
        elif self._compressed:
            self._encoder.write(out, records)
        else:
            for chunk in records:
                out.write(chunk.data)
        self._shift = out.tell() - self._cloud.tail_start
        header = self._write_tail(out, bytearray(preamble.header))
        vlrs = self._octree.write_index(out, preamble, self._shift) if self._octree else preamble.vlrs
        if (
            self._cloud.format == "laz"
            and SPECIAL_EVLR_START.get(self._cloud.laz_description) >= self._cloud.tail_start
        ):
            vlrs = [self._with_special_evlrs(vlr) if vlr.key == layout.LASZIP_RECORD else vlr for vlr in vlrs]
        out.seek(0)
        out.write(bytes(layout.Preamble(header, vlrs, preamble.padding)))

    def _vlrs(self) -> list[layout.Vlr]:
        vlrs = [vlr for vlr in self._target.preamble.vlrs if vlr.key not in self._dropped]
        if octree := self._octree:
            return [vlr.with_payload(octree.description) if vlr.key == layout.LASZIP_RECORD else vlr for vlr in vlrs]
        if self._layers or (self._cloud.format == "las" and not self._compressed):
            return vlrs
        vlrs = [vlr for vlr in vlrs if vlr.key != layout.LASZIP_RECORD]
        return [*vlrs, layout.Vlr.create(layout.LASZIP_RECORD, self._encoder.description)] if self._compressed else vlrs

    def _with_special_evlrs(self, vlr: layout.Vlr) -> layout.Vlr:
        description = bytearray(vlr.payload)
        description[_SPECIAL_EVLRS] = self._cloud.laz_description[_SPECIAL_EVLRS]
        self._move(SPECIAL_EVLR_START, description)
        return vlr.with_payload(bytes(description))

    def _move(self, pointer: layout.Field, record: bytearray) -> None:
        """Make a pointer into the tail follow what it points at."""
        if self._cloud.tail_start <= (at := pointer.get(record)) <= self._cloud.path.stat().st_size:
            dropped = [evlr for evlr in self._cloud.evlrs if evlr.key in self._dropped and evlr.start + evlr.size <= at]
            pointer.set(record, at + self._shift - sum(layout.EVLR_HEADER.size + evlr.size for evlr in dropped))

    def _write_tail(self, out: BinaryIO, header: bytearray) -> bytes:
        """Copy what follows the points, and return the header with its pointers into that moved along."""
        cloud = self._cloud
        self._move(layout.EVLR_START, header)
        self._move(layout.WAVEFORM_START, header)
        with cloud.path.open("rb") as source:
            source.seek(cloud.tail_start)
            for evlr in cloud.evlrs:
                if evlr.key in self._dropped:
                    copy_until(source, evlr.header_start, out)
                    source.seek(evlr.start + evlr.size)
                    layout.EVLR_COUNT.set(header, layout.EVLR_COUNT.get(header) - 1)
                elif evlr.key == EXTRA_BYTES and self._target.extras:  # its descriptors are in a VLR now
                    copy_until(source, evlr.header_start, out)
                    out.write(layout.EVLR_HEADER.pack(*layout.SUPERSEDED, evlr.size))
                    source.seek(evlr.start)
            shutil.copyfileobj(source, out)
        return bytes(header)
