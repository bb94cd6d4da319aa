"""LAS 1.4 from PLY. A property goes into the standard field that can hold it, or else into an extra dimension."""

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import laspy
import numpy as np
import pyproj
from laspy.point.dims import OLD_LASPY_NAMES

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import PointLabels, chunk_spans
from tilelabel.formats.crs.file_crs import as_wkt
from tilelabel.formats.extra_dimensions import HAS_SCALE, Extra, free_name
from tilelabel.formats.las.layout import WKT_RECORDS, Preamble
from tilelabel.formats.ply.reader import PlyCloud, plain_name, whole_numbers
from tilelabel.runtime.progress import Advance

_COLOURS = ("red", "green", "blue")
_HIGHEST = {"intensity": 65535, "return_number": 15, "number_of_returns": 15, "user_data": 255}
_HIGHEST |= {"point_source_id": 65535} | dict.fromkeys(_COLOURS, 65535)
_HIGHEST |= dict.fromkeys(("withheld", "synthetic", "key_point", "overlap"), 1)
_STANDARD = {plain_name(name): name for name in [*_HIGHEST, "gps_time"]}
_FINEST_SCALE, _FINE_ENOUGH = 1e-9, 1e-5
_FARTHEST = 2.1e8  # from the origin: keeps the scale within 0.1, whatever a writer put for "no value"
_MAX_EXTRA_DIMENSIONS = 341  # descriptors of 192 bytes that fit one VLR


def _can_be_placed(xyz: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(xyz) < _FARTHEST).all(0))


