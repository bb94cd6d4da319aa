"""From a file's coordinates to the metres that the network works in."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyproj

from api_schemas.options import LengthUnit
from api_schemas.report import Unit
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats.crs.area_of_use import AreaOfUse
from tilelabel.formats.crs.declared_units import Declarations, declared_units
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.opening import Cloud

_LENGTH_UNITS: dict[LengthUnit, tuple[str, float]] = {
    "m": ("metre", 1.0),
    "ft": ("foot", 0.3048),
    "us-ft": ("US survey foot", 1200 / 3937),
}
METRES_PER_DEGREE = 111_195.0  # on the mean sphere: within 0.6% anywhere
_EARTH_RADII = (6.33e6, 6.40e6)  # metres: the least and most, with room for depths and heights
_WIDEST_IN_DEGREES = 5  # from south to north
_MERCATOR_RADIUS = 6_378_137.0
_WEB_MERCATOR = re.compile("Pseudo.Mercator|Mercator.Auxiliary.Sphere")
_COARSEST_DEGREE_SCALE = 1e-4  # 11 m


@dataclass
class MetricFrame:
    horizontal: Unit
    vertical: Unit
    is_web_mercator: bool  # whose metres shrink with latitude
    meridian: int | None = None  # degrees east: the centre of a local projection, if one is needed

    @np.errstate(over="ignore")
    def to_degrees(self, xyz: np.ndarray) -> None:
        if self.is_web_mercator:
            xyz[0] = np.degrees(xyz[0] / _MERCATOR_RADIUS)
            xyz[1] = np.degrees(np.arctan(np.sinh(xyz[1] / _MERCATOR_RADIUS)))

    @np.errstate(over="ignore", invalid="ignore")
    def to_metres(self, xyz: np.ndarray) -> None:
        """Convert (3, N) coordinates in place."""
        per_unit = self.horizontal.metres
        if self.meridian is not None:
            self.to_degrees(xyz)
            xyz[0] = ((xyz[0] - self.meridian + 180) % 360 - 180) * np.cos(np.radians(xyz[1]))
            per_unit = METRES_PER_DEGREE
        xyz *= np.array([[per_unit], [per_unit], [self.vertical.metres]])


class _Sample:
    """Some of a file's first points, read only if a question needs them."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud

    @cached_property
    def _percentiles(self) -> np.ndarray:
        xyz = next(self._cloud.chunks()).xyz
        xyz = xyz[:, :: 1 + xyz.shape[1] // 10_000]
        xyz = xyz[:, is_finite] if (is_finite := np.isfinite(xyz).all(0)).any() else np.zeros((3, 1))
        return np.percentile(xyz.clip(-1e30, 1e30), [2, 50, 98], axis=1, method="nearest")

    @property
    def median(self) -> np.ndarray:
        return self._percentiles[1]

    def could_be_degrees(self) -> bool:
        if isinstance(self._cloud, LasCloud) and self._cloud.scales[:2].max() > _COARSEST_DEGREE_SCALE:
            return False
        low, (x, y, _), high = self._percentiles
        return bool(abs(x) <= 360 and abs(y) <= 90 and high[1] - low[1] < _WIDEST_IN_DEGREES)

    def must_be_degrees(self) -> bool:
        """Read as metres, a scan in degrees is centimetres wide and metres high, which no real scene is."""
        if not self.could_be_degrees():
            return False
        east, north, height = self._percentiles[2] - self._percentiles[0]
        return bool(0 < max(east, north) < 0.5 and height > 20 * max(east, north))


def resolve_frame(
    cloud: Cloud, units: LengthUnit | None, z_units: LengthUnit | None, crs: pyproj.CRS | None = None
) -> MetricFrame:
    """Options overrule the file. Undeclared X and Y are metres, and an undeclared Z follows them."""
    declared, sample = declared_units(cloud, crs), _Sample(cloud)
    if declared.is_geocentric and cloud.point_count and _EARTH_RADII[0] < math.hypot(*sample.median) < _EARTH_RADII[1]:
        raise BadFileError(f"{cloud.name} has Earth-centred coordinates, in which Z is not up: project it first")
    horizontal = _named(units, "option") if units else _horizontal(cloud, declared, sample, is_given=crs is not None)
    vertical = _named(z_units, "option") if z_units else _vertical(cloud, declared, horizontal)
    is_web_mercator = (
        not units and declared.projection is not None and bool(_WEB_MERCATOR.search(declared.projection.to_wkt()))
    )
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


def _horizontal(cloud: Cloud, declared: Declarations, sample: _Sample, is_given: bool) -> Unit:
    """The declared unit, checked against the coordinates. They have the last word where they leave no doubt."""
    claims = declared.horizontal
    if not cloud.point_count:
        return claims[0] if claims else _named("m", "assumed")
    in_degrees = [claim for claim in claims if claim.metres is None]
    if in_degrees and sample.could_be_degrees():
        return in_degrees[0]
    if in_degrees and is_given:
        raise BadOptionError(f"bad option crs: it is in degrees, and the coordinates of {cloud.name} are not")
    claims, area = [claim for claim in claims if claim.metres], AreaOfUse(declared.projection)
    if claims and _agree(claims) and (is_given or _header_lies_in(area, cloud, claims[0])):
        return claims[0]
    if sample.must_be_degrees():
        return Unit(name="degree", metres=None, source="told from the coordinates")
    if not claims and declared.mentions_feet:
        raise BadFileError(f"{cloud.name} has a WKT that mentions feet but cannot be read: give the units option")
    if not claims:
        if in_degrees:
            cloud.warnings.add("the file's CRS is in degrees and its coordinates are not, so they were read as metres")
        return _named("m", "assumed")
    if _agree(claims):
        return _checked(cloud, claims[0], area, sample)
    plausible = [claim for claim in claims if area.holds(sample.median, claim)]
    if plausible and _agree(plausible):
        return plausible[0]
    raise _conflict(cloud, "X and Y", claims, "units")


def _header_lies_in(area: AreaOfUse, cloud: Cloud, unit: Unit) -> bool:
    """Spares most files a reading of their points. Near a grid's origin, they may yet be degrees."""
    if not isinstance(cloud, LasCloud):
        return False
    centre = cloud.stated_bounds[0] / 2 + cloud.stated_bounds[1] / 2
    return np.abs(centre[:2]).max() > 360 and area.holds(centre, unit)


def _checked(cloud: Cloud, claim: Unit, area: AreaOfUse, sample: _Sample) -> Unit:
    if area.is_known and area.is_far_from(sample.median, claim):
        for unit in _LENGTH_UNITS:
            if area.holds(sample.median, other := _named(unit, "which alone puts it within its CRS's area")):
                raise _conflict(cloud, "X and Y", [claim, other], "units")
        cloud.warnings.add("the points lie far outside the area of the file's CRS, whose unit was used: check it")
    return claim


def _commonest_meridian(cloud: Cloud, frame: MetricFrame) -> int:
    """The whole degree nearest to most points. Neither their order nor a stray point moves it."""
    counts = np.zeros(360, np.int64)
    for chunk in cloud.chunks():
        frame.to_degrees(chunk.xyz)
        counts += np.bincount(np.rint(np.nan_to_num(chunk.xyz[0]) % 360).astype(np.int64) % 360, minlength=360)
    return int(counts.argmax())
