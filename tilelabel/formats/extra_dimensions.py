"""The dimensions that tilelabel adds: their names, and their places in LAS point records."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, PERCENT, PointCloud, PointLabels, chunk_spans
from tilelabel.formats.las import layout
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.ply.reader import PlyCloud
from tilelabel.runtime.progress import Advance

EXTRA_BYTES = (b"LASF_Spec", 4)

# Type, options, name, scale and description. The fields skipped are unused.
_DESCRIPTOR = struct.Struct("<2xBB32s76xd40x32s")
_UNDOCUMENTED = 0
HAS_SCALE = 8  # as options
# Types 1 to 10; 11 to 30 are pairs and triples of those.
_TYPES = [np.dtype(code) for code in ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8")]
_MOST_UNDOCUMENTED = 7  # bytes; the count goes in the options, whose higher bits laspy still reads as flags


class Extra(NamedTuple):
    name: str
    option: str  # that asks for it
    dtype: np.dtype
    mark: str  # begins its description, by which a later run knows it
    unit: str = ""
    scale: float = 0

    @property
    def description(self) -> str:
        return f"{self.mark}{self.unit}".encode("ascii", "replace")[:31].decode()

    @property
    def kind(self) -> int:
        return _TYPES.index(self.dtype) + 1

    def descriptor(self, name: bytes) -> bytes:
        return _DESCRIPTOR.pack(self.kind, HAS_SCALE * bool(self.scale), name, self.scale, self.description.encode())

    def stored(self, cloud: LasCloud | PlyCloud, records: np.ndarray, point_labels: PointLabels) -> np.ndarray:
        """The values of some of the cloud's records, as LAS holds them."""
        if self == CONFIDENCE:
            assert point_labels.confidence is not None
            return point_labels.confidence
        assert point_labels.heights
        return point_labels.heights(cloud.coordinates(records))

    def as_floats(self, cloud: PlyCloud, records: np.ndarray, point_labels: PointLabels) -> np.ndarray:
        return (self.stored(cloud, records, point_labels) * (self.scale or 1)).astype(np.float32)


CONFIDENCE = Extra("confidence", "confidence", np.dtype("u1"), "tilelabel class confidence", scale=1 / PERCENT)
HEIGHT = Extra("HeightAboveGround", "height_above_ground", np.dtype("<f4"), "tilelabel HAG, ")


def free_name(cloud: PointCloud, taken: Iterable[str], wanted: str) -> str:
    """A dimension that the file already has is its owner's, whatever its name."""
    lowered = {name.lower() for name in taken}
    name = next(n for number in count(1) if (n := f"{wanted}_{number}".removesuffix("_1")).lower() not in lowered)
    if name != wanted:
        cloud.warnings.add(f"the file has a dimension {wanted!r} already, so the new one is {name!r}")
    return name


def extra_descriptors(cloud: LasCloud) -> bytes:
    """Some writers spread them over several VLRs, or put them in an EVLR, and readers look only in the first VLR."""
    return (
        b"".join(vlr.payload for vlr in cloud.preamble.vlrs if vlr.key == EXTRA_BYTES)
        or cloud.payload(EXTRA_BYTES)
        or b""
    )


def with_descriptors(cloud: LasCloud, descriptors: bytes) -> layout.Preamble:
    """The file's preamble, with these in its one Extra Bytes record."""
    vlrs = [*cloud.preamble.vlrs, layout.Vlr.create(EXTRA_BYTES, b"")]
    first = next(index for index, vlr in enumerate(vlrs) if vlr.key == EXTRA_BYTES)
    vlrs[first:] = [vlrs[first].with_payload(descriptors), *(vlr for vlr in vlrs[first:] if vlr.key != EXTRA_BYTES)]
    return cloud.preamble.with_vlrs(vlrs, cloud.format == "laz")


