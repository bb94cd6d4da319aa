"""What a file format provides, besides the reader that implements `CloudFile`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Generic, Protocol, TypeVar

import numpy as np
import pyproj

from api_schemas.options import OutputFormat
from tilelabel.errors import BadOptionError
from tilelabel.formats.cloud import CloudFile, PointLabels
from tilelabel.formats.extra_dimensions import ExtraDimension
from tilelabel.formats.las.layout import Preamble
from tilelabel.runtime.progress import Advance

SIGNATURE_BYTES = 6  # of a file's start, from which its format is told

Writer = Callable[[BinaryIO, PointLabels, Advance], None]
ReaderT = TypeVar("ReaderT", bound=CloudFile)


class CopcSource(Protocol):
    """A cloud as LAS 1.4 in point format 6, 7 or 8, ready to be sorted into an octree."""

    @property
    def preamble(self) -> Preamble:
        """The header and VLRs. Counts and bounds are not filled in."""

    def rows(self, point_labels: PointLabels) -> Iterator[np.ndarray]:
        """For each chunk, the labelled point records as bytes."""

    def copy_evlrs(self, out: BinaryIO) -> int:
        """Append the EVLRs to keep, and return their number."""


class Format(ABC, Generic[ReaderT]):
    """How the files of one format are recognised, opened, and written with labels in every output format."""

    names: tuple[str, ...]  # for messages
    reader: type[ReaderT]

    @abstractmethod
    def recognises(self, signature: bytes) -> bool:
        """Whether a file that starts with these bytes is of this format."""

    @abstractmethod
    def open(self, path: Path, name: str, field_names: Mapping[str, str]) -> ReaderT:
        """Read and check the header. `field_names` gives the file's fields for roles such as `z`."""

    @abstractmethod
    def check_output(self, cloud: ReaderT, output_format: OutputFormat, highest_code: int) -> None:
        """Raise if the header shows that the output cannot hold the cloud, or classes up to `highest_code`."""

    @abstractmethod
    def writer(
        self, cloud: ReaderT, output_format: OutputFormat, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None
    ) -> Writer:
        """A function that writes the cloud with labels. It is asked for COPC only if the cloud `has_octree`."""

    @abstractmethod
    def copc_source(self, cloud: ReaderT, extras: Sequence[ExtraDimension], crs: pyproj.CRS | None) -> CopcSource:
        """The cloud's points for a new octree, with `crs` stated as WKT."""

    def has_octree(self, cloud: ReaderT) -> bool:
        """Whether the cloud is COPC already."""
        return False


def check_class_fits(cloud: CloudFile, field: str, limit: int, highest_code: int) -> None:
    """Raise if a class is too high for a field of the cloud, since a class is never wrapped to fit."""
    if highest_code > limit:
        raise BadOptionError(
            f"{field} of {cloud.name} cannot hold class {highest_code}: use map_classes to stay within 0 to {limit}"
        )
