"""The point records of a LAS input as they are written out: with new classes, and room for extra dimensions."""

from collections.abc import Iterator, Sequence

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import MAX_POINT_BYTES, PointLabels, chunk_spans
from tilelabel.formats.extra_dimensions import CONFIDENCE, HEIGHT, ExtraDimension, free_name
from tilelabel.formats.las import layout, point_records
from tilelabel.formats.las.extra_bytes import DESCRIPTOR_BYTES, EXTRA_BYTES, UNDOCUMENTED, Descriptor
from tilelabel.formats.las.reader import LasCloud
from tilelabel.runtime.progress import Advance

_MAX_UNDOCUMENTED_BYTES = 7  # in one descriptor: laspy reads the higher bits of the count as flags


class OutputRecords:
    """The output's preamble and point records.

    Each of `extras` is appended to the input's record, unless an earlier run left one to replace.
    """

    def __init__(self, cloud: LasCloud, extras: Sequence[ExtraDimension]) -> None:
        self._cloud = cloud
        self.extras = extras
        self.preamble = cloud.preamble
        self.point_size = cloud.dtype.itemsize
        self._offsets: dict[ExtraDimension, int] = {}  # bytes from the start of a record
        if extras:
            self._place_extras()
        self._warn_of_stale_extras()

    def chunks(self, point_labels: PointLabels, advance: Advance) -> Iterator[np.ndarray]:
        """For each chunk, the labelled records as flat bytes."""
        cloud = self._cloud
        for span, records in zip(chunk_spans(cloud.point_count), cloud.records(), strict=True):
            point_records.set_classes(records, cloud.point_format, point_labels.classes[span])
            yield self.with_extras(records, point_labels[span]).ravel()
            advance(len(records))

    def with_extras(self, records: np.ndarray, point_labels: PointLabels) -> np.ndarray:
        """(N, point_size) bytes: some of the cloud's records, with the extras that their `point_labels` give."""
        rows = records.view(np.uint8).reshape(len(records), -1)
        input_size = rows.shape[1]
        if self.point_size > input_size:
            wider = np.empty((len(records), self.point_size), np.uint8)
            wider[:, :input_size] = rows
            rows = wider
        for extra, offset in self._offsets.items():
            column = rows[:, offset : offset + extra.dtype.itemsize].view(extra.dtype)
            column[:, 0] = extra.stored_values(self._cloud, records, point_labels)
        return rows

    def _place_extras(self) -> None:
        """Give each extra its offset in the record, and describe them all in the preamble."""
        descriptors, names, described_until = self._reuse_descriptors()
        new_extras = [extra for extra in self.extras if extra not in self._offsets]
        if new_extras:
            descriptors += self._describe_remaining_bytes(described_until)
        for extra in new_extras:
            self._offsets[extra] = self.point_size
            self.point_size += extra.dtype.itemsize
            name = free_name(self._cloud, names, extra.name)
            descriptors.append(Descriptor.of(extra, name.encode()).pack())
        payload = b"".join(descriptors)
        if len(payload) > layout.MAX_VLR_BYTES or self.point_size > MAX_POINT_BYTES:
            raise self._refusal("it has no room for another dimension")
        self.preamble = _with_descriptors(self._cloud, payload).with_point_size(self.point_size)

    def _reuse_descriptors(self) -> tuple[list[bytes], list[str], int]:
        """Place the extras that an earlier run left.

        Returns the file's descriptors, their names, and the offset in a record up to which they describe it.
        """
        payload = self._cloud.extra_descriptors()
        if len(payload) % DESCRIPTOR_BYTES:
            raise self._refusal("the record that describes its extra dimensions is damaged")
        descriptors = []
        names = []
        offset = self._cloud.standard_size
        for start in range(0, len(payload), DESCRIPTOR_BYTES):
            raw = payload[start : start + DESCRIPTOR_BYTES]
            descriptor = Descriptor.unpack(raw)
            fits_in_record = offset + descriptor.size <= self.point_size
            for extra in self.extras:
                if descriptor.describes(extra) and fits_in_record and extra not in self._offsets:
                    self._offsets[extra] = offset
                    raw = Descriptor.of(extra, descriptor.name).pack()
            descriptors.append(raw)
            names.append(layout.until_zero(descriptor.name).decode("latin-1"))
            offset += descriptor.size
        return descriptors, names, offset

    def _describe_remaining_bytes(self, described_until: int) -> list[bytes]:
        """Descriptors for the bytes that have none, so that readers find the dimensions after them."""
        if described_until > self.point_size:
            raise self._refusal("it describes more extra dimensions than its points hold")
        descriptors = []
        for offset in range(described_until, self.point_size, _MAX_UNDOCUMENTED_BYTES):
            size = min(self.point_size - offset, _MAX_UNDOCUMENTED_BYTES)
            descriptor = Descriptor(UNDOCUMENTED, size, b"undocumented_%d" % offset, scale=0, description=b"")
            descriptors.append(descriptor.pack())
        return descriptors

    def _warn_of_stale_extras(self) -> None:
        renewed = {extra.name for extra in self.extras}
        descriptors = self._cloud.preamble.payload(EXTRA_BYTES) or b""
        for extra in (CONFIDENCE, HEIGHT):
            if extra.name not in renewed and extra.description_prefix.encode() in descriptors:
                warning = f"the file's {extra.name} is an earlier run's: the {extra.option} option renews it"
                self._cloud.warnings.add(warning)

    def _refusal(self, cause: str) -> BadFileError:
        return BadFileError(f"{self.extras[0].name} cannot be added to {self._cloud.name}: {cause}")


def _with_descriptors(cloud: LasCloud, descriptors: bytes) -> layout.Preamble:
    """The file's preamble with a single Extra Bytes VLR, which holds `descriptors`."""
    old_vlrs = [*cloud.preamble.vlrs, layout.Vlr.create(EXTRA_BYTES, b"")]  # the last serves if the file has none
    position = [vlr.key for vlr in old_vlrs].index(EXTRA_BYTES)
    vlrs = [vlr for vlr in old_vlrs if vlr.key != EXTRA_BYTES]
    vlrs.insert(position, old_vlrs[position].with_payload(descriptors))
    return cloud.preamble.with_vlrs(vlrs, compressed=cloud.format == "laz")
