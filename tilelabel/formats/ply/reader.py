"""PLY files, ASCII or binary, read in chunks."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from api_schemas.model_card import ATTRIBUTE_FIELDS, HIGHEST_SOURCE_CODE, NO_LABEL
from api_schemas.options import Attribute, FileFormat
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, WHOLE, Chunk
from tilelabel.formats.ply import crs_comments
from tilelabel.formats.ply.binary import BinaryRows
from tilelabel.formats.ply.header import MAX_HEADER_BYTES, parse_header
from tilelabel.formats.ply.text import TextRows

_FLOAT32_REACH = 2**17  # past it, float32 has steps of more than a hundredth

# Names as `plain_name` spells them, the most specific first.
_SYNONYMS = {
    "classification": ("classification", "class", "label", "semclass"),
    "return_number": ("returnnumber",),
    "number_of_returns": ("numberofreturns",),
    "withheld": ("withheld",),
    "intensity": ("intensity", "reflectance"),
    **{colour: (colour, f"diffuse{colour}", colour[0]) for colour in ATTRIBUTE_FIELDS["colour"]},
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
}


def plain_name(name: str) -> str:
    """A property's name without the letter case, separators and prefix that differ between writers."""
    return re.sub(r"^scalar_|[_ -]", "", name.lower())


@np.errstate(invalid="ignore")
def whole_numbers(values: np.ndarray, highest: int) -> np.ndarray:
    """Mask of the values that are whole and from 0 to `highest`."""
    return np.asarray((values >= 0) & (values <= np.int64(highest)) & (values == np.floor(values)))


def too_large_for_float32(coordinates: np.ndarray) -> bool:
    """Whether most of (axes, N) points lie where it cannot hold centimetres."""
    return bool((np.abs(coordinates) > _FLOAT32_REACH).any(0).sum() > coordinates.shape[1] / 2)


class PlyCloud:
    format: FileFormat = "ply"
    can_seek = False

    def __init__(self, path: Path, name: str, chosen: Mapping[str, str]) -> None:
        """`chosen` names the properties for some roles."""
        self.path, self.name = path, name
        self.warnings: set[str] = set()
        try:
            with path.open("rb") as stream:
                self.header = parse_header(stream.read(MAX_HEADER_BYTES))
            self._find_vertices()
            self._assign_roles(chosen)
        except ValueError as error:
            raise BadFileError(f"{name} is not a usable PLY file: {error}") from error
        kind = TextRows if self.header.is_ascii else BinaryRows
        self.rows: TextRows | BinaryRows = kind(path, name, self.header, self.vertices)
        self.crs_records = crs_comments.from_comments(self.header.raw)

    def _find_vertices(self) -> None:
        elements = self.header.elements
        found = [element for element in elements if element.name == "vertex" or len(elements) == 1]
        if len(found) != 1:
            raise ValueError(f"it has {len(found) or 'no'} vertex elements")
        self.vertices, self.point_count = found[0], found[0].count
        if len(self.vertices.dtype.names or ()) > MAX_POINT_BYTES // 8:
            raise ValueError(f"its vertices have more than the limit of {MAX_POINT_BYTES // 8} properties")

    def _assign_roles(self, chosen: Mapping[str, str]) -> None:
        names = [entry.name for entry in self.vertices.scalars]
        # Of several spellings, the one that is plain already wins, and then the first.
        spelled = {plain_name(name): name for name in [*reversed(names), *(n for n in names if n == plain_name(n))]}
        if absent := [name for name in chosen.values() if plain_name(name) not in spelled]:
            raise ValueError(f"ply_fields names {absent[0]!r}, and its vertices have only {' '.join(names)[:200]!r}")
        bound = {role: name if name in names else spelled[plain_name(name)] for role, name in chosen.items()}
        free = {plain: name for plain, name in spelled.items() if name not in bound.values()}
        known = {
            role: found[0] for role, usual in _SYNONYMS.items() if (found := [free[n] for n in usual if n in free])
        }
        self.fields = known | bound
        # A `label` or a `class` serves as a reference, but need not be an ASPRS code, so it is never kept or replaced.
        self.class_property = bound.get("classification") or free.get("classification")
        self.has_class_field = bool(self.class_property)
        self.attributes = {name for name, roles in ATTRIBUTE_FIELDS.items() if self.fields.keys() >= set(roles)}
        if missing := [axis for axis in "xyz" if axis not in self.fields]:
            raise ValueError(f"its vertices have no {' or '.join(missing)}")
        if len(set(self.fields.values())) < len(self.fields):
            raise ValueError("ply_fields gives one property two roles")

    def payload(self, key: tuple[bytes, int]) -> bytes | None:
        """The content of a CRS record of the LAS file that this one was made from."""
        return self.crs_records.get(key)

    def records(self) -> Iterator[np.ndarray]:
        """The vertices' scalars."""
        return self.rows.records() if isinstance(self.rows, TextRows) else (each.records for each in self.rows.chunks())

    @np.errstate(invalid="ignore")  # signalling NaN
    def coordinates(self, records: np.ndarray) -> np.ndarray:
        return np.array([records[self.fields[axis]] for axis in "xyz"], np.float64)

    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        for records in self.records():
            xyz = self.coordinates(records)
            single = xyz[[records.dtype[self.fields[axis]].name == "float32" for axis in "xyz"]]
            if too_large_for_float32(single):
                self.warnings.add(
                    "the file's 32-bit coordinates are too large to hold centimetres: save it with doubles"
                )
            returns = self.codes(records, "return_number", 15) | self.codes(records, "number_of_returns", 15) << 4
            classes = self.codes(records, "classification", 255)
            labels = self.codes(records, "classification", HIGHEST_SOURCE_CODE, NO_LABEL)
            values = {name: self._declared(records, ATTRIBUTE_FIELDS[name]) for name in attributes}
            yield Chunk(xyz, returns, classes, labels, self.codes(records, "withheld", 1) != 0, values)

    @np.errstate(all="ignore")
    def _declared(self, records: np.ndarray, roles: tuple[str, ...]) -> np.ndarray:
        """In the header's type, which tells fractions from counts. Text may hold what that type cannot."""
        names = [self.fields[role] for role in roles]
        values, dtype = np.array([records[n] for n in names]), np.result_type(*(self.vertices.dtype[n] for n in names))
        if dtype.kind != "f" and self.header.is_ascii:
            values = np.nan_to_num(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return values.astype(dtype)

    def codes(self, records: np.ndarray, role: str, highest: int, blank: int = 0) -> np.ndarray:
        """A property as unsigned integers, with `blank` where it is absent or not a valid code."""
        if role not in self.fields:
            return np.full(len(records), blank, np.min_scalar_type(highest))
        values = records[self.fields[role]]
        return np.where(whole_numbers(values, highest), values, np.uint16(blank)).astype(np.min_scalar_type(highest))
