"""A file's whole CRS, for outputs that must state it anew."""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyproj

from api_schemas.report import Unit
from tilelabel.errors import require_products_extra
from tilelabel.formats.crs.declared_units import stated_wkt
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.formats.las.layout import (
    GEOKEY_NUMBERS_RECORD,
    GEOKEY_RECORD,
    GEOKEY_TEXT_RECORD,
    MAX_VLR_BYTES,
    WKT_RECORDS,
)
from tilelabel.formats.opening import Cloud

_TEXT, _SHORT, _DOUBLE = 2, 3, 12  # TIFF types
_TYPE_BYTES = {_TEXT: 1, _SHORT: 2, _DOUBLE: 8}
_ONE_PIXEL = {256: 1, 257: 1, 258: 8, 262: 1, 273: 0, 279: 1}  # width, height, bits, grey, its offset, its bytes
_PIXEL_SCALE, _TIE_POINT = 33550, 33922
_UNIT_KEYS, _UNIT_CODES = (2052, 2054, 2060, 3076, 4099), [*range(9001, 9123), 32767]  # the last is the file's own


def as_wkt(crs: pyproj.CRS) -> bytes:
    """For a LAS record."""
    try:
        return crs.to_wkt("WKT1_GDAL").encode() + b"\0"  # the version that LAS 1.4 names
    except pyproj.exceptions.CRSError:
        return crs.to_wkt().encode() + b"\0"


def is_wkt(record: bytes) -> bool:
    with suppress(pyproj.exceptions.CRSError):
        return bool(pyproj.CRS.from_wkt(record.split(b"\0")[0].decode("utf-8-sig", "replace").strip()))
    return False


def file_crs(cloud: Cloud, given: pyproj.CRS | None, frame: MetricFrame) -> pyproj.CRS | None:
    """The `crs` option, or else the file's WKT or GeoTIFF keys, in the units that the points were read in."""
    chosen = None
    for crs in [given] if given else _stated(cloud):
        if len(crs.axis_info) > 1 and not crs.is_geocentric and crs.is_geographic == (frame.horizontal.metres is None):
            if not _differs(crs.axis_info[0].unit_conversion_factor, frame.horizontal):
                return _with_height(_in_units(crs, frame), frame)
            chosen = chosen or crs
    return _with_height(_in_units(chosen, frame), frame) if chosen else None


def new_wkt_record(cloud: Cloud, crs: pyproj.CRS | None) -> bytes | None:
    """What the standard WKT record must hold to state `crs`, unless it does already."""
    stated = stated_wkt(cloud)
    with suppress(pyproj.exceptions.CRSError):
        if crs and pyproj.CRS.from_wkt(stated).is_exact_same(crs):
            return None if stated.encode() in (cloud.payload(WKT_RECORDS[0]) or b"") else stated.encode() + b"\0"
    return as_wkt(crs) if crs else None


def _stated(cloud: Cloud) -> Iterator[pyproj.CRS]:
    with suppress(pyproj.exceptions.CRSError):
        yield pyproj.CRS.from_wkt(stated_wkt(cloud))
    if cloud.payload(GEOKEY_RECORD):
        with suppress(pyproj.exceptions.CRSError):
            crs = pyproj.CRS.from_wkt(_keys_as_wkt(cloud))
            # For keys that give a unit and no more, GDAL makes up a CRS.
            plan, height = crs.sub_crs_list[:2] or (crs, crs)
            says_nothing = height.name in ("", "unknown") and len({axis.unit_name for axis in crs.axis_info}) == 1
            if not plan.is_engineering:
                yield plan if says_nothing else crs


def _keys_as_wkt(cloud: Cloud) -> str:
    require_products_extra(f"reading the GeoTIFF keys of {cloud.name}")
    import rasterio

    with (
        suppress(rasterio.errors.RasterioError, ValueError),
        rasterio.Env(GTIFF_REPORT_COMPD_CS=True),
        rasterio.MemoryFile(_as_tiff(cloud)) as file,
        file.open(driver="GTiff") as image,
    ):
        return image.crs.to_wkt(version="WKT2_2019") if image.crs else ""
    return ""


