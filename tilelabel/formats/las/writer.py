"""LAS or LAZ from LAS or LAZ. All but the class bits is copied as bytes, since parsing and rewriting loses detail."""

import shutil
from typing import BinaryIO

from tilelabel.formats.cloud import PointLabels, RecordKey, copy_until
from tilelabel.formats.las import copc, layout
from tilelabel.formats.las.extra_bytes import EXTRA_BYTES
from tilelabel.formats.las.laz_encoder import Encoder
from tilelabel.formats.las.laz_layers import ClassLayers
from tilelabel.formats.las.laz_stream import SPECIAL_EVLR_START
from tilelabel.formats.las.output_records import OutputRecords
from tilelabel.formats.las.reader import LasCloud
from tilelabel.runtime.progress import Advance

_SPECIAL_EVLRS = slice(16, 32)  # in the LASzip record: their count and their offset


class LasWriter:
    """Writes the preamble, the points and the tail, and then the preamble again with its offsets corrected.

    COPC stays COPC when it stays compressed.
    """

    def __init__(self, cloud: LasCloud, target: OutputRecords, compressed: bool) -> None:
        self._cloud = cloud
        self._target = target
        self._compressed = compressed
        stays_laz = compressed and cloud.format == "laz"
        can_copy_layers = stays_laz and cloud.laz_stream.has_plain_layers and not target.extras
        self._layers = ClassLayers(cloud) if can_copy_layers else None
        self._octree = copc.CopcIndex(cloud, target.point_size) if compressed and copc.is_copc(cloud) else None
        self._encoder = Encoder(cloud.point_format, target.point_size)
        self._dropped_records: set[RecordKey] = set()
        if cloud.format == "laz" and cloud.preamble.payload(copc.INFO) and not self._octree:
            self._dropped_records = {copc.INFO, copc.HIERARCHY}
            if compressed:
                cloud.warnings.add("the file's COPC index does not match its points, so the result is plain LAZ")

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        cloud = self._cloud
        preamble = self._target.preamble.with_vlrs(self._vlrs(), self._compressed)
        out.write(bytes(preamble))
        self._write_points(out, point_labels, advance)

        tail_shift = out.tell() - cloud.tail_start  # bytes
        header = bytearray(preamble.header)
        self._move_pointer(layout.EVLR_START, header, tail_shift)
        self._move_pointer(layout.WAVEFORM_START, header, tail_shift)
        self._write_tail(out, header)

        vlrs = self._octree.write_index(out, preamble, tail_shift) if self._octree else preamble.vlrs
        if cloud.format == "laz" and SPECIAL_EVLR_START.get(cloud.laz_description) >= cloud.tail_start:
            vlrs = [self._with_special_evlrs(vlr, tail_shift) for vlr in vlrs]
        out.seek(0)
        out.write(bytes(layout.Preamble(bytes(header), vlrs, preamble.padding)))

    def _vlrs(self) -> list[layout.Vlr]:
        """The input's VLRs, with a LASzip record that describes the output."""
        vlrs = [vlr for vlr in self._target.preamble.vlrs if vlr.key not in self._dropped_records]
        if self._octree:
            description = self._octree.description
            return [vlr.with_payload(description) if vlr.key == layout.LASZIP_RECORD else vlr for vlr in vlrs]
        stays_uncompressed = self._cloud.format == "las" and not self._compressed
        if self._layers or stays_uncompressed:
            return vlrs
        vlrs = [vlr for vlr in vlrs if vlr.key != layout.LASZIP_RECORD]
        if self._compressed:
            vlrs.append(layout.Vlr.create(layout.LASZIP_RECORD, self._encoder.description))
        return vlrs

    def _write_points(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        if self._layers:
            self._layers.write(out, point_labels.classes, advance)
            return
        records = self._target.chunks(point_labels, advance)
        if self._octree:
            self._octree.write_points(out, records)
        elif self._compressed:
            self._encoder.write(out, records)
        else:
            for chunk in records:
                out.write(chunk.data)

    def _write_tail(self, out: BinaryIO, header: bytearray) -> None:
        """Copy what follows the points, and take the EVLRs that are dropped off the count in `header`."""
        cloud = self._cloud
        with cloud.path.open("rb") as source:
            source.seek(cloud.tail_start)
            for evlr in cloud.evlrs:
                if evlr.key in self._dropped_records:
                    copy_until(source, evlr.header_start, out)
                    source.seek(evlr.end)
                    layout.EVLR_COUNT.set(header, layout.EVLR_COUNT.get(header) - 1)
                elif evlr.key == EXTRA_BYTES and self._target.extras:  # its descriptors are in a VLR now
                    copy_until(source, evlr.header_start, out)
                    out.write(layout.EVLR_HEADER.pack(*layout.SUPERSEDED, evlr.size))
                    source.seek(evlr.start)
            shutil.copyfileobj(source, out)

    def _with_special_evlrs(self, vlr: layout.Vlr, tail_shift: int) -> layout.Vlr:
        """A LASzip record gets the input's pointer to the index of `lasindex -append`. Other VLRs stay as they are."""
        if vlr.key != layout.LASZIP_RECORD:
            return vlr
        description = bytearray(vlr.payload)
        description[_SPECIAL_EVLRS] = self._cloud.laz_description[_SPECIAL_EVLRS]
        self._move_pointer(SPECIAL_EVLR_START, description, tail_shift)
        return vlr.with_payload(bytes(description))

    def _move_pointer(self, pointer: layout.Field, record: bytearray, tail_shift: int) -> None:
        """If a field of `record` points into the input's tail, make it point at the same bytes in the output."""
        cloud = self._cloud
        offset = pointer.get(record)
        if not cloud.tail_start <= offset <= cloud.path.stat().st_size:
            return
        dropped_before = [evlr for evlr in cloud.evlrs if evlr.key in self._dropped_records and evlr.end <= offset]
        dropped_bytes = sum(evlr.end - evlr.header_start for evlr in dropped_before)
        pointer.set(record, offset + tail_shift - dropped_bytes)
