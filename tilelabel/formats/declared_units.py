"""The units that a LAS file's WKT and GeoTIFF keys declare."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyproj

from api_schemas.report import Unit
from tilelabel.formats.las_layout import GLOBAL_ENCODING
from tilelabel.formats.las_reader import LasCloud

_WKT_RECORDS = ((b"LASF_Projection", 2112), (b"liblas", 2112))
_GEOKEY_RECORD = (b"LASF_Projection", 34735)
_WKT_RULES_BIT = 0x10
_MODEL_TYPE, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT = 1024, 2048, 3072, 3076
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_GEOGRAPHIC_MODEL = 2


@dataclass
class Declarations:
    """Every claim that a file makes, the most explicit first. They need not agree."""

    horizontal: list[Unit] = field(default_factory=list)
    vertical: list[Unit] = field(default_factory=list)
    projection: pyproj.CRS | None = None
    mentions_feet: bool = False  # in its WKT, readable or not

    def add_crs(self, definition: str, source: str) -> None:
        try:
            crs = pyproj.CRS(definition)
        except pyproj.exceptions.CRSError:  # user-defined codes and empty WKT are common, and declare nothing
            return
        if crs.is_projected and self.projection is None:
            self.projection = crs.to_2d()
        for index, axis in enumerate(crs.axis_info):
            if axis.direction == "up":
                self.vertical.append(Unit(name=axis.unit_name, metres=axis.unit_conversion_factor, source=source))
            elif index == 0:
                metres = None if crs.is_geographic else axis.unit_conversion_factor
                self.horizontal.append(Unit(name=axis.unit_name, metres=metres, source=source))


def declared_units(cloud: LasCloud) -> Declarations:
    declared = Declarations()
    wkt = next(filter(None, map(cloud.payload, _WKT_RECORDS)), b"").split(b"\0")[0].decode("utf-8", "replace")
    declared.mentions_feet = bool(re.search(r"foot|feet", wkt, re.IGNORECASE))
    if "[" in wkt:
        declared.add_crs(wkt, "WKT")
    if declared.horizontal and GLOBAL_ENCODING.get(cloud.preamble.header) & _WKT_RULES_BIT:
        return declared

    directory = cloud.payload(_GEOKEY_RECORD) or b""
    entries = np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:].tolist()
    keys = {key: value for key, location, _, value in entries if location == 0}
    for key, claims in ((_LINEAR_UNIT, declared.horizontal), (_VERTICAL_UNIT, declared.vertical)):
        for unit in pyproj.get_units_map("EPSG", "linear").values() if key in keys else ():
            if unit.code == str(keys[key]):
                claims.insert(0, Unit(name=unit.name, metres=unit.conv_factor, source=f"GeoTIFF key {key}"))
    # Projected files often name their base geographic CRS too.
    is_geographic = keys.get(_MODEL_TYPE) == _GEOGRAPHIC_MODEL or not {_MODEL_TYPE, _PROJECTED_CRS} & keys.keys()
    # A unit key is the usual way to say that a vertical CRS is used in another unit, so that is no conflict.
    applies = {_PROJECTED_CRS: True, _VERTICAL_CRS: not declared.vertical, _GEOGRAPHIC_CRS: is_geographic}
    for key in applies:
        if applies[key] and key in keys:
            declared.add_crs(f"EPSG:{keys[key]}", f"EPSG:{keys[key]} in GeoTIFF key {key}")
    if keys.get(_MODEL_TYPE) == _GEOGRAPHIC_MODEL:
        declared.horizontal.append(Unit(name="degree", metres=None, source=f"GeoTIFF key {_MODEL_TYPE}"))
    return declared
