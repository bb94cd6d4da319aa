"""What the library needs of a point cloud, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from api_schemas.options import Attribute, FileFormat
from tilelabel.errors import BadFileError

CHUNK_POINTS = 500_000
MAX_POINTS = 4_000_000_000  # point indices are 32 bits wide
MAX_POINT_BYTES = 4096  # 341 extra dimensions of 8 bytes, the most that LAS describes, take 2,728
PERCENT = 100
WHOLE = slice(None)  # as a `part`: every point
_COPY_BYTES = 1 << 20  # read and written at a time

RecordKey = tuple[bytes, int]  # the user id and the record id of a LAS VLR or EVLR


@dataclass
class Chunk:
    """CHUNK_POINTS consecutive points, or the last ones of a cloud. An array is (N,) unless it says otherwise."""

    xyz: np.ndarray  # (3, N) float64, in the file's units
    returns: np.ndarray  # uint8: return number | number of returns << 4
    classes: np.ndarray  # uint8
    labels: np.ndarray  # the classes as a reference to score or train by; outside LAS, uint16 codes or NO_LABEL
    withheld: np.ndarray  # bool
    attributes: dict[Attribute, np.ndarray]  # those asked for: (fields, N), as the file has them


@dataclass
class PointLabels:
    """What a writer adds to each point of a file."""

    classes: np.ndarray  # (N,) uint8
    confidence: np.ndarray | None = None  # (N,) uint8, in percent
    standard: np.ndarray | None = None  # the classes without `map_classes` and `only_classes`, if they differ
    heights: Callable[[np.ndarray], np.ndarray] | None = None  # (N,) heights above ground, from (3, N) coordinates

    def __getitem__(self, which: slice | np.ndarray) -> "PointLabels":
        confidence = None if self.confidence is None else self.confidence[which]
        return PointLabels(self.classes[which], confidence, heights=self.heights)


class PointCloud(ABC):
    """Points that can be read in chunks, from a file or from memory. They are never modified.

    A subclass sets the first group of attributes, and those of the second that its format can give.
    """

    name: str  # what messages call it
    point_count: int
    warnings: set[str]  # grows as the cloud is used
    attributes: set[Attribute]  # those that it has fields for
    has_class_field: bool  # whether it has ASPRS classes, which the output keeps or replaces

    can_seek: bool = False  # whether reading can start at any chunk
    stated_bounds: np.ndarray | None = None  # (2, 3): the lowest and highest corner by the header, which may be wrong
    scales: np.ndarray | None = None  # (3,): the step of each coordinate, if they are stored as integers
    wkt_overrules_geokeys: bool = False
    creation_day: tuple[int, int] | None = None  # the year and the day of the year by the header, unchecked
    # What a writer needs to know of each chunk, by the chunk's number, to avoid decoding the file again.
    # The writer sets an empty dictionary to ask for it, and the next reading fills that.
    coding_bits: dict[int, np.ndarray] | None = None

    @abstractmethod
    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        """The points in order. `part` starts on a chunk boundary, and is the whole cloud unless `can_seek`."""

    def crs_record(self, key: RecordKey) -> bytes | None:
        """The cloud's WKT or GeoTIFF keys, as the LAS record with this key would hold them."""
        return None

    def coordinates_and_times(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """For each chunk, its (3, N) coordinates and, if the cloud has them, its (N,) adjusted standard GPS times."""
        for chunk in self.chunks():
            yield chunk.xyz, None


class CloudFile(PointCloud):
    """A file whose header has been read and checked."""

    path: Path
    format: FileFormat

    @abstractmethod
    def dimensions(self) -> dict[str, np.dtype]:
        """The name and type of each field of a point."""

    @abstractmethod
    def coordinates(self, records: np.ndarray) -> np.ndarray:
        """The (3, N) float64 coordinates of point records in the format's own layout."""


def chunk_spans(point_count: int, part: slice = WHOLE) -> Iterator[slice]:
    """The point indices of each chunk of `part`."""
    first, end, _ = part.indices(point_count)
    for start in range(first, end, CHUNK_POINTS):
        yield slice(start, min(start + CHUNK_POINTS, end))


def require_attributes(cloud: PointCloud, attributes: Collection[Attribute]) -> None:
    missing = set(attributes) - cloud.attributes
    if missing:
        raise BadFileError(f"{cloud.name} has no {' or '.join(sorted(missing))}, which the model reads")


def too_few_points(name: str, promised: int, present: int) -> BadFileError:
    return BadFileError(f"{name} is cut short: its header promises {promised:,} points, and it holds {present:,}")


def too_many_points(name: str, promised: int) -> BadFileError:
    return BadFileError(f"{name} holds more than the {promised:,} points that its header counts")


def copy_until(source: BinaryIO, end: int, out: BinaryIO) -> None:
    """Copy from the position of `source` up to the offset `end`."""
    while source.tell() < end:
        piece = source.read(min(end - source.tell(), _COPY_BYTES))
        if not piece:
            return
        out.write(piece)
