"""From a file's coordinates to the metres that the network works in."""

import math
from dataclasses import dataclass

import numpy as np
import pyproj

from api_schemas.options import LengthUnit
from api_schemas.report import Unit
from tilelabel.errors import BadFileError
from tilelabel.formats import Cloud
from tilelabel.formats.declared_units import Declarations, declared_units
from tilelabel.formats.las_reader import LasCloud

_LENGTH_UNITS = {"m": ("metre", 1.0), "ft": ("foot", 0.3048), "us-ft": ("US survey foot", 1200 / 3937)}
_METRES_PER_DEGREE = 111_195.0  # on the mean sphere: within 0.6% anywhere
_AREA_MARGIN = 0.5  # degrees by which data may overhang its projection's area of use


@dataclass
class MetricFrame:
    horizontal: Unit
    vertical: Unit
    meridian: float  # degrees east; the centre of the local projection of a file in degrees

    def to_metres(self, xyz: np.ndarray) -> None:
        """Convert (3, N) coordinates in place."""
        if self.horizontal.metres is None:
            xyz[0] = ((xyz[0] - self.meridian + 180) % 360 - 180) * np.cos(np.radians(xyz[1]))
        per_unit = self.horizontal.metres or _METRES_PER_DEGREE
        xyz *= np.array([[per_unit], [per_unit], [self.vertical.metres]])


def resolve_frame(cloud: Cloud, units: LengthUnit | None, z_units: LengthUnit | None) -> MetricFrame:
    """Options overrule the file. Undeclared X and Y are metres, and an undeclared Z follows them."""
    declared = declared_units(cloud) if isinstance(cloud, LasCloud) else Declarations()
    horizontal = _named(units, "option") if units else _horizontal(cloud, declared)
    if z_units:
        vertical = _named(z_units, "option")
    elif declared.vertical:
        vertical = declared.vertical[0]
    elif horizontal.metres is None:
        vertical = _named("m", "assumed")
    else:
        vertical = horizontal.model_copy(update={"source": "follows X and Y"})
    return MetricFrame(horizontal, vertical, _commonest_meridian(cloud) if horizontal.metres is None else 0)


def _named(unit: LengthUnit, source: str) -> Unit:
    name, metres = _LENGTH_UNITS[unit]
    return Unit(name=name, metres=metres, source=source)


def _agree(claims: list[Unit]) -> bool:
    return all(math.isclose(claim.metres or 0, claims[0].metres or 0, rel_tol=1e-3) for claim in claims)


def _horizontal(cloud: Cloud, declared: Declarations) -> Unit:
    """The declared unit. Where the claims conflict, or say degrees, the coordinates have the last word."""
    claims = declared.horizontal
    if cloud.point_count and any(claim.metres is None for claim in claims):
        x, y = _typical_position(cloud)
        are_degrees = abs(x) <= 360 and abs(y) <= 90
        claims = [claim for claim in claims if (claim.metres is None) == are_degrees]
    if not claims:
        return _named("m", "assumed")
    if _agree(claims) or not cloud.point_count:
        return claims[0]
    position = _typical_position(cloud)
    plausible = [claim for claim in claims if _lies_in_area(position * (claim.metres or 0), declared.projection)]
    if plausible and _agree(plausible):
        return plausible[0]
    said = " and ".join(f"{claim.name} ({claim.source})" for claim in claims)
    raise BadFileError(f"{cloud.name} gives the unit of X and Y as {said}: settle it with the units option")


def _typical_position(cloud: Cloud) -> np.ndarray:
    return np.asarray(np.median(next(cloud.chunks()).xyz[:2], axis=1))


def _lies_in_area(metres: np.ndarray, projection: pyproj.CRS | None) -> bool:
    if projection is None or (area := projection.area_of_use) is None:
        return False
    x, y = metres / projection.axis_info[0].unit_conversion_factor
    east, north = pyproj.Transformer.from_crs(projection, projection.geodetic_crs, always_xy=True).transform(x, y)
    within_width = (east - area.west + _AREA_MARGIN) % 360 <= (area.east - area.west) % 360 + 2 * _AREA_MARGIN
    return bool(within_width and area.south - _AREA_MARGIN <= north <= area.north + _AREA_MARGIN)


def _commonest_meridian(cloud: Cloud) -> int:
    """The whole degree nearest to most points. Neither their order nor a stray point moves it."""
    counts = np.zeros(360, np.int64)
    for chunk in cloud.chunks():
        counts += np.bincount(np.rint(chunk.xyz[0]).astype(np.int64) % 360, minlength=360)
    return int(counts.argmax())
