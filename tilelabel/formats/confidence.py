"""The confidence dimension: its name, and its place in LAS point records."""

import struct
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats import las_layout as layout
from tilelabel.formats.cloud import MAX_POINT_BYTES, PERCENT, Advance, PointCloud, Verdicts, chunk_spans
from tilelabel.formats.las_reader import LasCloud

NAME, DESCRIPTION, SCALE = "confidence", "tilelabel class confidence", 1 / PERCENT
EXTRA_BYTES = (b"LASF_Spec", 4)

# Type, options, name, scale and description. The fields skipped are unused.
_DESCRIPTOR = struct.Struct("<2xBB32s76xd40x32s")
_UNDOCUMENTED, _UNSIGNED_BYTE = 0, 1
HAS_SCALE = 8  # as options
_TYPE_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8)  # of types 1 to 10; 11 to 30 are pairs and triples of those
_MOST_UNDOCUMENTED = 7  # bytes; the count goes in the options, whose higher bits laspy still reads as flags


def free_name(cloud: PointCloud, taken: Iterable[str], wanted: str = NAME) -> str:
    """A dimension that the file already has is its owner's, whatever its name."""
    lowered = {name.lower() for name in taken}
    name = next(name for number in count(1) if (name := f"{wanted}_{number}".removesuffix("_1")) not in lowered)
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
    """The output's preamble and point records: the input's own, or those with a byte for confidence.

    That byte is appended, unless an earlier run left one to replace.
    """

    def __init__(self, cloud: LasCloud, with_confidence: bool) -> None:
        self._cloud, self.with_confidence = cloud, with_confidence
        self.preamble, self.point_size = cloud.preamble, cloud.dtype.itemsize
        if with_confidence:
            self._place_confidence()
        elif DESCRIPTION.encode() in (cloud.preamble.payload(EXTRA_BYTES) or b""):
            cloud.warnings.add("the file's confidence is an earlier run's: the confidence option renews it")

    def _place_confidence(self) -> None:
        cloud = self._cloud
        described = extra_descriptors(cloud)
        if len(described) % _DESCRIPTOR.size:
            raise self._refusal("the record that describes its extra dimensions is damaged")
        self._at, names, added = cloud.standard_size, [], b""
        for kind, options, name, scale, description in _DESCRIPTOR.iter_unpack(described):
            is_ours = (kind, scale, description.rstrip(b"\0")) == (_UNSIGNED_BYTE, SCALE, DESCRIPTION.encode())
            if is_ours and self._at < self.point_size:
                break
            self._at += options if kind == _UNDOCUMENTED else _TYPE_BYTES[(kind - 1) % 10] * ((kind + 9) // 10)
            names.append(name.split(b"\0")[0].decode("latin-1"))
        else:
            added = self._append_confidence(names)
        if len(described + added) > layout.MAX_VLR_BYTES or self.point_size > MAX_POINT_BYTES:
            raise self._refusal("it has no room for another dimension")
        self.preamble = with_descriptors(cloud, described + added).with_point_size(self.point_size)

    def _append_confidence(self, taken: list[str]) -> bytes:
        """Return the descriptors of the bytes that had none, and of the new one."""
        if self._at > self.point_size:
            raise self._refusal("it describes more extra dimensions than its points hold")
        gap = b"".join(
            _DESCRIPTOR.pack(
                _UNDOCUMENTED, min(self.point_size - at, _MOST_UNDOCUMENTED), b"undocumented_%d" % at, 0, b""
            )
            for at in range(self._at, self.point_size, _MOST_UNDOCUMENTED)
        )
        self._at, self.point_size = self.point_size, self.point_size + 1
        name = free_name(self._cloud, taken).encode()
        return gap + _DESCRIPTOR.pack(_UNSIGNED_BYTE, HAS_SCALE, name, SCALE, DESCRIPTION.encode())

    def _refusal(self, cause: str) -> BadFileError:
        return BadFileError(f"confidence cannot be added to {self._cloud.name}: {cause}")

    def chunks(self, verdicts: Verdicts, advance: Advance) -> Iterator[np.ndarray]:
        """The records, as bytes."""
        cloud = self._cloud
        for span, records in zip(chunk_spans(cloud.point_count), cloud.relabelled(verdicts.classes), strict=True):
            rows = records.view(np.uint8).reshape(len(records), -1)
            if verdicts.confidence is not None:
                rows = np.pad(rows, ((0, 0), (0, self.point_size - rows.shape[1])))
                rows[:, self._at] = verdicts.confidence[span]
            yield rows.ravel()
            advance(len(records))
