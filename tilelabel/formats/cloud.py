"""What the pipeline needs of a point cloud, whatever its format."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np

from api_schemas.options import Attribute, FileFormat
from tilelabel.errors import BadFileError

CHUNK_POINTS = 500_000
MAX_POINTS = 4_000_000_000  # point indices are 32 bits wide
MAX_POINT_BYTES = 4096  # 341 extra dimensions of 8 bytes, the most that LAS describes, take 2,728
PERCENT = 100
WHOLE = slice(None)


@dataclass
class Chunk:
    """CHUNK_POINTS consecutive points, or the last ones of a file."""

    xyz: np.ndarray  # (3, N) float64, in the file's units
    returns: np.ndarray  # uint8: return number | number of returns << 4
    classes: np.ndarray  # uint8
    labels: np.ndarray  # the same as a reference to score or train by; in a PLY, uint16 codes or NO_LABEL
    withheld: np.ndarray  # bool
    attributes: dict[Attribute, np.ndarray]  # those asked for: (fields, N), as the file has them


@dataclass
class PointLabels:
    """What a writer adds to each point of a file."""

    classes: np.ndarray  # uint8
    confidence: np.ndarray | None = None  # uint8 percent
    standard: np.ndarray | None = None  # the classes without `map_classes` and `only_classes`, if they differ
    heights: Callable[[np.ndarray], np.ndarray] | None = None  # above ground, from (3, N) coordinates

    def __getitem__(self, which: slice | np.ndarray) -> "PointLabels":
        confidence = None if self.confidence is None else self.confidence[which]
        return PointLabels(self.classes[which], confidence, heights=self.heights)


class PointCloud(Protocol):
    """A file whose header has been read and checked. It is opened for reading only."""

    path: Path
    name: str  # what messages call it
    format: FileFormat
    point_count: int
    warnings: set[str]  # grows as the file is used
    attributes: set[Attribute]  # that it has fields for
    has_class_field: bool  # that the output replaces; a PLY's `label` is only ever a reference

    @property
    def can_seek(self) -> bool: ...

    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        """`part` begins at a chunk's edge, and is the whole file unless that `can_seek`."""


def chunk_spans(point_count: int, part: slice = WHOLE) -> Iterator[slice]:
    first, end, _ = part.indices(point_count)
    return (slice(start, min(start + CHUNK_POINTS, end)) for start in range(first, end, CHUNK_POINTS))


def require_attributes(cloud: PointCloud, attributes: Collection[Attribute]) -> None:
    if missing := set(attributes) - cloud.attributes:
        raise BadFileError(f"{cloud.name} has no {' or '.join(sorted(missing))}, which the model reads")


def cut_short(name: str, promised: int, present: int) -> BadFileError:
    return BadFileError(f"{name} is cut short: its header promises {promised:,} points, and it holds {present:,}")


def overfull(name: str, promised: int) -> BadFileError:
    return BadFileError(f"{name} holds more than the {promised:,} points that its header counts")


def copy_until(source: BinaryIO, end: int, out: BinaryIO) -> None:
    while piece := source.read(min(max(end - source.tell(), 0), 1 << 20)):
        out.write(piece)