class LasRecords:
    """The output's preamble and point records: the input's own, with room for `extras`.

    Each is appended, unless an earlier run left one to replace.
    """

    def __init__(self, cloud: LasCloud, extras: Sequence[Extra]) -> None:
        self._cloud, self.extras = cloud, extras
        self.preamble, self.point_size = cloud.preamble, cloud.dtype.itemsize
        self._places: dict[Extra, int] = {}
        if extras:
            self._place_extras()
        for extra in (CONFIDENCE, HEIGHT):
            is_renewed = any(each.name == extra.name for each in extras)
            if not is_renewed and extra.mark.encode() in (cloud.preamble.payload(EXTRA_BYTES) or b""):
                cloud.warnings.add(f"the file's {extra.name} is an earlier run's: the {extra.option} option renews it")

    def _place_extras(self) -> None:
        described = extra_descriptors(self._cloud)
        if len(described) % _DESCRIPTOR.size:
            raise self._refusal("the record that describes its extra dimensions is damaged")
        at, names, descriptors = self._cloud.standard_size, [], []
        for (raw,) in struct.iter_unpack(f"{_DESCRIPTOR.size}s", described):
            kind, options, name, scale, description = _DESCRIPTOR.unpack(raw)
            end = at + (options if kind == _UNDOCUMENTED else _TYPES[(kind - 1) % 10].itemsize * ((kind + 9) // 10))
            for extra in self.extras:
                is_ours = (kind, scale) == (extra.kind, extra.scale) and description.startswith(extra.mark.encode())
                if is_ours and end <= self.point_size and extra not in self._places:
                    self._places[extra], raw = at, extra.descriptor(name)
            at = end
            descriptors.append(raw)
            names.append(name.split(b"\0")[0].decode("latin-1"))
        if new := [extra for extra in self.extras if extra not in self._places]:
            descriptors += self._undocumented(at)
        for extra in new:
            self._places[extra], self.point_size = self.point_size, self.point_size + extra.dtype.itemsize
            descriptors.append(extra.descriptor(free_name(self._cloud, names, extra.name).encode()))
        if len(descriptors) * _DESCRIPTOR.size > layout.MAX_VLR_BYTES or self.point_size > MAX_POINT_BYTES:
            raise self._refusal("it has no room for another dimension")
        self.preamble = with_descriptors(self._cloud, b"".join(descriptors)).with_point_size(self.point_size)

    def _undocumented(self, described_until: int) -> list[bytes]:
        """Descriptors for the bytes that have none."""
        if described_until > self.point_size:
            raise self._refusal("it describes more extra dimensions than its points hold")
        return [
            _DESCRIPTOR.pack(
                _UNDOCUMENTED, min(self.point_size - at, _MOST_UNDOCUMENTED), b"undocumented_%d" % at, 0, b""
            )
            for at in range(described_until, self.point_size, _MOST_UNDOCUMENTED)
        ]

    def _refusal(self, cause: str) -> BadFileError:
        return BadFileError(f"{self.extras[0].name} cannot be added to {self._cloud.name}: {cause}")

    def widened(self, records: np.ndarray, point_labels: PointLabels) -> np.ndarray:
        """(N, point_size) bytes: some of the cloud's records, with the extras that their `point_labels` give."""
        rows = own = records.view(np.uint8).reshape(len(records), -1)
        if self.point_size > own.shape[1]:
            rows = np.empty((len(records), self.point_size), np.uint8)
            rows[:, : own.shape[1]] = own
        for extra, at in self._places.items():
            rows[:, at : at + extra.dtype.itemsize].view(extra.dtype)[:, 0] = extra.stored(
                self._cloud, records, point_labels
            )
        return rows

    def chunks(self, point_labels: PointLabels, advance: Advance) -> Iterator[np.ndarray]:
        """The records with their new classes, as bytes."""
        cloud = self._cloud
        for span, records in zip(chunk_spans(cloud.point_count), cloud.relabelled(point_labels.classes), strict=True):
            yield self.widened(records, point_labels[span]).ravel()
            advance(len(records))
