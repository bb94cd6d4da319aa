"""LAS 1.4 from PLY. A property goes into the standard field that can hold it, or else into an extra dimension."""

from typing import BinaryIO

import laspy
import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import Advance, Verdicts, chunk_spans
from tilelabel.formats.confidence import DESCRIPTION, HAS_SCALE, SCALE, free_name
from tilelabel.formats.ply_reader import PlyCloud, plain_name, whole_numbers

_COLOURS = ("red", "green", "blue")
_HIGHEST = {"intensity": 65535, "return_number": 15, "number_of_returns": 15, "user_data": 255}
_HIGHEST |= {"point_source_id": 65535} | dict.fromkeys(_COLOURS, 65535)
_HIGHEST |= dict.fromkeys(("withheld", "synthetic", "key_point", "overlap"), 1)
_STANDARD = {plain_name(name): name for name in [*_HIGHEST, "gps_time"]}
_FINEST_SCALE, _COARSEST_SCALE = 1e-9, 0.01
_MAX_EXTRA_DIMENSIONS = 341  # descriptors of 192 bytes that fit one VLR


class PlyAsLas:
    """Reads the file once to choose the header, so that a file that LAS cannot hold is refused before any work."""

    def __init__(self, cloud: PlyCloud, compressed: bool, with_confidence: bool) -> None:
        self._cloud, self._compressed = cloud, compressed
        used = {cloud.fields["x"], cloud.fields["y"], cloud.fields["z"], cloud.class_property}
        self._types = {entry.name: entry.dtype for entry in cloud.vertices.properties if entry.name not in used}
        standard = {_STANDARD[plain_name(name)]: name for name in self._types if plain_name(name) in _STANDARD}
        low, high = self._survey(standard)
        self._header = laspy.LasHeader(version="1.4", point_format=7 if standard.keys() & set(_COLOURS) else 6)
        self._header.generating_software = "tilelabel"
        self._header.global_encoding.wkt = True  # formats 6 and up require it, even with no CRS
        self._header.offsets = np.round((low + high) / 2)
        reach = np.maximum(high - self._header.offsets, self._header.offsets - low)
        # The finest power of ten at which 32 bits still span the points.
        self._header.scales = 10.0 ** np.ceil(np.log10(np.maximum(reach / (2**31 - 2), _FINEST_SCALE)))
        if self._header.scales.max() > _COARSEST_SCALE:
            raise BadFileError(f"{cloud.name} spans too far for LAS to hold its coordinates: ask for PLY output")
        self._confidence = free_name(cloud, self._types) if with_confidence else None
        self._sources = standard | self._add_extra_dimensions([n for n in self._types if n not in standard.values()])

    def _survey(self, standard: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds. Drop from `standard`, or widen, whatever cannot hold its property's values."""
        cloud, corners = self._cloud, []
        for records in cloud.records():
            xyz = cloud.coordinates(records)
            corners += [xyz.min(1), xyz.max(1)]
            for name, dtype in self._types.items() if cloud.header.is_ascii else ():
                with np.errstate(all="ignore"):
                    if not np.array_equal(records[name].astype(dtype), records[name], equal_nan=True):
                        self._types[name] = np.dtype(np.float64)
            for field in standard.keys() & _HIGHEST.keys():
                if field in standard and not whole_numbers(records[standard[field]], _HIGHEST[field]).all():
                    for unfit in _COLOURS if field in _COLOURS else [field]:
                        standard.pop(unfit, None)
        if not np.isfinite(corners).all():
            raise BadFileError(
                f"{cloud.name} has coordinates that are not numbers, which LAS cannot hold: ask for PLY output"
            )
        return np.min(corners or [np.zeros(3)], 0), np.max(corners or [np.zeros(3)], 0)

    def _add_extra_dimensions(self, properties: list[str]) -> dict[str, str]:
        if len(properties) + bool(self._confidence) > _MAX_EXTRA_DIMENSIONS:
            raise BadFileError(f"{self._cloud.name} has more properties than LAS can hold: ask for PLY output")
        point_format = self._header.point_format
        taken = {name.lower() for name in [*point_format.dimension_names, *point_format.dtype().names, *_COLOURS]}
        sources = {}
        for index, source in enumerate(properties):
            name = source.encode("ascii", "replace").decode()[:32]
            if name.lower() in taken:
                name = f"ply{index}_{name}"[:32]
            taken.add(name.lower())
            sources[name] = source
        dimensions = [laspy.ExtraBytesParams(name, self._types[source].name) for name, source in sources.items()]
        if self._confidence:
            dimensions.append(laspy.ExtraBytesParams(self._confidence, "u1", DESCRIPTION, [0], [SCALE]))
        if dimensions:
            self._header.add_extra_dims(dimensions)
            for descriptor in self._header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs:
                descriptor.options &= HAS_SCALE  # laspy would state a wrong minimum and maximum
        return sources

    def write(self, out: BinaryIO, verdicts: Verdicts, advance: Advance) -> None:
        cloud = self._cloud
        with laspy.LasWriter(out, self._header, do_compress=self._compressed, closefd=False) as writer:
            for span, records in zip(chunk_spans(cloud.point_count), cloud.records(), strict=True):
                points = laspy.ScaleAwarePointRecord.zeros(len(records), header=self._header)
                points.x, points.y, points.z = cloud.coordinates(records)
                points.array["bit_fields"] = 0x11  # return 1 of 1, unless properties say otherwise
                for field, source in self._sources.items():
                    values = records[source].astype(np.uint16) if field in _HIGHEST else records[source]
                    is_8_bit_colour = field in _COLOURS and self._types[source].itemsize == 1
                    points[field] = values << 8 if is_8_bit_colour else values
                points.classification = verdicts.classes[span]
                if self._confidence:
                    points.array[self._confidence] = verdicts[span].confidence
                writer.write_points(points)
                advance(len(records))
