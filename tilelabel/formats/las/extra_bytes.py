"""The Extra Bytes record of LAS, which holds a descriptor for each extra dimension of the points."""

import re
import struct
from typing import NamedTuple

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesVlr

from tilelabel.formats.extra_dimensions import ExtraDimension

EXTRA_BYTES = (b"LASF_Spec", 4)
HAS_SCALE = 0x08  # of a descriptor's options
MAX_NAME_BYTES = 32
DESCRIPTION_ERRORS = (laspy.LaspyException, ValueError, TypeError)

_LAYOUT = struct.Struct("<2xBB32s76xd40x32s")  # the fields of `Descriptor`; those skipped are unused
DESCRIPTOR_BYTES = _LAYOUT.size
UNDOCUMENTED = 0  # the data type of bytes without a meaning, whose count is in the options
# Data types 1 to 10. Types 11 to 20 are pairs of these, and 21 to 30 are triples.
_DATA_TYPES = [np.dtype(code) for code in ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8")]


class Descriptor(NamedTuple):
    data_type: int
    options: int
    name: bytes
    scale: float
    description: bytes

    @classmethod
    def unpack(cls, raw: bytes) -> "Descriptor":
        return cls(*_LAYOUT.unpack(raw))

    @classmethod
    def of(cls, extra: ExtraDimension, name: bytes) -> "Descriptor":
        options = HAS_SCALE if extra.scale else 0
        return cls(_data_type(extra), options, name, extra.scale, extra.description.encode())

    def pack(self) -> bytes:
        return _LAYOUT.pack(*self)

    @property
    def size(self) -> int:
        """The bytes that the dimension takes in each point."""
        if self.data_type == UNDOCUMENTED:
            return self.options
        further_values, type_index = divmod(self.data_type - 1, len(_DATA_TYPES))
        return _DATA_TYPES[type_index].itemsize * (1 + further_values)

    def describes(self, extra: ExtraDimension) -> bool:
        """Whether an earlier run wrote this descriptor for `extra`."""
        is_stored_alike = self.data_type == _data_type(extra) and self.scale == extra.scale
        return is_stored_alike and self.description.startswith(extra.description_prefix.encode())


def _data_type(extra: ExtraDimension) -> int:
    return _DATA_TYPES.index(extra.dtype) + 1


def describe_points(format_number: int, point_size: int, descriptors: bytes) -> laspy.PointFormat:
    """laspy's point format, with a usable name for every extra dimension. Raises one of DESCRIPTION_ERRORS."""
    point_format = laspy.PointFormat(format_number)
    record = ExtraBytesVlr()
    if point_size > point_format.size:
        record.parse_record_data(descriptors)
    _make_names_usable(record, point_format)
    for descriptor, dimension in zip(record.extra_bytes_structs, record.type_of_extra_dims(), strict=True):
        if descriptor.data_type == UNDOCUMENTED:  # laspy reads the count of such bytes as flags too
            dimension.scales = None
            dimension.offsets = None
        if dimension.type.itemsize:
            point_format.add_extra_dimension(dimension)
    undescribed_bytes = point_size - point_format.size
    if undescribed_bytes < 0:
        raise ValueError("it describes more than its points hold")
    if undescribed_bytes:
        point_format.add_extra_dimension(laspy.ExtraBytesParams("extra_bytes", f"{undescribed_bytes}u1"))
    return point_format


def _make_names_usable(record: ExtraBytesVlr, point_format: laspy.PointFormat) -> None:
    """Make each name printable ASCII without spaces, and unlike every other."""
    standard_names = [*point_format.dimension_names, *point_format.dtype().names]
    taken = {""} | {name.lower() for name in standard_names}
    for index, descriptor in enumerate(record.extra_bytes_structs):
        descriptor.name = re.sub(rb"[^!-~]", b"_", descriptor.name)
        descriptor.description = b""
        if descriptor.name.decode().lower() in taken:
            descriptor.name = (b"extra%d_%b" % (index, descriptor.name))[:MAX_NAME_BYTES]
        taken.add(descriptor.name.decode().lower())
