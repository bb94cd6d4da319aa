"""The dimensions that tilelabel can add to each point: confidence and height above ground."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tilelabel.formats.cloud import PERCENT, CloudFile, PointCloud, PointLabels

_MAX_DESCRIPTION_CHARACTERS = 31  # LAS has 32 bytes for it, with the closing zero


class ExtraDimension(NamedTuple):
    name: str
    option: str  # the one that asks for it
    dtype: np.dtype  # as LAS stores it
    description_prefix: str  # by which a later run recognises the dimension as tilelabel's
    unit: str = ""
    scale: float = 0  # the value of one stored step, or 0 if the values are stored as they are

    @property
    def description(self) -> str:
        ascii_text = f"{self.description_prefix}{self.unit}".encode("ascii", "replace").decode()
        return ascii_text[:_MAX_DESCRIPTION_CHARACTERS]

    def stored_values(self, cloud: CloudFile, records: np.ndarray, point_labels: PointLabels) -> np.ndarray:
        """The (N,) values for some of the cloud's records, as LAS stores them."""
        if self == CONFIDENCE:
            assert point_labels.confidence is not None
            return point_labels.confidence
        assert point_labels.heights
        return point_labels.heights(cloud.coordinates(records))

    def as_floats(self, stored_values: np.ndarray) -> np.ndarray:
        """The float32 values that stored ones stand for."""
        return (stored_values * (self.scale or 1)).astype(np.float32)


CONFIDENCE = ExtraDimension("confidence", "confidence", np.dtype("u1"), "tilelabel class confidence", scale=1 / PERCENT)
HEIGHT = ExtraDimension("HeightAboveGround", "height_above_ground", np.dtype("<f4"), "tilelabel HAG, ")


def free_name(cloud: PointCloud, taken: Iterable[str], wanted: str) -> str:
    """`wanted`, or with a warning `wanted_2` and so on, so that a dimension of the file's own is never replaced."""
    lowered = {name.lower() for name in taken}
    name = wanted
    number = 1
    while name.lower() in lowered:
        number += 1
        name = f"{wanted}_{number}"
    if name != wanted:
        cloud.warnings.add(f"the file has a dimension {wanted!r} already, so the new one is {name!r}")
    return name
