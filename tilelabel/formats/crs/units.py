"""From a file's coordinates to the metres that the network works in."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pyproj

from api_schemas.options import LengthUnit
from api_schemas.report import Unit
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats.cloud import PointCloud
from tilelabel.formats.crs.area_of_use import FULL_CIRCLE_DEGREES, AreaOfUse
from tilelabel.formats.crs.declared_units import Declarations, declared_units
from tilelabel.formats.crs.sample import MAX_LONGITUDE, CoordinateSample

METRES_PER_DEGREE = 111_195.0  # on the mean sphere: within 0.6% anywhere
SAME_UNIT_TOLERANCE = 1e-3  # relative; the foot and the US survey foot are within it
_HALF_CIRCLE_DEGREES = 180
# The name of each unit, and its length in metres.
_LENGTH_UNITS: dict[LengthUnit, tuple[str, float]] = {
    "m": ("metre", 1.0),
    "ft": ("foot", 0.3048),
    "us-ft": ("US survey foot", 1200 / 3937),
}
# In metres. The first two leave room for depths and heights.
_MIN_EARTH_RADIUS = 6.33e6
_MAX_EARTH_RADIUS = 6.40e6
_MERCATOR_RADIUS = 6_378_137.0
_WEB_MERCATOR = re.compile("Pseudo.Mercator|Mercator.Auxiliary.Sphere")


@dataclass
class MetricFrame:
    """A file's units, and the conversion of its coordinates to metres."""

    horizontal: Unit
    vertical: Unit
    is_web_mercator: bool  # whose metres shrink with latitude
    meridian: int | None = None  # degrees east: the centre of a local sinusoidal projection, if one is needed

    @np.errstate(over="ignore")
    def to_degrees(self, xyz: np.ndarray) -> None:
        """Convert (3, N) coordinates in place, if they are in Web Mercator."""
        if self.is_web_mercator:
            xyz[0] = np.degrees(xyz[0] / _MERCATOR_RADIUS)
            xyz[1] = np.degrees(np.arctan(np.sinh(xyz[1] / _MERCATOR_RADIUS)))

    @np.errstate(over="ignore", invalid="ignore")
    def to_metres(self, xyz: np.ndarray) -> None:
        """Convert (3, N) coordinates in place."""
        metres_per_unit = self.horizontal.metres
        if self.meridian is not None:
            self.to_degrees(xyz)
            degrees_east = (xyz[0] - self.meridian + _HALF_CIRCLE_DEGREES) % FULL_CIRCLE_DEGREES - _HALF_CIRCLE_DEGREES
            xyz[0] = degrees_east * np.cos(np.radians(xyz[1]))
            metres_per_unit = METRES_PER_DEGREE
        xyz *= np.array([[metres_per_unit], [metres_per_unit], [self.vertical.metres]])


def resolve_frame(
    cloud: PointCloud, units: LengthUnit | None, z_units: LengthUnit | None, crs: pyproj.CRS | None = None
) -> MetricFrame:
    """The cloud's units. Options overrule the file. Undeclared X and Y are metres, and an undeclared Z follows them."""
    declared = declared_units(cloud, crs)
    sample = CoordinateSample(cloud)
    if declared.is_geocentric and cloud.point_count:
        distance_from_origin = math.hypot(*sample.median)
        if _MIN_EARTH_RADIUS < distance_from_origin < _MAX_EARTH_RADIUS:
            raise BadFileError(f"{cloud.name} has Earth-centred coordinates, in which Z is not up: project it first")
    if units:
        horizontal = _length_unit(units, "option")
    else:
        horizontal = _horizontal_unit(cloud, declared, sample, has_crs_option=crs is not None)
    vertical = _length_unit(z_units, "option") if z_units else _vertical_unit(cloud, declared, horizontal)
    is_web_mercator = not units and horizontal.metres == 1 and _is_web_mercator(declared.projection)
    frame = MetricFrame(horizontal, vertical, is_web_mercator)
    if horizontal.metres is None or is_web_mercator:
        frame.meridian = _commonest_meridian(cloud, frame)
    return frame