class PlyAsLas:
    """Reads the file once to choose the header, so that a file that LAS cannot hold is refused before any work."""

    def __init__(self, cloud: PlyCloud, compressed: bool, extras: Sequence[Extra], crs: pyproj.CRS | None) -> None:
        self._cloud, self._compressed = cloud, compressed
        self._types = {
            entry.name: entry.dtype for entry in cloud.vertices.scalars if entry.name != cloud.class_property
        }
        axes, is_coloured = [cloud.fields[axis] for axis in "xyz"], "colour" in cloud.attributes
        bound = {
            role: n for role, n in cloud.fields.items() if role in _HIGHEST and (is_coloured or role not in _COLOURS)
        }
        others = [name for name in self._types if name not in (*axes, *bound.values())]
        standard = {_STANDARD[plain_name(name)]: name for name in others if plain_name(name) in _STANDARD} | bound
        self._low, high, unplaced = self._survey(standard)
        self._header = laspy.LasHeader(version="1.4", point_format=7 if standard.keys() & set(_COLOURS) else 6)
        self._header.generating_software = "tilelabel"
        self._header.global_encoding.wkt = True  # formats 6 and up require it, even with no CRS
        records = {WKT_RECORDS[0]: as_wkt(crs)} if crs else cloud.crs_records
        self._header.vlrs.extend(laspy.VLR(user.decode(), number, "", data) for (user, number), data in records.items())
        self._header.offsets = np.round((self._low + high) / 2)
        reach = np.maximum(high - self._header.offsets, self._header.offsets - self._low)
        # The finest power of ten at which 32 bits still span the points.
        self._header.scales = 10.0 ** np.ceil(np.log10(np.maximum(reach / (2**31 - 2), _FINEST_SCALE)))
        is_rounded = self._header.scales.max() > _FINE_ENOUGH * 1.01
        placed = [*standard.values(), *([] if is_rounded or unplaced else axes)]
        self._extras = {free_name(cloud, self._types, extra.name): extra for extra in extras}
        self._sources = standard | self._add_extra_dimensions([name for name in self._types if name not in placed])
        lost = [each.name for each in cloud.header.elements if each.count and each is not cloud.vertices]
        lost += [each.name for each in cloud.vertices.properties if each.length_dtype is not None]
        notes = {
            f"points that LAS cannot place were put at its lowest corner, and withheld: {unplaced:,}": unplaced,
            "the points span too far for LAS to hold every digit, so extra dimensions keep the coordinates": is_rounded,
            f"LAS has no place for the file's {', '.join(map(repr, lost))[:200]}, which PLY output keeps": lost,
        }
        cloud.warnings.update(note for note, applies in notes.items() if applies)

    @np.errstate(all="ignore")
    def _survey(self, standard: dict[str, str]) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the bounds, and how many points have no place. Widen, or drop from `standard`, what is too narrow."""
        cloud, corners, unplaced = self._cloud, [], 0
        for records in cloud.records():
            xyz = cloud.coordinates(records)
            if not (is_placed := _can_be_placed(xyz)).all():
                xyz, unplaced = xyz[:, is_placed], unplaced + int((~is_placed).sum())
            corners += [xyz.min(1), xyz.max(1)] if xyz.size else []
            for name, dtype in self._types.items() if cloud.header.is_ascii else ():
                if not np.array_equal(records[name].astype(dtype), records[name], equal_nan=True):
                    self._types[name] = np.dtype(np.float64)
            for field in standard.keys() & _HIGHEST.keys():
                if field in standard and not whole_numbers(records[standard[field]], _HIGHEST[field]).all():
                    for unfit in _COLOURS if field in _COLOURS else [field]:
                        standard.pop(unfit, None)
        return np.min(corners or [np.zeros(3)], 0), np.max(corners or [np.zeros(3)], 0), unplaced

    def _add_extra_dimensions(self, properties: list[str]) -> dict[str, str]:
        if len(properties) + len(self._extras) > _MAX_EXTRA_DIMENSIONS:
            raise BadFileError(f"{self._cloud.name} has more properties than LAS can hold: ask for PLY output")
        point_format = self._header.point_format
        reserved = [
            *point_format.dimension_names,
            *point_format.dtype().names,
            *_COLOURS,
            *dir(laspy.ScaleAwarePointRecord),
            *vars(laspy.ScaleAwarePointRecord.zeros(0, header=self._header)),
            "header",  # these two are LasData's
            "points",
        ]
        taken = {name.lower() for name in [*reserved, *OLD_LASPY_NAMES]}
        sources = {}
        for index, source in enumerate(properties):
            name = source.encode("ascii", "replace").decode()[:32]
            if name.lower() in taken:
                name = f"ply{index}_{name}"[:32]
            taken.add(name.lower())
            sources[name] = source
        dimensions = [laspy.ExtraBytesParams(name, self._types[source].name) for name, source in sources.items()]
        for name, extra in self._extras.items():
            scaling = ([0], [extra.scale]) if extra.scale else ()
            dimensions.append(laspy.ExtraBytesParams(name, extra.dtype, extra.description, *scaling))
        if dimensions:
            self._header.add_extra_dims(dimensions)
            for descriptor in self._header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs:
                descriptor.options &= HAS_SCALE  # laspy would state a wrong minimum and maximum
        return sources

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        with laspy.LasWriter(out, self._header, do_compress=self._compressed, closefd=False) as writer:
            for points in self._chunks(point_labels):
                writer.write_points(points)
                advance(len(points))

    @property
    def preamble(self) -> Preamble:
        self._header.write_to(buffer := io.BytesIO())
        buffer.seek(0)
        return Preamble.read(buffer)

    def rows(self, point_labels: PointLabels) -> Iterator[np.ndarray]:
        """The records as bytes, chunk by chunk."""
        return (points.array.view(np.uint8) for points in self._chunks(point_labels))

    def _chunks(self, point_labels: PointLabels) -> Iterator[laspy.ScaleAwarePointRecord]:
        for span, records in zip(chunk_spans(self._cloud.point_count), self._cloud.records(), strict=True):
            yield self._convert(records, point_labels[span])

    @np.errstate(invalid="ignore")  # signalling NaN
    def _convert(self, records: np.ndarray, point_labels: PointLabels) -> laspy.ScaleAwarePointRecord:
        points = laspy.ScaleAwarePointRecord.zeros(len(records), header=self._header)
        is_placed = _can_be_placed(xyz := self._cloud.coordinates(records))
        points.x, points.y, points.z = np.where(is_placed, xyz, self._low[:, None])
        points.array["bit_fields"] = 0x11  # return 1 of 1, unless properties say otherwise
        for field, source in self._sources.items():
            values = records[source].astype(np.uint16) if field in _HIGHEST else records[source]
            is_8_bit_colour = field in _COLOURS and self._types[source].itemsize == 1
            points[field] = values << 8 if is_8_bit_colour else values
        points.withheld = np.asarray(points.withheld) | ~is_placed
        points.classification = point_labels.classes
        for name, extra in self._extras.items():
            points.array[name] = extra.stored(self._cloud, records, point_labels)
        return points
