"""The header of a PLY file."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

MAX_HEADER_BYTES = 1 << 20
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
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
_TYPES = _CLASSIC_TYPES | {name: name for name in [*_CLASSIC_TYPES.values(), "int64", "uint64"]} | {"bool": "uint8"}


def type_name(dtype: np.dtype) -> str:
    return next(name for name, numpy_name in _TYPES.items() if numpy_name == dtype.name)


@dataclass
class Property:
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # set for a list


@dataclass
class Element:
    name: str
    count: int
    declared_until: int  # offset in the header, just past the line of its last property that is not a list
    properties: list[Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(entry.length_dtype is not None for entry in self.properties)

    @property
    def scalars(self) -> list[Property]:
        return [entry for entry in self.properties if entry.length_dtype is None]

    @property
    def dtype(self) -> np.dtype:
        """Of the scalars."""
        return np.dtype([(entry.name, entry.dtype) for entry in self.scalars])

    @property
    def shortest_row(self) -> int:
        """In bytes, with every list empty."""
        return sum(
            (entry.dtype if entry.length_dtype is None else entry.length_dtype).itemsize for entry in self.properties
        )


@dataclass
class PlyHeader:
    raw: bytes
    is_ascii: bool
    byte_order: str
    elements: list[Element]


def parse_header(start: bytes) -> PlyHeader:
    """Parse the first MAX_HEADER_BYTES of a file. Raises ValueError."""
    end = re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r|\Z)", start)
    if not end:
        raise ValueError(f"no end_header line within its first {MAX_HEADER_BYTES >> 20} MiB: it may be cut short")
    raw, encoding, offset = start[: end.end()], "", 0
    elements: list[Element] = []
    seen: Counter[tuple[int, str]] = Counter()  # property names, by element
    for number, line in enumerate(raw.splitlines(keepends=True), 1):
        offset += len(line)
        words = line.decode("utf-8-sig", "replace").replace("\0", " ").split()
        match [word.lower() for word in words]:
            case ["format", kind, *_] if kind in _BYTE_ORDERS:
                encoding = kind
            case ["element", name, count] if count.isdecimal() and len(count) < 19 and encoding:
                elements.append(Element(name, int(count), offset))
            case ["property", *rest] if elements and (dtypes := _dtypes(rest, _BYTE_ORDERS[encoding])):
                name = "_".join(words[2 * len(dtypes) :])
                seen[len(elements), name] += 1
                if (times := seen[len(elements), name]) > 1:
                    name = f"{name}_{times}"
                elements[-1].properties.append(Property(name, dtypes[-1], dtypes[0] if dtypes[1:] else None))
                if not dtypes[1:]:
                    elements[-1].declared_until = offset
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"line {number} of its header is not valid: {' '.join(words)[:80]!r}")
    if not encoding:
        raise ValueError("its header has no format line")
    return PlyHeader(raw, encoding == "ascii", _BYTE_ORDERS[encoding], elements)


def _dtypes(words: list[str], byte_order: str) -> list[np.dtype]:
    """The one type of a scalar, the two of a list, or none if the words are neither. A name must follow."""
    names = words[1:3] if len(words) > 3 and words[0] == "list" else words[:1] if len(words) > 1 else []
    if not all(name in _TYPES for name in names) or (names[1:] and _TYPES[names[0]].startswith("float")):
        return []
    return [np.dtype(_TYPES[name]).newbyteorder(byte_order) for name in names]  # type: ignore[arg-type]
