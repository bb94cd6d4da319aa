"""What the pipeline needs of a point cloud, whatever its format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from api_schemas.options import FileFormat
from tilelabel import asprs
from tilelabel.errors import BadFileError

CHUNK_POINTS = 500_000
MAX_POINTS = 4_000_000_000  # point indices are 32 bits wide
PERCENT = 100

Advance = Callable[[int], None]  # told how many more points are done


@dataclass
class Chunk:
    """CHUNK_POINTS consecutive points, or the last ones of a file."""

    xyz: np.ndarray  # (3, N) float64, in the file's units
    returns: np.ndarray  # uint8: return number | number of returns << 4
    classes: np.ndarray  # uint8
    kept: np.ndarray  # bool: to keep its class, unseen by the model


@dataclass
class Verdicts:
    """What a writer adds to each point of a file."""

    classes: np.ndarray  # uint8
    confidence: np.ndarray | None = None  # uint8 percent

    def __getitem__(self, span: slice) -> "Verdicts":
        return Verdicts(self.classes[span], None if self.confidence is None else self.confidence[span])


class PointCloud(Protocol):
    """A file whose header has been read and checked. It is opened for reading only."""

    path: Path
    name: str  # what messages call it
    format: FileFormat
    point_count: int
    warnings: set[str]  # grows as the file is used

    def chunks(self) -> Iterator[Chunk]: ...


def chunk_spans(point_count: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK_POINTS, point_count)) for start in range(0, point_count, CHUNK_POINTS))


def set_aside(classes: np.ndarray, withheld: np.ndarray) -> np.ndarray:
    return (withheld != 0) | np.isin(classes, asprs.KEPT, kind="sort")


def cut_short(name: str, promised: int, present: int) -> BadFileError:
    return BadFileError(f"{name} is cut short: its header promises {promised:,} points, and it holds {present:,}")
