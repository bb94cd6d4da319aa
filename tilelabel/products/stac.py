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
from api_schemas.options import PRODUCT_TYPES, RASTERS, RESULT_TYPES, Product
from api_schemas.report import Report
from tilelabel.blocks.tiling import MAX_DISTANCE
from tilelabel.formats.cloud import CloudFile, PointCloud
from tilelabel.formats.output import format_of, stem_of

if TYPE_CHECKING:
    from tilelabel.products.rasters import Rasters

_ADJUSTED_EPOCH = datetime(1980, 1, 6, tzinfo=UTC) + timedelta(seconds=1e9 - 18)  # with the leap seconds since 2017
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
_SECONDS_OF_A_WEEK = 604_800
_SCHEMA_TYPES = {"f": SchemaType.FLOATING, "i": SchemaType.SIGNED}


def stac_item(
    cloud: PointCloud,
    result: CloudFile,
    destination: Path,
    products: Mapping[Product, Path],
    crs: pyproj.CRS | None,
    rasters: "Rasters | None",
    report: Report,
) -> bytes:
    """`result` is the written file, which will be called `destination`."""
    box, times = _survey(cloud)
    geometry, bbox = _footprint(box, crs) if box and crs else (None, None)
    start, end = times or (None, None)
    properties = {"created": pystac.utils.datetime_to_str(now := datetime.now(UTC), "seconds")}
    item = pystac.Item(stem_of(destination), geometry, bbox, start or _date_made(cloud) or now, properties, start, end)
    item.common_metadata.description = f"Classified by tilelabel with the model {report.model}."
    for extension in ("pc", "proj", "classification"):
        item.ext.add(extension)
    item.ext.pc.apply(report.points, "lidar", result.format.upper(), _schemas(result))
    item.properties |= _projection(crs) | ({"proj:bbox": box} if box else {})
    item.add_asset(
        RESULT, pystac.Asset(f"./{destination.name}", media_type=RESULT_TYPES[format_of(destination)], roles=["data"])
    )
    if report.classes:
        item.assets[RESULT].ext.classification.classes = [
            Classification.create(
                each.code, name=re.sub("[^0-9A-Za-z_]+", "-", each.name), title=each.name, count=each.points
            )
            for each in report.classes
        ]
    for key, path in products.items():
        asset = pystac.Asset(f"./{path.name}", media_type=PRODUCT_TYPES[key], roles=["overview"])
        if rasters and key in RASTERS:
            asset.roles, asset.extra_fields = ["data"], _projection(rasters.crs(key)) | rasters.stac_fields
        if key != "stac":
            item.add_asset(key, asset)
    return json.dumps(item.to_dict(include_self_link=False, transform_hrefs=False), indent=2).encode()


def _projection(crs: pyproj.CRS | None) -> dict[str, Any]:
    plan = crs and crs.to_2d()
    plan = plan.source_crs if plan and plan.is_bound else plan  # as when WKT has TOWGS84
    code = crs and plan and (crs.to_authority(min_confidence=90) or plan.to_authority())
    return {"proj:code": ":".join(code) if code else None, "proj:wkt2": crs.to_wkt() if crs else None}


def _survey(cloud: PointCloud) -> tuple[list[float], list[datetime]]:
    """The true bounds, whatever the header says, and the first and last time. Either may be empty."""
    corners, seconds = [], []
    earliest, latest = ((each - _ADJUSTED_EPOCH).total_seconds() for each in (_EARLIEST, datetime.now(UTC)))
    for xyz, times in cloud.coordinates_and_times():
        if not (is_placed := (np.abs(xyz) <= MAX_DISTANCE).all(0)).all():
            xyz = xyz[:, is_placed]
        corners += [xyz.min(1), xyz.max(1)] if xyz.size else []
        if times is not None:
            # Unset times, and seconds of the week under the wrong flag, would all fall in September 2011.
            times = times[(earliest < times) & (times < latest) & ((times < 0) | (times > _SECONDS_OF_A_WEEK))]
            seconds += [times.min(), times.max()] if len(times) else []
    box = [*np.min(corners, 0).tolist(), *np.max(corners, 0).tolist()] if corners else []
    return box, [_ADJUSTED_EPOCH + timedelta(seconds=round(pick(seconds))) for pick in (min, max) if seconds]


def _date_made(cloud: PointCloud) -> datetime | None:
    year, day = cloud.creation_day or (0, 0)
    is_date = _EARLIEST.year <= year <= datetime.now(UTC).year and 1 <= day <= 366
    return datetime(year, 1, 1, tzinfo=UTC) + timedelta(day - 1) if is_date else None


def _footprint(box: list[float], crs: pyproj.CRS) -> tuple[dict[str, Any] | None, list[float] | None]:
    """The box in longitude and latitude, as GeoJSON. None if the CRS cannot place it."""
    try:
        transformer = pyproj.Transformer.from_crs(crs.to_2d(), "OGC:CRS84", always_xy=True)
    except pyproj.exceptions.ProjError:
        return None, None
    x, y = np.array(transformer.transform([box[i] for i in (0, 3, 3, 0, 0)], [box[i] for i in (1, 1, 4, 4, 1)]))
    if not (np.isfinite(x).all() and (np.abs(y) <= 90).all()):
        return None, None
    x = np.where(np.abs(x) > 180, (x + 180) % 360 - 180, x)
    if np.ptp(x) <= 180:
        ring = np.column_stack([x, y]).tolist()
        return {"type": "Polygon", "coordinates": [ring]}, np.array([x.min(), y.min(), x.max(), y.max()]).tolist()
    west, south, east, north = bbox = np.array([x[x > 0].min(), y.min(), x[x < 0].max(), y.max()]).tolist()
    halves = [[[[w, south], [e, south], [e, north], [w, north], [w, south]]] for w, e in ((west, 180), (-180, east))]
    return {"type": "MultiPolygon", "coordinates": halves}, bbox  # GeoJSON cuts at the antimeridian


def _schemas(result: CloudFile) -> list[Schema]:
    return [
        Schema.create(name, dtype.itemsize, _SCHEMA_TYPES.get(dtype.base.kind, SchemaType.UNSIGNED))
        for name, dtype in result.dimensions().items()
    ]
