"""GeoTIFF keys, with which LAS before 1.4 states a CRS."""

import struct
from contextlib import suppress

import numpy as np

from tilelabel.errors import require_products_extra
from tilelabel.formats.cloud import PointCloud
from tilelabel.formats.las.layout import GEOKEY_NUMBERS_RECORD, GEOKEY_RECORD, GEOKEY_TEXT_RECORD, MAX_VLR_BYTES

# A key's value is in the entry itself if its location is 0, and otherwise an index into the record of that id.
ENTRY = np.dtype([("key", "<u2"), ("location", "<u2"), ("count", "<u2"), ("value", "<u2")])
_DIRECTORY_VERSION = (1, 1, 0)
_UNIT_KEYS = (2052, 2054, 2060, 3076, 4099)
_USER_DEFINED = 32767
_UNIT_CODES = [*range(9001, 9123), _USER_DEFINED]

# TIFF's types, and the bytes of one value.
_TEXT = 2
_SHORT = 3
_DOUBLE = 12
_TYPE_BYTES = {_TEXT: 1, _SHORT: 2, _DOUBLE: 8}
# TIFF's tags.
_ONE_PIXEL_TAGS = {256: 1, 257: 1, 258: 8, 262: 1, 273: 0, 279: 1}  # width, height, bits, grey, its offset, its bytes
_PIXEL_SCALE_TAG = 33550
_TIE_POINT_TAG = 33922
_TIFF_HEADER = b"II*\0" + struct.pack("<I", 8)  # little-endian, with the tags right after these 8 bytes
_TAG = struct.Struct("<HHI4s")  # tag, type, count, and the value or its offset
_INLINE_VALUE_BYTES = 4
_END_OF_TAGS = bytes(4)


def read_entries(directory: bytes) -> np.ndarray:
    """The keys in the payload of a GeoKey directory record, as an array of ENTRY."""
    return np.frombuffer(directory, ENTRY, len(directory) // ENTRY.itemsize)[1:]  # the first is the directory's header


def geokeys_as_wkt(cloud: PointCloud) -> str:
    """The CRS of the cloud's keys, or "". Only GDAL can read a projection that they define piece by piece."""
    require_products_extra(f"reading the GeoTIFF keys of {cloud.name}")
    import rasterio

    with (
        suppress(rasterio.errors.RasterioError, ValueError),
        rasterio.Env(GTIFF_REPORT_COMPD_CS=True),
        rasterio.MemoryFile(_as_geotiff(cloud)) as file,
        file.open(driver="GTiff") as image,
    ):
        return image.crs.to_wkt(version="WKT2_2019") if image.crs else ""
    return ""


def _as_geotiff(cloud: PointCloud) -> bytes:
    """An image of one pixel, with the cloud's keys."""
    directory, numbers, text = (
        (cloud.crs_record(key) or b"")[:MAX_VLR_BYTES]
        for key in (GEOKEY_RECORD, GEOKEY_NUMBERS_RECORD, GEOKEY_TEXT_RECORD)
    )
    entries = read_entries(directory)
    is_blank = entries["key"] == 0  # for one of these, GDAL would refuse them all
    is_unknown_unit = np.isin(entries["key"], _UNIT_KEYS) & ~np.isin(entries["value"], _UNIT_CODES)
    entries = entries[~is_blank & ~is_unknown_unit]  # at an unknown unit, GDAL prints a misleading complaint

    tags = {tag: (_SHORT, struct.pack("<H", value)) for tag, value in _ONE_PIXEL_TAGS.items()}
    tags[_PIXEL_SCALE_TAG] = (_DOUBLE, np.full(3, 2, "<f8").tobytes())
    tags[_TIE_POINT_TAG] = (_DOUBLE, np.zeros(6, "<f8").tobytes())
    # The ids of the LAS records are the numbers of the tags.
    tags[GEOKEY_RECORD[1]] = (_SHORT, struct.pack("<4H", *_DIRECTORY_VERSION, len(entries)) + entries.tobytes())
    tags[GEOKEY_NUMBERS_RECORD[1]] = (_DOUBLE, numbers.ljust(_TYPE_BYTES[_DOUBLE], b"\0"))
    tags[GEOKEY_TEXT_RECORD[1]] = (_TEXT, text.replace(b"\0", b"|") + b"\0")
    return _pack_tiff(tags)


def _pack_tiff(tags: dict[int, tuple[int, bytes]]) -> bytes:
    """A TIFF file, from the type and the data of each tag."""
    head = _TIFF_HEADER + struct.pack("<H", len(tags))
    values_start = len(head) + len(tags) * _TAG.size + len(_END_OF_TAGS)
    values = b""
    for tag, (tiff_type, data) in tags.items():
        count = len(data) // _TYPE_BYTES[tiff_type]
        offset = struct.pack("<I", values_start + len(values))
        head += _TAG.pack(tag, tiff_type, count, data if len(data) <= _INLINE_VALUE_BYTES else offset)
        values += data
    return head + _END_OF_TAGS + values
