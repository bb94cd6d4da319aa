"""The fields of LAS point records, which are numpy arrays with laspy's field names."""

from collections.abc import Collection

import numpy as np

from api_schemas.model_card import ATTRIBUTE_FIELDS
from api_schemas.options import Attribute
from tilelabel.formats.cloud import Chunk

FIRST_EXTENDED_FORMAT = 6  # earlier point formats are called legacy, and give the class five bits
LEGACY_CLASS_BITS = 0x1F  # of `raw_classification`
SINGLE_RETURN = 0x11  # return 1 of 1, as the `bit_fields` of an extended format
_LEGACY_FLAG_BITS = 0xE0  # of `raw_classification`
_LEGACY_WITHHELD_BIT = 0x80  # of `raw_classification`
_WITHHELD_BIT = 0x04  # of `classification_flags`
_LARGEST_SCALE_OR_OFFSET = 1e30


def check_scaling(scales: np.ndarray, offsets: np.ndarray) -> None:
    """Raise ValueError unless these can turn integers into coordinates."""
    is_moderate = np.abs([scales, offsets]) < _LARGEST_SCALE_OR_OFFSET
    if not (is_moderate.all() and scales.all()):
        raise ValueError("its coordinate scales or offsets are zero, absurdly large or not numbers")


def coordinates(records: np.ndarray, scales: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(3, N) float64, in the file's units."""
    xyz = np.empty((3, len(records)))
    for axis, field in enumerate("XYZ"):
        np.multiply(records[field], scales[axis], out=xyz[axis])
    xyz += offsets[:, None]
    return xyz


def widened_returns(legacy_bit_fields: np.ndarray) -> np.ndarray:
    """The return number and the number of returns in four bits each, from three bits each."""
    return_number = legacy_bit_fields & 0b111
    number_of_returns = legacy_bit_fields >> 3 & 0b111
    return return_number | number_of_returns << 4


def as_chunk(records: np.ndarray, point_format: int, xyz: np.ndarray, attributes: Collection[Attribute]) -> Chunk:
    """A chunk that shares no memory with the records."""
    returns = records["bit_fields"].copy()
    if point_format >= FIRST_EXTENDED_FORMAT:
        classes = records["classification"].copy()
        withheld = records["classification_flags"] & _WITHHELD_BIT
    else:
        returns = widened_returns(returns)
        classes = records["raw_classification"] & LEGACY_CLASS_BITS
        withheld = records["raw_classification"] & _LEGACY_WITHHELD_BIT
    values = {}
    for attribute in attributes:
        values[attribute] = np.array([records[field] for field in ATTRIBUTE_FIELDS[attribute]])
    return Chunk(xyz, returns, classes, labels=classes, withheld=withheld != 0, attributes=values)


def set_classes(records: np.ndarray, point_format: int, classes: np.ndarray) -> None:
    """Replace the class bits, and no others."""
    if point_format >= FIRST_EXTENDED_FORMAT:
        records["classification"] = classes
    else:
        records["raw_classification"] = records["raw_classification"] & _LEGACY_FLAG_BITS | classes
