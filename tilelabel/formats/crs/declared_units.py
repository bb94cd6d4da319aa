"""The units that a file's WKT and GeoTIFF keys declare, or the `crs` option does."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyproj

from api_schemas.report import Unit
from tilelabel.errors import BadOptionError
from tilelabel.formats.las.layout import (
    GEOKEY_NUMBERS_RECORD,
    GEOKEY_RECORD,
    GEOKEY_TEXT_RECORD,
    GLOBAL_ENCODING,
    WKT_RECORDS,
    WKT_RULES_BIT,
)
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.opening import Cloud

_MODEL_TYPE, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT = 1024, 2048, 3072, 3076
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_LINEAR_UNIT_SIZE = 3077  # in metres, of a unit that has no code
_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL = 2, 3
# libLAS and others nest the vertical CRS within the projected one, where PROJ passes over it.
_VERTICAL_WKT = re.compile(r'VERT_?CS\s*\[.*?UNIT\s*\[\s*"([^"]{0,80})"\s*,\s*(\d\.?\d*)\s*[,\]]', re.DOTALL | re.I)
# GDAL and ArcGIS put a CRS that the keys cannot express into a citation.
_CITED_WKT = re.compile(rb"ESRI PE String = ([^|\0]+)")
_LONGEST_WKT = 20_000


@dataclass
class Declarations:
    """Every claim that a file makes, the most explicit first. They need not agree."""

    horizontal: list[Unit] = field(default_factory=list)
    vertical: list[Unit] = field(default_factory=list)
    projection: pyproj.CRS | None = None
    mentions_feet: bool = False  # in its WKT, readable or not
    is_geocentric: bool = False

    def add_definition(self, definition: str, source: str) -> None:
        with suppress(pyproj.exceptions.CRSError):  # user-defined codes and empty WKT are common, and declare nothing
            self.add_crs(pyproj.CRS(definition), source)

    def add_crs(self, crs: pyproj.CRS, source: str) -> None:
        self.is_geocentric |= crs.is_geocentric
        if crs.is_projected and self.projection is None:
            self.projection = crs
        for index, axis in enumerate(crs.axis_info):
            if not 0 < axis.unit_conversion_factor < np.inf:
                continue
            if axis.direction == "up":
                self.vertical.append(Unit(name=axis.unit_name, metres=axis.unit_conversion_factor, source=source))
            elif index == 0 and len(crs.axis_info) > 1:
                metres = None if crs.is_geographic else axis.unit_conversion_factor
                self.horizontal.append(Unit(name=axis.unit_name, metres=metres, source=source))


def parse_crs(text: str | None) -> pyproj.CRS | None:
    """The `crs` option. PROJ strings are left out, since they can name files."""
    if text is None:
        return None
    code = re.fullmatch(r"(?:([a-z_]+)[ :]*)?(\d+)(?: *\+ *(?:epsg:)?(\d+))?", text, re.IGNORECASE)
    definition = f"{(code[1] or 'EPSG').upper()}:{'+'.join(filter(None, code.groups()[1:]))}" if code else text
    with suppress(pyproj.exceptions.CRSError):
        crs = pyproj.CRS(definition) if code else pyproj.CRS.from_wkt(definition)
        if len(crs.axis_info) > 1:
            return crs
    raise BadOptionError(f"bad option crs: {text[:40]!r} is not a code such as EPSG:2263, or WKT, for X and Y")


def declared_units(cloud: Cloud, crs: pyproj.CRS | None) -> Declarations:
    """`crs` replaces the file's, but for a unit of Z that only the file gives."""
    own, given = _read_declarations(cloud), Declarations()
    if crs is None:
        return own
    given.add_crs(crs, "crs option")
    given.vertical = given.vertical or own.vertical
    return given


def stated_wkt(cloud: Cloud) -> str:
    texts = ((cloud.payload(key) or b"")[:_LONGEST_WKT].split(b"\0")[0] for key in WKT_RECORDS)
    return next((text for text in texts if b"[" in text), b"").decode("utf-8-sig", "replace").strip()


