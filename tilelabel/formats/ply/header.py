"""The header of a PLY file."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

_MAX_HEADER_MIB = 1
MAX_HEADER_BYTES = _MAX_HEADER_MIB << 20
MAX_QUOTED_LINE = 80  # characters, in a message
_MAX_COUNT_DIGITS = 18  # so that a count fits 64 bits
_END_OF_HEADER = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r|\Z)", re.IGNORECASE)
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# numpy's name for each of PLY's types.
_CLASSIC_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_SIZED_TYPES = {name: name for name in [*_CLASSIC_TYPES.values(), "int64", "uint64"]}
_TYPES = _CLASSIC_TYPES | _SIZED_TYPES | {"bool": "uint8"}


@dataclass
class Property:
    name: str
    dtype: np.dtype  # of a scalar, or of the items of a list
    length_dtype: np.dtype | None = None  # of the count that starts a list


@dataclass
class Element:
    name: str
    count: int  # of rows
    declared_until: int  # the offset in the header just past the line of its last scalar
    properties: list[Property] = field(default_factory=list)

    @property
    def lists(self) -> list[Property]:
        return [entry for entry in self.properties if entry.length_dtype is not None]

    @property
    def has_lists(self) -> bool:
        return bool(self.lists)

    @property
    def scalars(self) -> list[Property]:
        return [entry for entry in self.properties if entry.length_dtype is None]

    @property
    def dtype(self) -> np.dtype:
        """A structured type with the scalars."""
        return np.dtype([(scalar.name, scalar.dtype) for scalar in self.scalars])

    @property
    def min_row_bytes(self) -> int:
        """The size of a binary row whose lists are all empty."""
        dtypes = [entry.dtype if entry.length_dtype is None else entry.length_dtype for entry in self.properties]
        return sum(dtype.itemsize for dtype in dtypes)


@dataclass
class PlyHeader:
    raw: bytes
    is_ascii: bool
    byte_order: str  # as numpy writes it
    elements: list[Element]


def type_name(dtype: np.dtype) -> str:
    """PLY's name for a type, the classic one if there is any."""
    return next(name for name, numpy_name in _TYPES.items() if numpy_name == dtype.name)


def parse_header(start: bytes) -> PlyHeader:
    """Parse the first MAX_HEADER_BYTES of a file. Raises ValueError."""
    end = _END_OF_HEADER.search(start)
    if not end:
        raise ValueError(f"no end_header line within its first {_MAX_HEADER_MIB} MiB: it may be cut short")
    raw = start[: end.end()]
    encoding = ""
    elements: list[Element] = []
    name_counts: Counter[str] = Counter()  # of the last element's properties
    line_end = 0
    for number, line in enumerate(raw.splitlines(keepends=True), 1):
        line_end += len(line)
        words = line.decode("utf-8-sig", "replace").replace("\0", " ").split()
        match [word.lower() for word in words]:
            case ["format", kind, *_] if kind in _BYTE_ORDERS:
                encoding = kind
            case ["element", name, count] if encoding and count.isdecimal() and len(count) <= _MAX_COUNT_DIGITS:
                elements.append(Element(name, int(count), declared_until=line_end))
                name_counts.clear()
            case ["property", *_] if elements:
                entry = _parse_property(words[1:], _BYTE_ORDERS[encoding])
                if entry is None:
                    raise _bad_line(number, words)
                name_counts[entry.name] += 1
                if name_counts[entry.name] > 1:
                    entry.name = f"{entry.name}_{name_counts[entry.name]}"
                elements[-1].properties.append(entry)
                if entry.length_dtype is None:
                    elements[-1].declared_until = line_end
            case ["format" | "element" | "property", *_]:
                raise _bad_line(number, words)
    if not encoding:
        raise ValueError("its header has no format line")
    return PlyHeader(raw, encoding == "ascii", _BYTE_ORDERS[encoding], elements)


def _parse_property(words: list[str], byte_order: str) -> Property | None:
    """From `TYPE NAME` or `list LENGTH_TYPE TYPE NAME`, or None if the words are neither. A name may have spaces."""

    def dtype_of(ply_type: str) -> np.dtype:
        return np.dtype(_TYPES[ply_type]).newbyteorder(byte_order)  # type: ignore[arg-type]

    match [word.lower() for word in words]:
        case ["list", length_type, item_type, _, *_] if length_type in _TYPES and item_type in _TYPES:
            length_dtype = dtype_of(length_type)
            if length_dtype.kind != "f":
                return Property("_".join(words[3:]), dtype_of(item_type), length_dtype)
        case [scalar_type, _, *_] if scalar_type in _TYPES:
            return Property("_".join(words[1:]), dtype_of(scalar_type))
    return None


def _bad_line(number: int, words: list[str]) -> ValueError:
    return ValueError(f"line {number} of its header is not valid: {' '.join(words)[:MAX_QUOTED_LINE]!r}")
