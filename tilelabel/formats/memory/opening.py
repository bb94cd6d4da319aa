"""A point cloud from what a caller of `label_points` gives."""

from collections.abc import Mapping

import laspy
from numpy.typing import ArrayLike

from api_schemas.options import PLY_ROLES
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import PointCloud
from tilelabel.formats.memory.array_cloud import ArrayCloud
from tilelabel.formats.memory.laspy_cloud import LaspyCloud

# The arrays that may come with the coordinates.
FIELD_NAMES = (*(role for role in PLY_ROLES if role not in ("x", "y", "z")), "withheld")
_NAME = "the point cloud"  # in messages


def cloud_in_memory(points: object, fields: Mapping[str, ArrayLike]) -> PointCloud:
    """`points` is laspy's `LasData` or point record, or else (N, 3) coordinates with (N,) `fields`."""
    if not isinstance(points, laspy.LasData | laspy.ScaleAwarePointRecord):
        return ArrayCloud(_NAME, points, fields)
    if fields:
        raise BadFileError(f"laspy's points bring their own {min(fields)}")
    return LaspyCloud(_NAME, points)
