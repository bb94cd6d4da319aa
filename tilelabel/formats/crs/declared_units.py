"""The units that a file's WKT and GeoTIFF keys declare, or the `crs` option does."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyproj

from api_schemas.report import Unit
from tilelabel.errors import BadOptionError
from tilelabel.formats.cloud import PointCloud
from tilelabel.formats.crs.geokeys import read_entries
from tilelabel.formats.las.layout import (
    GEOKEY_NUMBERS_RECORD,
    GEOKEY_RECORD,
    GEOKEY_TEXT_RECORD,
    WKT_RECORDS,
    until_zero,
)

# GeoTIFF keys.
_MODEL_TYPE = 1024
_GEOGRAPHIC_CRS = 2048
_PROJECTED_CRS = 3072
_LINEAR_UNIT = 3076
_LINEAR_UNIT_SIZE = 3077  # in metres, of a unit that has no code
_VERTICAL_CRS = 4096
_VERTICAL_UNIT = 4099
# Values of the model type.
_GEOGRAPHIC_MODEL = 2
_GEOCENTRIC_MODEL = 3

_MAX_WKT_BYTES = 20_000
_MAX_QUOTED_CHARACTERS = 40
# Such as `2263`, `EPSG:2263` or `EPSG:2263+6360`.
_CRS_CODE = re.compile(
    r"(?:(?P<authority>[a-z_]+)[ :]*)?(?P<code>\d+)(?: *\+ *(?:epsg:)?(?P<vertical_code>\d+))?", re.IGNORECASE
)
# libLAS and others nest the vertical CRS within the projected one, where PROJ passes over it.
_VERTICAL_WKT = re.compile(
    r'VERT_?CS\s*\[.*?UNIT\s*\[\s*"(?P<name>[^"]{0,80})"\s*,\s*(?P<metres>\d\.?\d*)\s*[,\]]', re.DOTALL | re.IGNORECASE
)
# GDAL and ArcGIS put a CRS that the keys cannot express into a citation.
_CITED_WKT = re.compile(rb"ESRI PE String = (?P<wkt>[^|\0]+)")


@dataclass
class Declarations:
    """Every unit that a file declares, the most explicit first. They need not agree."""

    horizontal: list[Unit] = field(default_factory=list)
    vertical: list[Unit] = field(default_factory=list)
    projection: pyproj.CRS | None = None
    mentions_feet: bool = False  # in its WKT, readable or not
    is_geocentric: bool = False

    def add_definition(self, definition: str, source: str) -> None:
        """Add the units of a CRS that is given as WKT or a code. `source` says where, for reports and messages."""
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
    """The `crs` option, which is a code or WKT. PROJ strings are refused, since they can name files."""
    if text is None:
        return None
    code = _CRS_CODE.fullmatch(text)
    with suppress(pyproj.exceptions.CRSError):
        crs = _crs_of_code(code) if code else pyproj.CRS.from_wkt(text)
        if len(crs.axis_info) > 1:
            return crs
    quoted = text[:_MAX_QUOTED_CHARACTERS]
    raise BadOptionError(f"bad option crs: {quoted!r} is not a code such as EPSG:2263, or WKT, for X and Y")


def _crs_of_code(code: re.Match[str]) -> pyproj.CRS:
    authority = (code["authority"] or "EPSG").upper()
    vertical = f"+{code['vertical_code']}" if code["vertical_code"] else ""
    return pyproj.CRS(f"{authority}:{code['code']}{vertical}")


def declared_units(cloud: PointCloud, crs: pyproj.CRS | None) -> Declarations:
    """The file's declarations, or those of `crs`. A unit of Z that only the file gives is kept."""
    in_file = _declared_in_file(cloud)
    if crs is None:
        return in_file
    given = Declarations()
    given.add_crs(crs, "crs option")
    given.vertical = given.vertical or in_file.vertical
    return given


def stated_wkt(cloud: PointCloud) -> str:
    """The text of the first WKT record that has any, or ""."""
    for key in WKT_RECORDS:
        record = cloud.crs_record(key) or b""
        text = until_zero(record[:_MAX_WKT_BYTES])
        if b"[" in text:
            return text.decode("utf-8-sig", "replace").strip()
    return ""


