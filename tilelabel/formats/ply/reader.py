"""PLY files, ASCII or binary, read in chunks."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from api_schemas.model_card import ATTRIBUTE_FIELDS
from api_schemas.options import Attribute
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, WHOLE, Chunk, CloudFile, RecordKey
from tilelabel.formats.named_fields import attributes_among, build_chunk, too_large_for_float32
from tilelabel.formats.ply import crs_comments
from tilelabel.formats.ply.binary import BinaryRows
from tilelabel.formats.ply.header import MAX_HEADER_BYTES, Element, parse_header
from tilelabel.formats.ply.roles import assign_roles
from tilelabel.formats.ply.text import TextRows

_MAX_PROPERTIES = MAX_POINT_BYTES // np.dtype(np.float64).itemsize


class PlyCloud(CloudFile):
    def __init__(self, path: Path, name: str, chosen_names: Mapping[str, str]) -> None:
        """`chosen_names` gives the property for some roles, such as `z`. The others are found by their usual names."""
        self.path = path
        self.name = name
        self.format = "ply"
        self.warnings = set()
        try:
            with path.open("rb") as stream:
                self.header = parse_header(stream.read(MAX_HEADER_BYTES))
            self.vertices = _find_vertices(self.header.elements)
            roles = assign_roles([scalar.name for scalar in self.vertices.scalars], chosen_names)
        except ValueError as error:
            raise BadFileError(f"{name} is not a usable PLY file: {error}") from error
        self.point_count = self.vertices.count
        self.fields = roles.fields
        self.class_property = roles.class_property
        self.has_class_field = bool(self.class_property)
        self.attributes = attributes_among(self.fields)
        rows_type = TextRows if self.header.is_ascii else BinaryRows
        self.rows: TextRows | BinaryRows = rows_type(path, name, self.header, self.vertices)
        self.crs_records = crs_comments.from_comments(self.header.raw)

    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        for records in self.records():
            xyz = self.coordinates(records)
            is_float32 = [records.dtype[self.fields[axis]].name == "float32" for axis in "xyz"]
            if too_large_for_float32(xyz[is_float32]):
                warning = "the file's 32-bit coordinates are too large to hold centimetres: save it with doubles"
                self.warnings.add(warning)
            fields = {role: records[name] for role, name in self.fields.items()}
            attribute_values = {attribute: self._attribute_values(records, attribute) for attribute in attributes}
            yield build_chunk(xyz, fields, attribute_values)

    def records(self) -> Iterator[np.ndarray]:
        """For each chunk, a structured array of the vertices' scalar properties."""
        return self.rows.records()

    @np.errstate(invalid="ignore")  # signalling NaN
    def coordinates(self, records: np.ndarray) -> np.ndarray:
        return np.array([records[self.fields[axis]] for axis in "xyz"], np.float64)

    def dimensions(self) -> dict[str, np.dtype]:
        return {scalar.name: scalar.dtype for scalar in self.vertices.scalars}

    def crs_record(self, key: RecordKey) -> bytes | None:
        return self.crs_records.get(key)

    @np.errstate(all="ignore")
    def _attribute_values(self, records: np.ndarray, attribute: Attribute) -> np.ndarray:
        """(fields, N) values in the header's type, which tells fractions from counts."""
        names = [self.fields[role] for role in ATTRIBUTE_FIELDS[attribute]]
        values = np.array([records[name] for name in names])
        dtype = np.result_type(*(self.vertices.dtype[name] for name in names))
        if dtype.kind != "f" and self.header.is_ascii:  # text may hold what that type cannot
            limits = np.iinfo(dtype)
            values = np.nan_to_num(values).clip(limits.min, limits.max)
        return values.astype(dtype)


def _find_vertices(elements: list[Element]) -> Element:
    """The element named `vertex`, or the only one. Raises ValueError."""
    found = [element for element in elements if element.name == "vertex" or len(elements) == 1]
    if len(found) != 1:
        raise ValueError(f"it has {len(found) or 'no'} vertex elements")
    vertices = found[0]
    if len(vertices.dtype.names or ()) > _MAX_PROPERTIES:
        raise ValueError(f"its vertices have more than the limit of {_MAX_PROPERTIES} properties")
    return vertices
