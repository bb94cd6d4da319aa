"""A point cloud made of numpy arrays."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from api_schemas.model_card import ATTRIBUTE_FIELDS
from api_schemas.options import Attribute
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import WHOLE, Chunk, PointCloud, chunk_spans
from tilelabel.formats.named_fields import attributes_among, build_chunk, too_large_for_float32

_KEPT_TYPES = ("uint8", "uint16")  # these tell the range of a colour or intensity; all others become float64


class ArrayCloud(PointCloud):
    """(N, 3) coordinates, and (N,) fields by name. Each chunk is a copy."""

    can_seek = True

    def __init__(self, name: str, points: object, fields: Mapping[str, ArrayLike]) -> None:
        self._xyz = _as_coordinates(points)
        self._fields = {role: _as_numbers(role, values) for role, values in fields.items()}
        self.name = name
        self.point_count = len(self._xyz)
        self.warnings = set()
        self.attributes = attributes_among(fields)
        self.has_class_field = "classification" in fields
        for role, values in self._fields.items():
            if values.shape != (self.point_count,):
                raise BadFileError(
                    f"{role} must have the shape ({self.point_count},) of the points, and has {values.shape}"
                )

    def chunks(self, attributes: Collection[Attribute] = (), part: slice = WHOLE) -> Iterator[Chunk]:
        for span in chunk_spans(self.point_count, part):
            xyz = np.array(self._xyz[span].T, np.float64, order="C")
            fields = {role: _in_readable_type(values[span]) for role, values in self._fields.items()}
            attribute_values = {}
            for attribute in attributes:
                attribute_values[attribute] = np.array([fields[role] for role in ATTRIBUTE_FIELDS[attribute]])
            yield build_chunk(xyz, fields, attribute_values)


def _in_readable_type(values: np.ndarray) -> np.ndarray:
    type_name = values.dtype.name if values.dtype.name in _KEPT_TYPES else "float64"
    return values.astype(type_name)


def _as_coordinates(points: object) -> np.ndarray:
    xyz = _as_numbers("the points", points)
    if xyz.ndim != 2 or xyz.shape[1] != 3:
        raise BadFileError(f"the points must be laspy's, or an array of shape (N, 3), and their shape is {xyz.shape}")
    if xyz.dtype == np.float32 and too_large_for_float32(xyz.T):
        raise BadFileError("the points are float32, and too large for that to hold centimetres: read them as float64")
    return xyz


def _as_numbers(name: str, given: object) -> np.ndarray:
    refusal = BadFileError(f"{name} must be an array of numbers")
    try:
        values = np.asarray(given)
    except ValueError:  # rows of unequal length
        raise refusal from None
    if values.dtype.kind not in "biuf":
        raise refusal
    return values
