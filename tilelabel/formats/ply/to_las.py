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
from tilelabel.formats.extra_dimensions import ExtraDimension, free_name
from tilelabel.formats.las.extra_bytes import DESCRIPTOR_BYTES, HAS_SCALE, MAX_NAME_BYTES
from tilelabel.formats.las.layout import MAX_VLR_BYTES, WKT_RECORDS, Preamble
from tilelabel.formats.las.point_records import SINGLE_RETURN
from tilelabel.formats.named_fields import whole_numbers
from tilelabel.formats.ply.reader import PlyCloud
from tilelabel.formats.ply.roles import MAX_QUOTED_CHARACTERS, plain_name
from tilelabel.runtime.progress import Advance

_PLAIN_POINT_FORMAT = 6
_COLOUR_POINT_FORMAT = 7
_COLOURS = ("red", "green", "blue")
# The standard integer fields that a property can fill, with the highest value of each.
_HIGHEST_VALUES = {
    "intensity": 65535,
    "return_number": 15,
    "number_of_returns": 15,
    "user_data": 255,
    "point_source_id": 65535,
    "red": 65535,
    "green": 65535,
    "blue": 65535,
    "withheld": 1,
    "synthetic": 1,
    "key_point": 1,
    "overlap": 1,
}
_FIELDS_BY_PLAIN_NAME = {plain_name(field): field for field in [*_HIGHEST_VALUES, "gps_time"]}
_MAX_EXTRA_DIMENSIONS = MAX_VLR_BYTES // DESCRIPTOR_BYTES
_MAX_STEPS = 2**31 - 2  # of the scale, from the offset

# In the file's units.
_FINEST_SCALE = 1e-9
_COARSEST_EXACT_SCALE = 1.01e-5  # a scale of 1e-5 counts as losing nothing
_MAX_COORDINATE = 2.1e8  # keeps the scale within 0.1, whatever a writer put for "no value"