def _read_declarations(cloud: Cloud) -> Declarations:
    declared, wkt = Declarations(), stated_wkt(cloud)
    declared.mentions_feet = bool(re.search(r"foot|feet", wkt, re.IGNORECASE))
    if wkt:
        declared.add_definition(wkt, "WKT")
    if not declared.vertical and (nested := _VERTICAL_WKT.search(wkt)) and float(nested[2]):
        named = pyproj.get_units_map("EPSG", "linear").get(nested[1])  # libLAS gives feet a size of 1
        declared.vertical.append(
            Unit(name=nested[1], metres=named.conv_factor if named else float(nested[2]), source="WKT")
        )
    keyed = _read_geokeys(cloud)
    if (
        declared.horizontal
        and isinstance(cloud, LasCloud)
        and GLOBAL_ENCODING.get(cloud.preamble.header) & WKT_RULES_BIT
    ):
        declared.vertical = declared.vertical or keyed.vertical
        return declared
    declared.horizontal += keyed.horizontal
    declared.vertical += keyed.vertical
    declared.projection = declared.projection or keyed.projection
    declared.is_geocentric |= keyed.is_geocentric
    return declared


def _read_geokeys(cloud: Cloud) -> Declarations:
    directory, numbers = (cloud.payload(key) or b"" for key in (GEOKEY_RECORD, GEOKEY_NUMBERS_RECORD))
    entries = np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:].tolist()
    keys = {key: value for key, location, _, value in entries if location == 0}
    declared = Declarations(is_geocentric=keys.get(_MODEL_TYPE) == _GEOCENTRIC_MODEL)
    for key, claims in ((_LINEAR_UNIT, declared.horizontal), (_VERTICAL_UNIT, declared.vertical)):
        for unit in pyproj.get_units_map("EPSG", "linear").values() if key in keys else ():
            if unit.code == str(keys[key]):
                claims.append(Unit(name=unit.name, metres=unit.conv_factor, source=f"GeoTIFF key {key}"))
    for key, location, _, at in entries:
        if (key, location) == (_LINEAR_UNIT_SIZE, GEOKEY_NUMBERS_RECORD[1]) and not declared.horizontal:
            size = np.frombuffer(numbers, "<f8", len(numbers) // 8)[at : at + 1].sum()
            if 0 < size < np.inf:
                declared.horizontal.append(Unit(name=f"{size:g} m", metres=size, source=f"GeoTIFF key {key}"))
    # Projected files often name their base geographic CRS too.
    is_geographic = keys.get(_MODEL_TYPE) == _GEOGRAPHIC_MODEL or not {_MODEL_TYPE, _PROJECTED_CRS} & keys.keys()
    # A unit key is the usual way to say that a vertical CRS is used in another unit, so that is no conflict.
    applies = {_PROJECTED_CRS: True, _VERTICAL_CRS: not declared.vertical, _GEOGRAPHIC_CRS: is_geographic}
    for key in applies:
        if applies[key] and key in keys:
            declared.add_definition(f"EPSG:{keys[key]}", f"EPSG:{keys[key]} in GeoTIFF key {key}")
    if keys.get(_MODEL_TYPE) == _GEOGRAPHIC_MODEL:
        declared.horizontal.append(Unit(name="degree", metres=None, source=f"GeoTIFF key {_MODEL_TYPE}"))
    if cited := _CITED_WKT.search((cloud.payload(GEOKEY_TEXT_RECORD) or b"")[:_LONGEST_WKT]):
        fallback = Declarations()
        fallback.add_definition(cited[1].decode(errors="replace"), "WKT in a GeoTIFF citation")
        declared.horizontal = declared.horizontal or fallback.horizontal
        declared.vertical = declared.vertical or fallback.vertical
        declared.projection = declared.projection or fallback.projection
    return declared
