"""A STAC item that describes the result and its products."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyproj
import pystac
from pystac.extensions.classification import Classification
from pystac.extensions.pointcloud import Schema, SchemaType

from api_schemas.job_files import RESULT
from api_schemas.metrics import ClassCount
from api_schemas.options import PRODUCT_TYPES, RASTERS, RESULT_TYPES, Product
from api_schemas.report import Report
from tilelabel.blocks.tiling import MAX_DISTANCE
from tilelabel.formats.cloud import CloudFile, PointCloud
from tilelabel.formats.output import format_of, stem_of

if TYPE_CHECKING:
    from tilelabel.products.rasters import Rasters

_GPS_EPOCH = datetime(1980, 1, 6, tzinfo=UTC)
_GPS_ADJUSTMENT = 1e9  # seconds that LAS subtracts from GPS time
_LEAP_SECONDS = 18  # by which GPS time has been ahead of UTC since 2017
_ADJUSTED_EPOCH = _GPS_EPOCH + timedelta(seconds=_GPS_ADJUSTMENT - _LEAP_SECONDS)
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)  # that a scan can plausibly be
_SECONDS_OF_A_WEEK = 604_800
_MIN_CRS_CONFIDENCE = 90  # percent, with which PROJ must identify a CRS
_SCHEMA_TYPES = {"f": SchemaType.FLOATING, "i": SchemaType.SIGNED}  # by numpy's kind; others are unsigned


def stac_item(
    cloud: PointCloud,
    result: CloudFile,
    destination: Path,
    products: Mapping[Product, Path],
    crs: pyproj.CRS | None,
    rasters: "Rasters | None",
    report: Report,
) -> bytes:
    """The item as JSON. `cloud` is the input, and `result` the written file, which will be called `destination`."""
    box, times = _bounds_and_times(cloud)
    geometry, bbox = _footprint(box, crs) if box and crs else (None, None)
    start, end = times or (None, None)
    now = datetime.now(UTC)
    item = pystac.Item(
        id=stem_of(destination),
        geometry=geometry,
        bbox=bbox,
        datetime=start or _creation_date(cloud) or now,
        properties={"created": pystac.utils.datetime_to_str(now, "seconds")},
        start_datetime=start,
        end_datetime=end,
    )
    item.common_metadata.description = f"Classified by tilelabel with the model {report.model}."
    for extension in ("pc", "proj", "classification"):
        item.ext.add(extension)
    item.ext.pc.apply(report.points, "lidar", result.format.upper(), _schemas(result))
    item.properties |= _projection(crs)
    if box:
        item.properties["proj:bbox"] = box

    media_type = RESULT_TYPES[format_of(destination)]
    item.add_asset(RESULT, pystac.Asset(f"./{destination.name}", media_type=media_type, roles=["data"]))
    if report.classes:
        item.assets[RESULT].ext.classification.classes = [_classification(count) for count in report.classes]
    for product, path in products.items():
        if product != "stac":
            item.add_asset(product, _product_asset(product, path, rasters))
    return json.dumps(item.to_dict(include_self_link=False, transform_hrefs=False), indent=2).encode()


def _classification(count: ClassCount) -> Classification:
    name = re.sub("[^0-9A-Za-z_]+", "-", count.name)  # the extension allows no other characters
    return Classification.create(count.code, name=name, title=count.name, count=count.points)


def _product_asset(product: Product, path: Path, rasters: "Rasters | None") -> pystac.Asset:
    asset = pystac.Asset(f"./{path.name}", media_type=PRODUCT_TYPES[product], roles=["overview"])
    if rasters and product in RASTERS:
        asset.roles = ["data"]
        asset.extra_fields = _projection(rasters.crs(product)) | rasters.stac_fields
    return asset


def _projection(crs: pyproj.CRS | None) -> dict[str, Any]:
    """The projection extension's fields. The code is that of the whole CRS, or else of its horizontal part."""
    if not crs:
        return {"proj:code": None, "proj:wkt2": None}
    horizontal = crs.to_2d()
    if horizontal.is_bound and horizontal.source_crs:  # as when WKT has TOWGS84
        horizontal = horizontal.source_crs
    code = crs.to_authority(min_confidence=_MIN_CRS_CONFIDENCE) or horizontal.to_authority()
    return {"proj:code": ":".join(code) if code else None, "proj:wkt2": crs.to_wkt()}


