"""Whether coordinates lie where their projection is used."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyproj

from api_schemas.report import Unit

_OVERHANG = 0.5  # degrees by which data may pass the area's edge
_FAR, _FAR_SHARE = 2, 1 / 8  # degrees, or of the area's height: a country may stretch one UTM zone over three


class AreaOfUse:
    """Without a projection, or a known area for it, a position is neither within nor far."""

    def __init__(self, projection: pyproj.CRS | None) -> None:
        self._projection = projection

    @property
    def is_known(self) -> bool:
        return self._known is not None

    def holds(self, position: np.ndarray, unit: Unit) -> bool:
        return self._is_within(position, unit, _OVERHANG)

    def is_far_from(self, position: np.ndarray, unit: Unit) -> bool:
        if self._known is None:
            return False
        area = self._known[0]
        return not self._is_within(position, unit, max(_FAR, _FAR_SHARE * (area.north - area.south)))

    @cached_property
    def _known(self) -> tuple[Any, Callable[[np.ndarray], np.ndarray]] | None:
        """The area, and the way from the projection's X and Y in metres to degrees from Greenwich."""
        with suppress(pyproj.exceptions.ProjError):  # PROJ cannot invert every projection
            if (crs := self._projection) is None:
                return None
            while parts := crs.sub_crs_list or ([crs.source_crs] if crs.is_bound and crs.source_crs else []):
                crs = parts[0]
            code = crs.to_json_dict().get("id")  # WKT 1 has a code and no area
            area = crs.area_of_use or (code and pyproj.CRS.from_authority(code["authority"], code["code"]).area_of_use)
            if area and (base := crs.geodetic_crs) and (meridian := base.prime_meridian):
                inverse = pyproj.Transformer.from_crs(crs, base, always_xy=True)

                def to_degrees(position: np.ndarray) -> np.ndarray:
                    """Old grids count from Paris, Ferro or Oslo, and some in grads."""
                    angles = inverse.transform(*(position / crs.axis_info[0].unit_conversion_factor).tolist())
                    start = [meridian.longitude * float(meridian.unit_conversion_factor), 0]
                    return np.degrees(np.multiply(angles, base.axis_info[0].unit_conversion_factor) + start)

                return area, to_degrees
        return None

    @np.errstate(over="ignore")
    def _is_within(self, position: np.ndarray, unit: Unit, margin: float) -> bool:
        if self._known is None:
            return False
        area, to_degrees = self._known
        east, north = to_degrees(position[:2] * (unit.metres or 0)).tolist()
        width = (area.east - area.west) % 360 or 360
        return bool(
            (east - area.west + margin) % 360 <= width + 2 * margin
            and area.south - margin <= north <= area.north + margin
        )
