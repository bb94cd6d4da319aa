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


_MERCATOR_RADIUS = 6_378_137.0
_COARSEST_DEGREE_SCALE = 1e-4  # 11 m


@dataclass
class MetricFrame:
    horizontal: Unit
    vertical: Unit
    is_web_mercator: bool  # whose metres shrink with latitude
    meridian: int | None = None  # degrees east: the centre of a local projection, if one is needed

    def to_degrees(self, xyz: np.ndarray) -> None:
        if self.is_web_mercator:
            xyz[0] = np.degrees(xyz[0] / _MERCATOR_RADIUS)
            xyz[1] = np.degrees(np.arctan(np.sinh(xyz[1] / _MERCATOR_RADIUS)))

    def to_metres(self, xyz: np.ndarray) -> None:
        """Convert (3, N) coordinates in place."""
        per_unit = self.horizontal.metres
        if self.meridian is not None:
            self.to_degrees(xyz)
            xyz[0] = ((xyz[0] - self.meridian + 180) % 360 - 180) * np.cos(np.radians(xyz[1]))
            per_unit = _METRES_PER_DEGREE
        xyz *= np.array([[per_unit], [per_unit], [self.vertical.metres]])


def resolve_frame(cloud: Cloud, units: LengthUnit | None, z_units: LengthUnit | None) -> MetricFrame:
    """Options overrule the file. Undeclared X and Y are metres, and an undeclared Z follows them."""
    declared = declared_units(cloud) if isinstance(cloud, LasCloud) else Declarations()
    horizontal = _named(units, "option") if units else _horizontal(cloud, declared)
    vertical = _named(z_units, "option") if z_units else _vertical(cloud, declared, horizontal)
    operation = declared.projection and declared.projection.coordinate_operation
    is_web_mercator = bool(not units and operation and "Pseudo Mercator" in operation.method_name)
    frame = MetricFrame(horizontal, vertical, is_web_mercator and horizontal.metres == 1)
    if horizontal.metres is None or frame.is_web_mercator:
        frame.meridian = _commonest_meridian(cloud, frame)
    return frame


def _named(unit: LengthUnit, source: str) -> Unit:
    name, metres = _LENGTH_UNITS[unit]
    return Unit(name=name, metres=metres, source=source)


def _agree(claims: list[Unit]) -> bool:
    return all(math.isclose(claim.metres or 0, claims[0].metres or 0, rel_tol=1e-3) for claim in claims)


def _conflict(cloud: Cloud, axes: str, claims: list[Unit], option: str) -> BadFileError:
    said = " and ".join(f"{claim.name} ({claim.source})" for claim in claims)
    return BadFileError(f"{cloud.name} gives the unit of {axes} as {said}: settle it with the {option} option")


def _vertical(cloud: Cloud, declared: Declarations, horizontal: Unit) -> Unit:
    if not _agree(declared.vertical):
        raise _conflict(cloud, "Z", declared.vertical, "z_units")
    if declared.vertical:
        return declared.vertical[0]
    if horizontal.metres is None:
        return _named("m", "assumed")
    return horizontal.model_copy(update={"source": "follows X and Y"})


def _horizontal(cloud: Cloud, declared: Declarations) -> Unit:
    """The declared unit. Where the claims conflict, are missing or say degrees, the coordinates have the last word."""
    claims = declared.horizontal
    if not cloud.point_count:
        return claims[0] if claims else _named("m", "assumed")
    if not claims and declared.mentions_feet:
        raise BadFileError(f"{cloud.name} has a WKT that mentions feet but cannot be read: give the units option")
    if not claims and _could_be_degrees(cloud) and _is_a_needle(cloud):
        return Unit(name="degree", metres=None, source="told from the coordinates")
    if any(claim.metres is None for claim in claims):
        are_degrees = _could_be_degrees(cloud)
        claims = [claim for claim in claims if (claim.metres is None) == are_degrees]
    if not claims:
        return _named("m", "assumed")
    if _agree(claims):
        return claims[0]
    position = _percentiles(cloud, 50)[:2]
    plausible = [claim for claim in claims if _lies_in_area(position * (claim.metres or 0), declared.projection)]
    if plausible and _agree(plausible):
        return plausible[0]
    raise _conflict(cloud, "X and Y", claims, "units")


def _percentiles(cloud: Cloud, ranks: float | list[float]) -> np.ndarray:
    """Of x, y and z, over a sample of the first points."""
    xyz = next(cloud.chunks()).xyz
    return np.percentile(np.nan_to_num(xyz[:, :: 1 + xyz.shape[1] // 10_000]), ranks, axis=1, method="nearest")


def _could_be_degrees(cloud: Cloud) -> bool:
    if isinstance(cloud, LasCloud) and cloud.scales[:2].max() > _COARSEST_DEGREE_SCALE:
        return False
    x, y, _ = _percentiles(cloud, 50)
    return bool(abs(x) <= 360 and abs(y) <= 90)


def _is_a_needle(cloud: Cloud) -> bool:
    """Read as metres, a scan in degrees is centimetres wide and metres high, which no real scene is."""
    low, high = _percentiles(cloud, [2, 98])
    width, height = (high - low)[:2].max(), high[2] - low[2]
    return bool(0 < width < 0.5 and height > 20 * width)


def _lies_in_area(metres: np.ndarray, projection: pyproj.CRS | None) -> bool:
    if projection is None or (area := projection.area_of_use) is None:
        return False
    x, y = metres / projection.axis_info[0].unit_conversion_factor
    try:
        east, north = pyproj.Transformer.from_crs(projection, projection.geodetic_crs, always_xy=True).transform(x, y)
    except pyproj.exceptions.ProjError:  # PROJ cannot invert every projection
        return False
    within_width = (east - area.west + _AREA_MARGIN) % 360 <= (area.east - area.west) % 360 + 2 * _AREA_MARGIN
    return bool(within_width and area.south - _AREA_MARGIN <= north <= area.north + _AREA_MARGIN)


def _commonest_meridian(cloud: Cloud, frame: MetricFrame) -> int:
    """The whole degree nearest to most points. Neither their order nor a stray point moves it."""
    counts = np.zeros(360, np.int64)
    for chunk in cloud.chunks():
        frame.to_degrees(chunk.xyz)
        counts += np.bincount(np.rint(np.nan_to_num(chunk.xyz[0]) % 360).astype(np.int64) % 360, minlength=360)
    return int(counts.argmax())
