import json
from datetime import date
from pathlib import Path

import laspy
import numpy as np
import pystac
import pytest
import rasterio
from pystac.validation import JsonSchemaSTACValidator

import tilelabel
from tests.support.clouds import make_las, wkt, write_las, write_outputs


def valid_item(path):
    """Checked against the schemas that pystac ships. PROJJSON's is not among them, and no field here uses it."""
    document, validator = json.loads(path.read_text()), JsonSchemaSTACValidator()
    for uri in document["stac_extensions"]:
        name, version = uri.split("/")[3:5]
        schema = Path(pystac.__file__).parent / f"extensions/json-schema/{name}/{version}.json"
        validator.schema_cache[uri] = json.loads(schema.read_text())
    assert len(pystac.validation.validate_dict(document, validator=validator)) == 4
    return pystac.Item.from_file(path)


def test_the_item_describes_the_result_and_its_products(village, tmp_path):
    las = laspy.read(village)
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    las.gps_time = np.linspace(0, 60, len(las.points)) + 261_872_018  # from the start of 2020
    las.write(tmp_path / "in.laz")
    options = {"products": "dtm,chm,stac", "height_above_ground": True, "crs": "25832+7837"}
    report = tilelabel.label(tmp_path / "in.laz", tmp_path / "a b.copc.laz", **options)
    item = valid_item(tmp_path / "a b.stac.json")
    assert (item.id, set(item.assets), item.ext.pc.count) == ("a b", {"result", "dtm", "chm"}, len(las.points))
    assert [item.properties[f"{end}_datetime"] for end in ("start", "end")] == [f"2020-01-01T00:0{n}:00Z" for n in "01"]
    assert item.ext.pc.schemas[-1].properties == {"name": "HeightAboveGround", "size": 4, "type": "floating"}
    assert item.ext.proj.bbox == pytest.approx([*las.header.mins, *las.header.maxs], abs=1e-6)
    classes = item.assets["result"].ext.classification.classes
    assert {each.value: each.count for each in classes} == {each.code: each.points for each in report.classes}
    with rasterio.open(item.assets["dtm"].get_absolute_href()) as raster:
        projection = item.assets["dtm"].ext.proj
        assert (projection.shape, projection.transform) == (list(raster.shape), list(raster.transform)[:6])
        assert projection.code == "EPSG:25832"


@pytest.mark.parametrize(
    ("crs", "west", "bbox"),
    [
        (32632, 500_000, [9, 0, 9.018, 0.009]),
        (32660, 833_000, [179.991, 0, -179.991, 0.009]),
        (None, 0, None),
    ],
)
@pytest.mark.parametrize("output", ["out.las", "out.ply"])
def test_the_footprint_is_in_longitude_and_latitude(tmp_path, crs, west, bbox, output):
    source = write_las(tmp_path / "in.las", [[west, 0, 0], [west + 2000, 1000, 5]], vlrs=[wkt(crs)] if crs else [])
    write_outputs(source, tmp_path / output, [2, 6], products="stac")
    item = valid_item(tmp_path / "out.stac.json")
    assert item.bbox == (bbox and pytest.approx(bbox, abs=5e-4))


def test_without_absolute_times_the_date_is_the_headers(tmp_path):
    las = make_las([[0, 0, 0]])
    las.gps_time, las.header.creation_date = [3e8], date(2015, 3, 4)
    las.write(tmp_path / "in.las")
    write_outputs(tmp_path / "in.las", tmp_path / "out.las", [2], products="stac")
    assert valid_item(tmp_path / "out.stac.json").datetime.date() == date(2015, 3, 4)