def _bounds_and_times(cloud: PointCloud) -> tuple[list[float], list[datetime]]:
    """The points' lowest and highest x, y and z, whatever the header says, and their first and last time.

    Either list may be empty.
    """
    corners = []
    seconds = []
    for xyz, times in cloud.coordinates_and_times():
        is_in_range = (np.abs(xyz) <= MAX_DISTANCE).all(axis=0)
        if not is_in_range.all():
            xyz = xyz[:, is_in_range]
        if xyz.size:
            corners += [xyz.min(axis=1), xyz.max(axis=1)]
        if times is not None:
            times = _plausible(times)
            if len(times):
                seconds += [times.min(), times.max()]

    box = [*np.min(corners, axis=0).tolist(), *np.max(corners, axis=0).tolist()] if corners else []
    first_and_last = [min(seconds), max(seconds)] if seconds else []
    return box, [_ADJUSTED_EPOCH + timedelta(seconds=round(time)) for time in first_and_last]


def _plausible(times: np.ndarray) -> np.ndarray:
    """Those of the adjusted GPS times that a scan can have."""
    earliest = (_EARLIEST - _ADJUSTED_EPOCH).total_seconds()
    latest = (datetime.now(UTC) - _ADJUSTED_EPOCH).total_seconds()
    # Unset times, and seconds of the week under the wrong flag, would all fall in September 2011.
    is_week_time = (times >= 0) & (times <= _SECONDS_OF_A_WEEK)
    return times[(earliest < times) & (times < latest) & ~is_week_time]


def _creation_date(cloud: PointCloud) -> datetime | None:
    """The day on which the file says that it was made, if that is plausible."""
    year, day = cloud.creation_day or (0, 0)
    is_date = _EARLIEST.year <= year <= datetime.now(UTC).year and 1 <= day <= 366
    return datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=day - 1) if is_date else None


def _footprint(box: list[float], crs: pyproj.CRS) -> tuple[dict[str, Any] | None, list[float] | None]:
    """The box in longitude and latitude, as a GeoJSON geometry and bbox. None if the CRS cannot place it."""
    try:
        transformer = pyproj.Transformer.from_crs(crs.to_2d(), "OGC:CRS84", always_xy=True)
    except pyproj.exceptions.ProjError:
        return None, None
    min_x, min_y, _, max_x, max_y, _ = box
    ring_x, ring_y = zip(*_ring(min_x, min_y, max_x, max_y), strict=True)
    longitudes, latitudes = np.array(transformer.transform(ring_x, ring_y))
    if not (np.isfinite(longitudes).all() and (np.abs(latitudes) <= 90).all()):
        return None, None
    longitudes = np.where(np.abs(longitudes) > 180, (longitudes + 180) % 360 - 180, longitudes)
    south, north = float(latitudes.min()), float(latitudes.max())

    crosses_antimeridian = np.ptp(longitudes) > 180
    if crosses_antimeridian:  # where GeoJSON cuts a polygon in two
        west, east = float(longitudes[longitudes > 0].min()), float(longitudes[longitudes < 0].max())
        halves = [[_ring(west, south, 180, north)], [_ring(-180, south, east, north)]]
        return {"type": "MultiPolygon", "coordinates": halves}, [west, south, east, north]
    west, east = float(longitudes.min()), float(longitudes.max())
    ring = np.column_stack([longitudes, latitudes]).tolist()
    return {"type": "Polygon", "coordinates": [ring]}, [west, south, east, north]


def _ring(west: float, south: float, east: float, north: float) -> list[list[float]]:
    """A box as a closed, counter-clockwise ring."""
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def _schemas(result: CloudFile) -> list[Schema]:
    """The point cloud extension's description of each dimension."""
    return [
        Schema.create(name, dtype.itemsize, _SCHEMA_TYPES.get(dtype.base.kind, SchemaType.UNSIGNED))
        for name, dtype in result.dimensions().items()
    ]