def _horizontal_unit(cloud: PointCloud, declared: Declarations, sample: CoordinateSample, has_crs_option: bool) -> Unit:
    """The declared unit, checked against the coordinates, which overrule it where they leave no doubt."""
    if not cloud.point_count:
        return declared.horizontal[0] if declared.horizontal else _length_unit("m", "assumed")

    angles = [unit for unit in declared.horizontal if unit.metres is None]
    if angles and sample.could_be_degrees():
        return angles[0]
    if angles and has_crs_option:
        raise BadOptionError(f"bad option crs: it is in degrees, and the coordinates of {cloud.name} are not")

    lengths = [unit for unit in declared.horizontal if unit.metres]
    area = AreaOfUse(declared.projection)
    if lengths and _agree(lengths) and (has_crs_option or _header_lies_in(area, cloud, lengths[0])):
        return lengths[0]
    if sample.must_be_degrees():
        return Unit(name="degree", metres=None, source="told from the coordinates")

    if not lengths:
        if declared.mentions_feet:
            raise BadFileError(f"{cloud.name} has a WKT that mentions feet but cannot be read: give the units option")
        if angles:
            cloud.warnings.add("the file's CRS is in degrees and its coordinates are not, so they were read as metres")
        return _length_unit("m", "assumed")
    if _agree(lengths):
        _check_against_area(cloud, lengths[0], area, sample)
        return lengths[0]
    plausible = [unit for unit in lengths if area.holds(sample.median, unit)]
    if plausible and _agree(plausible):
        return plausible[0]
    raise _conflict(cloud, "X and Y", lengths, "units")


def _vertical_unit(cloud: PointCloud, declared: Declarations, horizontal: Unit) -> Unit:
    if not _agree(declared.vertical):
        raise _conflict(cloud, "Z", declared.vertical, "z_units")
    if declared.vertical:
        return declared.vertical[0]
    if horizontal.metres is None:
        return _length_unit("m", "assumed")
    return horizontal.model_copy(update={"source": "follows X and Y"})


def _header_lies_in(area: AreaOfUse, cloud: PointCloud, unit: Unit) -> bool:
    """Whether the header's bounds confirm the unit, which spares most files a reading of their points."""
    if cloud.stated_bounds is None:
        return False
    lowest, highest = cloud.stated_bounds
    centre = lowest / 2 + highest / 2  # the sum could overflow
    cannot_be_degrees = np.abs(centre[:2]).max() > MAX_LONGITUDE
    return cannot_be_degrees and area.holds(centre, unit)


def _check_against_area(cloud: PointCloud, declared: Unit, area: AreaOfUse, sample: CoordinateSample) -> None:
    """If the points lie far from their CRS's area, raise if another unit would put them within it, or else warn."""
    if not area.is_far_from(sample.median, declared):
        return
    for name in _LENGTH_UNITS:
        other = _length_unit(name, "which alone puts it within its CRS's area")
        if area.holds(sample.median, other):
            raise _conflict(cloud, "X and Y", [declared, other], "units")
    cloud.warnings.add("the points lie far outside the area of the file's CRS, whose unit was used: check it")


def _commonest_meridian(cloud: PointCloud, frame: MetricFrame) -> int:
    """The whole degree of longitude nearest to most points. Neither their order nor a stray point moves it."""
    counts = np.zeros(FULL_CIRCLE_DEGREES, np.int64)
    for chunk in cloud.chunks():
        frame.to_degrees(chunk.xyz)
        longitudes = np.nan_to_num(chunk.xyz[0]) % FULL_CIRCLE_DEGREES
        meridians = np.rint(longitudes).astype(np.int64) % FULL_CIRCLE_DEGREES
        counts += np.bincount(meridians, minlength=FULL_CIRCLE_DEGREES)
    return int(counts.argmax())


def _is_web_mercator(projection: pyproj.CRS | None) -> bool:
    return projection is not None and bool(_WEB_MERCATOR.search(projection.to_wkt()))


def _length_unit(unit: LengthUnit, source: str) -> Unit:
    name, metres = _LENGTH_UNITS[unit]
    return Unit(name=name, metres=metres, source=source)


def _agree(units: list[Unit]) -> bool:
    return all(math.isclose(unit.metres or 0, units[0].metres or 0, rel_tol=SAME_UNIT_TOLERANCE) for unit in units)


def _conflict(cloud: PointCloud, axes: str, units: list[Unit], option: str) -> BadFileError:
    listed = " and ".join(f"{unit.name} ({unit.source})" for unit in units)
    return BadFileError(f"{cloud.name} gives the unit of {axes} as {listed}: settle it with the {option} option")
