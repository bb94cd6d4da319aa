"""A file's whole CRS, for outputs that must state it anew."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyproj

from api_schemas.report import Unit
from tilelabel.formats.cloud import PointCloud
from tilelabel.formats.crs.declared_units import stated_wkt
from tilelabel.formats.crs.geokeys import geokeys_as_wkt
from tilelabel.formats.crs.units import SAME_UNIT_TOLERANCE, MetricFrame
from tilelabel.formats.las.layout import GEOKEY_RECORD, WKT_RECORDS, until_zero

_UNKNOWN_VERTICAL_CRS = 'VERT_CS["unknown",VERT_DATUM["unspecified",2005],UNIT["metre",1],AXIS["Up",UP]]'


def file_crs(cloud: PointCloud, given: pyproj.CRS | None, frame: MetricFrame) -> pyproj.CRS | None:
    """The `crs` option, or else the file's WKT or GeoTIFF keys, in the units that the points were read in."""
    is_in_degrees = frame.horizontal.metres is None
    candidates = [given] if given else _stated_crs(cloud)
    chosen = None
    for crs in candidates:
        if len(crs.axis_info) < 2 or crs.is_geocentric or crs.is_geographic != is_in_degrees:
            continue
        # The first that has the right unit already, or else the first.
        if not _is_other_unit(crs.axis_info[0].unit_conversion_factor, frame.horizontal):
            chosen = crs
            break
        chosen = chosen or crs
    if not chosen:
        return None
    return _with_unit_of_z(_in_units(chosen, frame), frame)


def as_wkt(crs: pyproj.CRS) -> bytes:
    """The payload of a LAS WKT record."""
    try:
        wkt = crs.to_wkt("WKT1_GDAL")  # the version that LAS 1.4 names
    except pyproj.exceptions.CRSError:
        wkt = crs.to_wkt()
    return wkt.encode() + b"\0"


def is_wkt(record: bytes) -> bool:
    """Whether PROJ can read the payload of a LAS WKT record."""
    text = until_zero(record).decode("utf-8-sig", "replace").strip()
    try:
        pyproj.CRS.from_wkt(text)
    except pyproj.exceptions.CRSError:
        return False
    return True


def new_wkt_record(cloud: PointCloud, crs: pyproj.CRS | None) -> bytes | None:
    """What the standard WKT record must hold to state `crs`, or None if it needs no change."""
    stated = stated_wkt(cloud)
    if not crs:
        return None
    with suppress(pyproj.exceptions.CRSError):
        if pyproj.CRS.from_wkt(stated).is_exact_same(crs):
            standard_record = cloud.crs_record(WKT_RECORDS[0]) or b""
            return None if stated.encode() in standard_record else stated.encode() + b"\0"
    return as_wkt(crs)


def _stated_crs(cloud: PointCloud) -> Iterator[pyproj.CRS]:
    """The CRS of the file's WKT, and then that of its GeoTIFF keys, if they can be read."""
    with suppress(pyproj.exceptions.CRSError):
        yield pyproj.CRS.from_wkt(stated_wkt(cloud))
    if not cloud.crs_record(GEOKEY_RECORD):
        return
    with suppress(pyproj.exceptions.CRSError):
        crs = pyproj.CRS.from_wkt(geokeys_as_wkt(cloud))
        horizontal, vertical = crs.sub_crs_list[:2] or (crs, crs)
        # For keys that give a unit and no more, GDAL makes up a nameless vertical CRS, or an engineering one.
        has_one_unit = len({axis.unit_name for axis in crs.axis_info}) == 1
        vertical_says_nothing = vertical.name in ("", "unknown") and has_one_unit
        if not horizontal.is_engineering:
            yield horizontal if vertical_says_nothing else crs


def _is_other_unit(metres: float, unit: Unit) -> bool:
    """The two feet count as one, so that `units=ft` does not move a grid in US survey feet."""
    return unit.metres is not None and not math.isclose(metres, unit.metres, rel_tol=SAME_UNIT_TOLERANCE)


def _with_unit_of_z(crs: pyproj.CRS, frame: MetricFrame) -> pyproj.CRS:
    """Readers take Z to follow X and Y, so another unit of Z needs a vertical CRS, if only a nameless one."""
    has_z_axis = len(crs.axis_info) > 2
    if has_z_axis or not _is_other_unit(frame.horizontal.metres or 1, frame.vertical):
        return crs
    vertical = _in_units(pyproj.CRS(_UNKNOWN_VERTICAL_CRS), frame)
    compound = pyproj.crs.CompoundCRS(f"{crs.name} + unknown", [crs, vertical])
    return pyproj.CRS(compound.to_wkt())


def _in_units(crs: pyproj.CRS, frame: MetricFrame) -> pyproj.CRS:
    """The CRS with the frame's units on its axes."""
    units = {axis.direction: frame.vertical if axis.direction == "up" else frame.horizontal for axis in crs.axis_info}
    definition = crs.to_json_dict()
    _set_units(definition, units, _axes_in_other_units(crs, units))
    return crs if definition == crs.to_json_dict() else pyproj.CRS.from_json_dict(definition)


def _axes_in_other_units(crs: pyproj.CRS, units: dict[str, Unit]) -> set[str]:
    """The directions, such as `east`, of the axes whose unit is not the one in `units`."""
    return {
        axis.direction
        for axis in crs.axis_info
        if axis.direction in units and _is_other_unit(axis.unit_conversion_factor, units[axis.direction])
    }


def _set_units(definition: dict[str, Any], units: dict[str, Unit], directions: set[str]) -> None:
    """Change the axes with these `directions` in a PROJJSON definition, and in its parts."""
    for component in definition.get("components", []):
        _set_units(component, units, directions)
    if definition.get("source_crs"):
        _set_units(definition["source_crs"], units, directions)
    # A code that stands for another unit is dropped, since GeoTIFF would keep the code alone.
    with suppress(KeyError, pyproj.exceptions.CRSError):
        code = definition["id"]
        if _axes_in_other_units(pyproj.CRS.from_authority(code["authority"], code["code"]), units):
            del definition["id"]
    for axis in definition.get("coordinate_system", {}).get("axis", []):
        if axis["direction"] in directions:
            unit = units[axis["direction"]]
            axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.metres}
