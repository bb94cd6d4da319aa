"""Whether coordinates lie in the area for which their projection is meant."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyproj

from api_schemas.report import Unit

FULL_CIRCLE_DEGREES = 360
_OVERHANG_DEGREES = 0.5  # by which data may pass the area's edge
# A position is far if it passes the edge by both of these, since a country may stretch one UTM zone over three.
_FAR_DEGREES = 2
_FAR_SHARE = 1 / 8  # of the area's height


class _Area(NamedTuple):
    bounds: Any  # pyproj's west, south, east and north, in degrees
    to_degrees: Callable[[np.ndarray], np.ndarray]  # from X and Y in metres to longitude and latitude


class AreaOfUse:
    """The area of a projection. If that is not known, a position is neither within it nor far from it."""

    def __init__(self, projection: pyproj.CRS | None) -> None:
        self._projection = projection

    def holds(self, position: np.ndarray, unit: Unit) -> bool:
        return self._area is not None and _is_within(self._area, position, unit, _OVERHANG_DEGREES)

    def is_far_from(self, position: np.ndarray, unit: Unit) -> bool:
        if self._area is None:
            return False
        height = self._area.bounds.north - self._area.bounds.south
        margin = max(_FAR_DEGREES, _FAR_SHARE * height)
        return not _is_within(self._area, position, unit, margin)

    @cached_property
    def _area(self) -> _Area | None:
        if self._projection is None:
            return None
        try:
            return _look_up_area(horizontal_part(self._projection))
        except pyproj.exceptions.ProjError:  # PROJ cannot invert every projection
            return None


def horizontal_part(crs: pyproj.CRS) -> pyproj.CRS:
    """The CRS without any vertical part, and without any transformation to WGS 84."""
    if crs.sub_crs_list:
        return horizontal_part(crs.sub_crs_list[0])
    if crs.is_bound and crs.source_crs:
        return horizontal_part(crs.source_crs)
    return crs


def _look_up_area(crs: pyproj.CRS) -> _Area | None:
    code = crs.to_json_dict().get("id")
    bounds = crs.area_of_use
    if not bounds and code:  # WKT 1 has a code and no area
        bounds = pyproj.CRS.from_authority(code["authority"], code["code"]).area_of_use
    geographic = crs.geodetic_crs
    meridian = geographic.prime_meridian if geographic else None
    if not (bounds and geographic and meridian):
        return None
    inverse = pyproj.Transformer.from_crs(crs, geographic, always_xy=True)

    def to_degrees(metres: np.ndarray) -> np.ndarray:
        """Old grids count from Paris, Ferro or Oslo, and some in grads."""
        x, y = (metres / crs.axis_info[0].unit_conversion_factor).tolist()
        radians = np.multiply(inverse.transform(x, y), geographic.axis_info[0].unit_conversion_factor)
        radians[0] += meridian.longitude * float(meridian.unit_conversion_factor)
        return np.degrees(radians)

    return _Area(bounds, to_degrees)


@np.errstate(over="ignore")
def _is_within(area: _Area, position: np.ndarray, unit: Unit, margin_degrees: float) -> bool:
    bounds = area.bounds
    longitude, latitude = area.to_degrees(position[:2] * (unit.metres or 0)).tolist()
    # Longitudes are counted east from the western edge, since an area may cross the antimeridian.
    width = (bounds.east - bounds.west) % FULL_CIRCLE_DEGREES or FULL_CIRCLE_DEGREES
    east_of_margin = (longitude - bounds.west + margin_degrees) % FULL_CIRCLE_DEGREES
    fits_longitude = east_of_margin <= width + 2 * margin_degrees
    fits_latitude = bounds.south - margin_degrees <= latitude <= bounds.north + margin_degrees
    return bool(fits_longitude and fits_latitude)
