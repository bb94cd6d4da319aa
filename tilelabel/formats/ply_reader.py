"""PLY files, ASCII or binary, read in chunks."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np

from api_schemas.model_card import ATTRIBUTE_FIELDS, HIGHEST_SOURCE_CODE
from api_schemas.options import Attribute, FileFormat
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import Chunk, chunk_spans, cut_short
from tilelabel.formats.ply_header import MAX_HEADER_BYTES, Element, parse_header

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


def whole_numbers(values: np.ndarray, highest: int) -> np.ndarray:
    """Mask of the values that are whole and from 0 to `highest`."""
    return np.asarray((values >= 0) & (values <= np.int64(highest)) & (values == np.floor(values)))


class PlyCloud:
    format: FileFormat = "ply"

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.warnings: set[str] = set()
        try:
            with path.open("rb") as stream:
                self.header = parse_header(stream.read(MAX_HEADER_BYTES))
            self._find_vertices()
        except ValueError as error:
            raise BadFileError(f"{name} is not a usable PLY file: {error}") from error
        if not self.header.is_ascii:
            self._locate_binary_vertices()
        elif self.point_count > path.stat().st_size // (2 * len(self.vertices.properties)):
            raise BadFileError(f"{name} is cut short: it is too small for its {self.point_count:,} points")

    def _find_vertices(self) -> None:
        names = [element.name for element in self.header.elements]
        if "vertex" not in names and len(names) != 1:
            raise ValueError("it has no vertex element")
        index = names.index("vertex") if "vertex" in names else 0
        self.earlier, self.vertices = self.header.elements[:index], self.header.elements[index]
        self.point_count = self.vertices.count
        if self.vertices.has_lists:
            raise ValueError("its vertices have a list property, which a point cannot hold")
        self.dtype = self.vertices.dtype
        if self.header.is_ascii:  # text often has more digits than its declared type holds
            self.dtype = np.dtype([(entry.name, np.float64) for entry in self.vertices.properties])
        spelled = {plain_name(entry.name): entry.name for entry in reversed(self.vertices.properties)}
        self.fields = {
            role: spelled[found[0]]
            for role, known in _SYNONYMS.items()
            if (found := [n for n in known if n in spelled])
        }
        # A `label` or a `class` serves as a reference, but need not be an ASPRS code, so it is never kept or replaced.
        self.class_property = spelled.get("classification")
        self.has_class_field = bool(self.class_property)
        self.attributes = {name for name, roles in ATTRIBUTE_FIELDS.items() if self.fields.keys() >= set(roles)}
        if missing := [axis for axis in "xyz" if axis not in self.fields]:
            raise ValueError(f"its vertices have no {' or '.join(missing)}")

    def _locate_binary_vertices(self) -> None:
        size = self.path.stat().st_size
        with self.path.open("rb") as stream:
            stream.seek(len(self.header.raw))
            for element in self.earlier:
                _skip_binary(stream, element, size)
            self.vertex_start = stream.tell()
        present = max(size - self.vertex_start, 0) // self.dtype.itemsize
        if present < self.point_count:
            raise cut_short(self.name, self.point_count, present)
        if present > self.point_count and self._ends_with_vertices():
            raise self._overfull()

    def _ends_with_vertices(self) -> bool:
        return not any(element.count for element in self.header.elements[len(self.earlier) + 1 :])

    def _overfull(self) -> BadFileError:
        return BadFileError(f"{self.name} holds more than the {self.point_count:,} points that its header counts")

    def open_text(self) -> TextIO:
        """The rows of an ASCII file, with their line ends as they are."""
        stream = self.path.open(encoding="latin-1", newline="")
        stream.read(len(self.header.raw))
        return stream

    def records(self) -> Iterator[np.ndarray]:
        """Writable arrays of `dtype`."""
        if not self.header.is_ascii:
            for span in chunk_spans(self.point_count):
                offset = self.vertex_start + span.start * self.dtype.itemsize
                yield np.fromfile(self.path, self.dtype, span.stop - span.start, offset=offset)
            return
        with self.open_text() as stream:
            rows = islice(filter(str.strip, stream), sum(element.count for element in self.earlier), None)
            for span in chunk_spans(self.point_count):
                lines = list(islice(rows, span.stop - span.start))
                if span.start + len(lines) < span.stop:
                    raise cut_short(self.name, self.point_count, span.start + len(lines))
                try:
                    yield np.loadtxt(lines, self.dtype, ndmin=1, comments=None)
                except ValueError:
                    raise self._bad_row(lines, span.start) from None
            if self._ends_with_vertices() and next(rows, None):
                raise self._overfull()

    def _bad_row(self, lines: list[str], first: int) -> BadFileError:
        """Halve the rows until the first that does not parse is left."""
        while len(lines) > 1:
            half = len(lines) // 2
            try:
                np.loadtxt(lines[:half], self.dtype, comments=None)
                lines, first = lines[half:], first + half
            except ValueError:
                lines = lines[:half]
        return BadFileError(
            f"{self.name} is damaged or cut short: vertex {first + 1:,} should be "
            f"{len(self.vertices.properties)} numbers with spaces between them, but is {lines[0].strip()[:80]!r}"
        )

    def coordinates(self, records: np.ndarray) -> np.ndarray:
        return np.array([records[self.fields[axis]] for axis in "xyz"], np.float64)

    def chunks(self, attributes: Collection[Attribute] = ()) -> Iterator[Chunk]:
        for records in self.records():
            returns = self._codes(records, "return_number", 15) | self._codes(records, "number_of_returns", 15) << 4
            classes = self._codes(records, "classification", 255 if self.has_class_field else HIGHEST_SOURCE_CODE)
            values = {name: self._declared(records, ATTRIBUTE_FIELDS[name]) for name in attributes}
            yield Chunk(self.coordinates(records), returns, classes, self._codes(records, "withheld", 1) != 0, values)

    def _declared(self, records: np.ndarray, roles: tuple[str, ...]) -> np.ndarray:
        names = [self.fields[role] for role in roles]
        return np.array([records[name] for name in names]).astype(self.vertices.dtype[names[0]])

    def _codes(self, records: np.ndarray, role: str, highest: int) -> np.ndarray:
        """A property as unsigned integers, with 0 where it is absent or not a valid code."""
        if role not in self.fields:
            return np.zeros(len(records), np.uint8)
        values = records[self.fields[role]]
        return np.where(whole_numbers(values, highest), values, 0).astype(np.min_scalar_type(highest))


def _skip_binary(stream: BinaryIO, element: Element, file_size: int) -> None:
    if not element.has_lists:
        stream.seek(min(stream.tell() + element.count * element.dtype.itemsize, file_size))
        return
    for _ in range(element.count):
        for entry in element.properties:
            length = 1
            if entry.length_dtype is not None:
                order = "big" if entry.length_dtype.byteorder == ">" else "little"
                length = int.from_bytes(stream.read(entry.length_dtype.itemsize), order)  # type: ignore[arg-type]
            if stream.seek(min(stream.tell() + length * entry.dtype.itemsize, file_size)) == file_size:
                return
