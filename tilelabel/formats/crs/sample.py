"""What a cloud's coordinates themselves say about their unit."""

from functools import cached_property

import numpy as np

from tilelabel.formats.cloud import PointCloud

MAX_LONGITUDE = 360  # degrees; some files count east all the way round
_MAX_LATITUDE = 90  # degrees
_MAX_LATITUDE_SPAN = 5  # degrees, of one cloud
_COARSEST_DEGREE_SCALE = 1e-4  # degrees, or 11 m
# Read as metres, a scan in degrees is centimetres wide and metres high, which no real scene is.
_NARROWEST_SCENE = 0.5  # in the file's units
_MAX_HEIGHT_PER_WIDTH = 20

_SAMPLE_POINTS = 10_000
_PERCENTILES = (2, 50, 98)
_LARGEST_COORDINATE = 1e30  # so that differences cannot overflow


class CoordinateSample:
    """Some of a cloud's first points, which are read only when they are needed."""

    def __init__(self, cloud: PointCloud) -> None:
        self._cloud = cloud

    @property
    def median(self) -> np.ndarray:
        """(3,), in the file's units."""
        return self._percentiles[1]

    def could_be_degrees(self) -> bool:
        scales = self._cloud.scales
        if scales is not None and scales[:2].max() > _COARSEST_DEGREE_SCALE:
            return False
        low, median, high = self._percentiles
        x, y, _ = median
        return bool(abs(x) <= MAX_LONGITUDE and abs(y) <= _MAX_LATITUDE and high[1] - low[1] < _MAX_LATITUDE_SPAN)

    def must_be_degrees(self) -> bool:
        if not self.could_be_degrees():
            return False
        low, _, high = self._percentiles
        x_span, y_span, height = high - low
        width = max(x_span, y_span)
        return bool(0 < width < _NARROWEST_SCENE and height > _MAX_HEIGHT_PER_WIDTH * width)

    @cached_property
    def _percentiles(self) -> np.ndarray:
        """(3, 3): a low, the median and a high value of X, Y and Z."""
        xyz = next(self._cloud.chunks()).xyz
        stride = 1 + xyz.shape[1] // _SAMPLE_POINTS
        xyz = xyz[:, ::stride]
        is_finite = np.isfinite(xyz).all(0)
        xyz = xyz[:, is_finite] if is_finite.any() else np.zeros((3, 1))
        xyz = xyz.clip(-_LARGEST_COORDINATE, _LARGEST_COORDINATE)
        return np.percentile(xyz, _PERCENTILES, axis=1, method="nearest")