def _declared_in_file(cloud: PointCloud) -> Declarations:
    declared = _declared_in_wkt(stated_wkt(cloud))
    in_keys = _declared_in_geokeys(cloud)
    if declared.horizontal and cloud.wkt_overrules_geokeys:
        declared.vertical = declared.vertical or in_keys.vertical
        return declared
    declared.horizontal += in_keys.horizontal
    declared.vertical += in_keys.vertical
    declared.projection = declared.projection or in_keys.projection
    declared.is_geocentric |= in_keys.is_geocentric
    return declared


def _declared_in_wkt(wkt: str) -> Declarations:
    declared = Declarations(mentions_feet=bool(re.search(r"foot|feet", wkt, re.IGNORECASE)))
    if wkt:
        declared.add_definition(wkt, "WKT")
    nested = None if declared.vertical else _VERTICAL_WKT.search(wkt)
    if nested and float(nested["metres"]):
        known_unit = pyproj.get_units_map("EPSG", "linear").get(nested["name"])  # libLAS gives feet a size of 1
        metres = known_unit.conv_factor if known_unit else float(nested["metres"])
        declared.vertical.append(Unit(name=nested["name"], metres=metres, source="WKT"))
    return declared


def _declared_in_geokeys(cloud: PointCloud) -> Declarations:
    entries = read_entries(cloud.crs_record(GEOKEY_RECORD) or b"")
    values = {key: value for key, location, _, value in entries.tolist() if location == 0}
    model_type = values.get(_MODEL_TYPE)
    declared = Declarations(is_geocentric=model_type == _GEOCENTRIC_MODEL)
    declared.horizontal = _units_by_code(values, _LINEAR_UNIT) or _unit_by_size(cloud, entries)
    declared.vertical = _units_by_code(values, _VERTICAL_UNIT)

    crs_keys = [_PROJECTED_CRS]
    # A unit key is the usual way to say that a vertical CRS is used in another unit, so that is no conflict.
    if not declared.vertical:
        crs_keys.append(_VERTICAL_CRS)
    # Projected files often name their base geographic CRS too.
    if model_type == _GEOGRAPHIC_MODEL or (model_type is None and _PROJECTED_CRS not in values):
        crs_keys.append(_GEOGRAPHIC_CRS)
    for key in crs_keys:
        if key in values:
            declared.add_definition(f"EPSG:{values[key]}", f"EPSG:{values[key]} in GeoTIFF key {key}")
    if model_type == _GEOGRAPHIC_MODEL:
        declared.horizontal.append(Unit(name="degree", metres=None, source=f"GeoTIFF key {_MODEL_TYPE}"))

    cited = _declared_in_citation(cloud)
    declared.horizontal = declared.horizontal or cited.horizontal
    declared.vertical = declared.vertical or cited.vertical
    declared.projection = declared.projection or cited.projection
    return declared


def _units_by_code(values: dict[int, int], key: int) -> list[Unit]:
    """The unit whose EPSG code a key holds, if any."""
    if key not in values:
        return []
    return [
        Unit(name=unit.name, metres=unit.conv_factor, source=f"GeoTIFF key {key}")
        for unit in pyproj.get_units_map("EPSG", "linear").values()
        if unit.code == str(values[key])
    ]


def _unit_by_size(cloud: PointCloud, entries: np.ndarray) -> list[Unit]:
    """The unit of X and Y whose length a key gives, if any."""
    record = cloud.crs_record(GEOKEY_NUMBERS_RECORD) or b""
    double = np.dtype("<f8")
    numbers = np.frombuffer(record, double, len(record) // double.itemsize)
    for key, location, _, index in entries.tolist():
        is_size = key == _LINEAR_UNIT_SIZE and location == GEOKEY_NUMBERS_RECORD[1]
        if is_size and index < len(numbers) and 0 < numbers[index] < np.inf:
            metres = numbers[index]
            return [Unit(name=f"{metres:g} m", metres=metres, source=f"GeoTIFF key {key}")]
    return []


def _declared_in_citation(cloud: PointCloud) -> Declarations:
    declared = Declarations()
    text = cloud.crs_record(GEOKEY_TEXT_RECORD) or b""
    cited = _CITED_WKT.search(text[:_MAX_WKT_BYTES])
    if cited:
        declared.add_definition(cited["wkt"].decode(errors="replace"), "WKT in a GeoTIFF citation")
    return declared