def _as_tiff(cloud: Cloud) -> bytes:
    """An image with the file's keys, since only GDAL can read a projection that they define piece by piece."""
    keys, numbers, text = (
        (cloud.payload(key) or b"")[:MAX_VLR_BYTES]
        for key in (GEOKEY_RECORD, GEOKEY_NUMBERS_RECORD, GEOKEY_TEXT_RECORD)
    )
    entries = np.frombuffer(keys, "<u2", len(keys) // 8 * 4).reshape(-1, 4)[1:]
    entries = entries[entries[:, 0] > 0]  # some writers count a blank one, for which GDAL would refuse them all
    # At a unit that is none, GDAL prints a misleading complaint.
    entries = entries[~np.isin(entries[:, 0], _UNIT_KEYS) | np.isin(entries[:, 3], _UNIT_CODES)]
    tags = {tag: (_SHORT, struct.pack("<H", value)) for tag, value in _ONE_PIXEL.items()} | {
        _PIXEL_SCALE: (_DOUBLE, np.full(3, 2, "<f8").tobytes()),
        _TIE_POINT: (_DOUBLE, bytes(48)),
        GEOKEY_RECORD[1]: (_SHORT, struct.pack("<4H", 1, 1, 0, len(entries)) + entries.tobytes()),
        GEOKEY_NUMBERS_RECORD[1]: (_DOUBLE, numbers.ljust(8, b"\0")),
        GEOKEY_TEXT_RECORD[1]: (_TEXT, text.replace(b"\0", b"|") + b"\0"),
    }
    head, values = b"II*\0" + struct.pack("<IH", 8, len(tags)), b""
    values_start = len(head) + 12 * len(tags) + 4
    for tag, (kind, data) in tags.items():
        value = data if len(data) <= 4 else struct.pack("<I", values_start + len(values))
        head += struct.pack("<HHI4s", tag, kind, len(data) // _TYPE_BYTES[kind], value)
        values += data
    return head + bytes(4) + values


def _differs(metres: float, unit: Unit) -> bool:
    """The two feet count as one, so that `units=ft` does not move a grid in US survey feet."""
    return unit.metres is not None and not math.isclose(metres, unit.metres, rel_tol=1e-3)


def _with_height(crs: pyproj.CRS, frame: MetricFrame) -> pyproj.CRS:
    """Readers take Z to follow X and Y, so another unit of Z needs a vertical CRS, if only a nameless one."""
    if len(crs.axis_info) > 2 or not _differs(frame.horizontal.metres or 1, frame.vertical):
        return crs
    height = pyproj.CRS('VERT_CS["unknown",VERT_DATUM["unspecified",2005],UNIT["metre",1],AXIS["Up",UP]]')
    return pyproj.CRS(pyproj.crs.CompoundCRS(f"{crs.name} + unknown", [crs, _in_units(height, frame)]).to_wkt())


def _in_units(crs: pyproj.CRS, frame: MetricFrame) -> pyproj.CRS:
    """A code that stands for another unit is dropped, since GeoTIFF would keep the code alone."""
    units = {axis.direction: frame.vertical if axis.direction == "up" else frame.horizontal for axis in crs.axis_info}

    def misfits(other: pyproj.CRS) -> set[str]:
        axes = (axis for axis in other.axis_info if axis.direction in units)
        return {axis.direction for axis in axes if _differs(axis.unit_conversion_factor, units[axis.direction])}

    def convert(part: dict[str, Any]) -> None:
        for inner in [*part.get("components", []), *filter(None, [part.get("source_crs")])]:
            convert(inner)
        with suppress(KeyError, pyproj.exceptions.CRSError):
            if misfits(pyproj.CRS.from_authority(part["id"]["authority"], part["id"]["code"])):
                del part["id"]
        for axis in part.get("coordinate_system", {}).get("axis", []):
            if axis["direction"] in changed:
                unit = units[axis["direction"]]
                axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.metres}

    changed = misfits(crs)
    convert(definition := crs.to_json_dict())
    return crs if definition == crs.to_json_dict() else pyproj.CRS.from_json_dict(definition)