class PlyAsLas:
    """A writer, and a `CopcSource`.

    The file is read once on construction to choose the header, so that what LAS cannot hold is refused before any work.
    """

    def __init__(
        self, cloud: PlyCloud, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None, compressed: bool
    ) -> None:
        self._cloud = cloud
        self._compressed = compressed
        # The type in which each property is kept. The class property is replaced.
        self._types = {name: dtype for name, dtype in cloud.dimensions().items() if name != cloud.class_property}
        self._sources = self._match_standard_fields()  # the property that fills each LAS dimension
        self._lowest, highest, out_of_range = self._scan_points()
        self._header = self._new_header(self._lowest, highest, crs)
        self._extras = {free_name(cloud, self._types, extra.name): extra for extra in extras}

        is_rounded = self._header.scales.max() > _COARSEST_EXACT_SCALE
        stored = set(self._sources.values())
        if not (is_rounded or out_of_range):
            stored.update(cloud.fields[axis] for axis in "xyz")
        self._add_extra_dimensions([name for name in self._types if name not in stored])
        self._warn_of_losses(out_of_range, is_rounded)

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        with laspy.LasWriter(out, self._header, do_compress=self._compressed, closefd=False) as writer:
            for points in self._chunks(point_labels):
                writer.write_points(points)
                advance(len(points))

    @property
    def preamble(self) -> Preamble:
        buffer = io.BytesIO()
        self._header.write_to(buffer)
        buffer.seek(0)
        return Preamble.read(buffer)

    def rows(self, point_labels: PointLabels) -> Iterator[np.ndarray]:
        for points in self._chunks(point_labels):
            yield points.array.view(np.uint8)

    def copy_evlrs(self, out: BinaryIO) -> int:
        return 0

    def _match_standard_fields(self) -> dict[str, str]:
        """The property for each standard field: the one with that role, or else one of that name."""
        cloud = self._cloud
        has_colour = "colour" in cloud.attributes
        by_role = {}
        for role, name in cloud.fields.items():
            if role in _HIGHEST_VALUES and (has_colour or role not in _COLOURS):
                by_role[role] = name
        taken = {cloud.fields[axis] for axis in "xyz"} | set(by_role.values())
        by_name = {}
        for name in self._types:
            field = _FIELDS_BY_PLAIN_NAME.get(plain_name(name))
            if field and name not in taken:
                by_name[field] = name
        return by_name | by_role

    @np.errstate(all="ignore")
    def _scan_points(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Fit the types and fields to the values. Returns the low and high corner, and the count out of range."""
        cloud = self._cloud
        corners = []
        out_of_range = 0
        for records in cloud.records():
            xyz = cloud.coordinates(records)
            is_in_range = _in_range(xyz)
            if not is_in_range.all():
                xyz = xyz[:, is_in_range]
                out_of_range += int((~is_in_range).sum())
            if xyz.size:
                corners += [xyz.min(1), xyz.max(1)]
            if cloud.header.is_ascii:
                self._widen_types(records)
            self._drop_narrow_fields(records)
        corners = corners or [np.zeros(3)]
        return np.min(corners, 0), np.max(corners, 0), out_of_range

    def _widen_types(self, records: np.ndarray) -> None:
        """Text may hold values that the declared type cannot."""
        for name, dtype in self._types.items():
            if not np.array_equal(records[name].astype(dtype), records[name], equal_nan=True):
                self._types[name] = np.dtype(np.float64)

    def _drop_narrow_fields(self, records: np.ndarray) -> None:
        """Leave a standard field unused if it cannot hold its property's values. The colours go together."""
        for field, highest in _HIGHEST_VALUES.items():
            if field not in self._sources or whole_numbers(records[self._sources[field]], highest).all():
                continue
            dropped_fields = _COLOURS if field in _COLOURS else (field,)
            for dropped in dropped_fields:
                self._sources.pop(dropped, None)

    def _new_header(self, lowest: np.ndarray, highest: np.ndarray, crs: pyproj.CRS | None) -> laspy.LasHeader:
        has_colour = any(colour in self._sources for colour in _COLOURS)
        point_format = _COLOUR_POINT_FORMAT if has_colour else _PLAIN_POINT_FORMAT
        header = laspy.LasHeader(version="1.4", point_format=point_format)
        header.generating_software = "tilelabel"
        header.global_encoding.wkt = True  # formats 6 and up require it, even with no CRS
        crs_records = {WKT_RECORDS[0]: as_wkt(crs)} if crs else self._cloud.crs_records
        for (user_id, record_id), payload in crs_records.items():
            header.vlrs.append(laspy.VLR(user_id.decode(), record_id, "", payload))
        header.offsets = np.round((lowest + highest) / 2)
        # The finest power of ten at which 32 bits still span the points.
        farthest = np.maximum(highest - header.offsets, header.offsets - lowest)
        finest_scales = np.maximum(farthest / _MAX_STEPS, _FINEST_SCALE)
        header.scales = 10.0 ** np.ceil(np.log10(finest_scales))
        return header

    def _add_extra_dimensions(self, properties: list[str]) -> None:
        """Add one to the header for each of the properties, and then those of tilelabel."""
        if len(properties) + len(self._extras) > _MAX_EXTRA_DIMENSIONS:
            raise BadFileError(f"{self._cloud.name} has more properties than LAS can hold: ask for PLY output")
        taken = _reserved_names(self._header)
        sources = {}
        for index, source in enumerate(properties):
            name = source.encode("ascii", "replace").decode()[:MAX_NAME_BYTES]
            if name.lower() in taken:
                name = f"ply{index}_{name}"[:MAX_NAME_BYTES]
            taken.add(name.lower())
            sources[name] = source
        self._sources |= sources
        dimensions = [laspy.ExtraBytesParams(name, self._types[source].name) for name, source in sources.items()]
        for name, extra in self._extras.items():
            scaling = {"offsets": [0], "scales": [extra.scale]} if extra.scale else {}
            dimensions.append(laspy.ExtraBytesParams(name, extra.dtype, extra.description, **scaling))
        if dimensions:
            self._header.add_extra_dims(dimensions)
            for descriptor in self._header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs:
                descriptor.options &= HAS_SCALE  # laspy would state a wrong minimum and maximum

    def _warn_of_losses(self, out_of_range: int, is_rounded: bool) -> None:
        cloud = self._cloud
        warn = cloud.warnings.add
        if out_of_range:
            warn(f"points that LAS cannot place were put at its lowest corner, and withheld: {out_of_range:,}")
        if is_rounded:
            warn("the points span too far for LAS to hold every digit, so extra dimensions keep the coordinates")
        lost = [element.name for element in cloud.header.elements if element.count and element is not cloud.vertices]
        lost += [entry.name for entry in cloud.vertices.lists]
        if lost:
            listed = ", ".join(map(repr, lost))[:MAX_QUOTED_CHARACTERS]
            warn(f"LAS has no place for the file's {listed}, which PLY output keeps")

    def _chunks(self, point_labels: PointLabels) -> Iterator[laspy.ScaleAwarePointRecord]:
        for span, records in zip(chunk_spans(self._cloud.point_count), self._cloud.records(), strict=True):
            yield self._convert(records, point_labels[span])

    @np.errstate(invalid="ignore")  # signalling NaN
    def _convert(self, records: np.ndarray, point_labels: PointLabels) -> laspy.ScaleAwarePointRecord:
        points = laspy.ScaleAwarePointRecord.zeros(len(records), header=self._header)
        xyz = self._cloud.coordinates(records)
        is_in_range = _in_range(xyz)
        points.x, points.y, points.z = np.where(is_in_range, xyz, self._lowest[:, None])
        points.array["bit_fields"] = SINGLE_RETURN  # unless properties say otherwise
        for field, source in self._sources.items():
            values = records[source].astype(np.uint16) if field in _HIGHEST_VALUES else records[source]
            is_8_bit_colour = field in _COLOURS and self._types[source].itemsize == 1
            points[field] = values << 8 if is_8_bit_colour else values
        points.withheld = np.asarray(points.withheld) | ~is_in_range
        points.classification = point_labels.classes
        for name, extra in self._extras.items():
            points.array[name] = extra.stored_values(self._cloud, records, point_labels)
        return points


def _in_range(xyz: np.ndarray) -> np.ndarray:
    """Mask of the (3, N) points that LAS can place."""
    return np.asarray((np.abs(xyz) < _MAX_COORDINATE).all(0))


def _reserved_names(header: laspy.LasHeader) -> set[str]:
    """The names, in lower case, under which laspy could not give access to an extra dimension."""
    names = [
        *header.point_format.dimension_names,
        *header.point_format.dtype().names,
        *_COLOURS,
        *OLD_LASPY_NAMES,
        *dir(laspy.ScaleAwarePointRecord),
        *vars(laspy.ScaleAwarePointRecord.zeros(0, header=header)),
        "header",  # these two are attributes of LasData
        "points",
    ]
    return {name.lower() for name in names}
