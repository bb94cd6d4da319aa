"""The confidence dimension: its name, and its place in LAS point records."""

import struct
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats import las_layout as layout
from tilelabel.formats.cloud import PERCENT, Advance, PointCloud, Verdicts, chunk_spans
from tilelabel.formats.las_reader import LasCloud

NAME, DESCRIPTION, SCALE = "confidence", "tilelabel class confidence", 1 / PERCENT
EXTRA_BYTES = (b"LASF_Spec", 4)

# Type, options, name, scale and description. The fields skipped are unused.
_DESCRIPTOR = struct.Struct("<2xBB32s76xd40x32s")
_UNDOCUMENTED, _UNSIGNED_BYTE = 0, 1
HAS_SCALE = 8  # as options
_TYPE_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8)  # of types 1 to 10; 11 to 30 are pairs and triples of those
_MOST_UNDOCUMENTED = 7  # bytes; the count goes in the options, whose higher bits laspy still reads as flags
_LONGEST = 0xFFFF  # bytes in a VLR, and in a point record


def free_name(cloud: PointCloud, taken: Iterable[str]) -> str:
    """A dimension that the file already has is its owner's, whatever its name."""
    lowered = {name.lower() for name in taken}
    name = next(name for number in count(1) if (name := f"{NAME}_{number}".removesuffix("_1")) not in lowered)
    if name != NAME:
        cloud.warnings.add(f"the file has a dimension {NAME!r} already, so the new one is {name!r}")
    return name


class LasRecords:
    """The output's preamble and point records: the input's own, or those with a byte for confidence.

    That byte is appended, unless an earlier run left one to replace.
    """

    def __init__(self, cloud: LasCloud, with_confidence: bool) -> None:
        self._cloud, self.with_confidence = cloud, with_confidence
        self.preamble, self.point_size = cloud.preamble, cloud.dtype.itemsize
        if with_confidence:
            self._place_confidence()
        elif DESCRIPTION.encode() in (self.preamble.payload(EXTRA_BYTES) or b""):
            cloud.warnings.add("the file's confidence is an earlier run's: the confidence option renews it")

    def _place_confidence(self) -> None:
        cloud, vlrs = self._cloud, list(self.preamble.vlrs)
        if any(evlr.key == EXTRA_BYTES for evlr in cloud.evlrs):
            raise self._refusal("its extra dimensions are described in an EVLR")
        described = b"".join(vlr.payload for vlr in vlrs if vlr.key == EXTRA_BYTES)
        if len(described) % _DESCRIPTOR.size:
            raise self._refusal("the record that describes its extra dimensions is damaged")
        self._at, names = cloud.standard_size, []
        for kind, options, name, scale, description in _DESCRIPTOR.iter_unpack(described):
            is_ours = (kind, scale, description.rstrip(b"\0")) == (_UNSIGNED_BYTE, SCALE, DESCRIPTION.encode())
            if is_ours and self._at < self.point_size:
                return
            self._at += options if kind == _UNDOCUMENTED else _TYPE_BYTES[(kind - 1) % 10] * ((kind + 9) // 10)
            names.append(name.split(b"\0")[0].decode("latin-1"))
        if self._at > self.point_size:
            raise self._refusal("it describes more extra dimensions than its points hold")
        added = b"".join(
            _DESCRIPTOR.pack(
                _UNDOCUMENTED, min(self.point_size - at, _MOST_UNDOCUMENTED), b"undocumented_%d" % at, 0, b""
            )
            for at in range(self._at, self.point_size, _MOST_UNDOCUMENTED)
        ) + _DESCRIPTOR.pack(_UNSIGNED_BYTE, HAS_SCALE, free_name(cloud, names).encode(), SCALE, DESCRIPTION.encode())
        if max(len(described + added), self.point_size + 1) > _LONGEST:
            raise self._refusal("it has no room for another dimension")
        # Some writers spread the descriptors over several records, and readers stop at the first: so join them.
        vlrs.append(layout.Vlr.create(EXTRA_BYTES, b""))
        first = next(index for index, vlr in enumerate(vlrs) if vlr.key == EXTRA_BYTES)
        vlrs[first:] = [vlrs[first].with_payload(described + added), *(v for v in vlrs[first:] if v.key != EXTRA_BYTES)]
        self._at, self.point_size = self.point_size, self.point_size + 1
        self.preamble = self.preamble.with_vlrs(vlrs, cloud.format == "laz").with_point_size(self.point_size)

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
