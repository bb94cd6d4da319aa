import laspy
import numpy as np
import pyproj
import pytest

import tilelabel
from tests.clouds import classes_of, merged, write_las
from tilelabel.errors import BadFileError
from tilelabel.formats import open_cloud
from tilelabel.formats.units import resolve_frame

FOOT, US_FOOT = 0.3048, 1200 / 3937
UTM_POINT = [300_000, 5_000_000, 0]


def geokeys(keys):
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes())


def wkt(definition):
    return laspy.VLR("LASF_Projection", 2112, "", pyproj.CRS(definition).to_wkt("WKT1_GDAL").encode() + b"\0")


def units_of(tmp_path, point, vlrs, units=None, z_units=None):
    frame = resolve_frame(open_cloud(write_las(tmp_path / "in.las", [point], scale=1e-7, vlrs=vlrs)), units, z_units)
    return frame.horizontal.metres, frame.vertical.metres


@pytest.mark.parametrize(
    ("point", "vlrs", "expected"),
    [
        (UTM_POINT, [], (1, 1)),
        (UTM_POINT, [laspy.VLR("LASF_Projection", 2112, "", b'""\0')], (1, 1)),
        (UTM_POINT, [wkt("EPSG:2263")], (US_FOOT, US_FOOT)),
        (UTM_POINT, [wkt("EPSG:26910+6360")], (1, US_FOOT)),
        (UTM_POINT, [geokeys({1024: 1, 3072: 26910, 4099: 9002})], (1, FOOT)),
        (UTM_POINT, [geokeys({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002})], (FOOT, FOOT)),
        (UTM_POINT, [geokeys({1024: 2, 2048: 4326})], (1, 1)),
        (UTM_POINT, [geokeys({3072: 2263, 4096: 5703, 4099: 9003})], (US_FOOT, US_FOOT)),
        ([9, 45, 0], [geokeys({1024: 2, 2048: 4326})], (None, 1)),
        (UTM_POINT, [geokeys({3072: 32632, 3076: 9002})], (1, 1)),
        (np.divide(UTM_POINT, FOOT), [geokeys({3072: 32632, 3076: 9002})], (FOOT, FOOT)),
    ],
)
def test_declared_units(tmp_path, point, vlrs, expected):
    assert units_of(tmp_path, point, vlrs) == pytest.approx(expected, abs=1e-9)


def test_an_unsettled_conflict_is_refused_until_an_option_settles_it(tmp_path):
    conflict = [geokeys({3072: 32632, 3076: 9002})]
    with pytest.raises(BadFileError, match=r"foot .* and metre .* units option"):
        units_of(tmp_path, [9e6, 9e6, 0], conflict)
    assert units_of(tmp_path, [9e6, 9e6, 0], conflict, "ft", "m") == (FOOT, 1)


def test_unclear_heights_and_unreadable_feet_are_refused(tmp_path):
    with pytest.raises(BadFileError, match="z_units option"):
        units_of(tmp_path, UTM_POINT, [wkt("EPSG:26910+6360"), geokeys({4099: 9001})])
    with pytest.raises(BadFileError, match="mentions feet"):
        units_of(tmp_path, UTM_POINT, [laspy.VLR("LASF_Projection", 2112, "", b'PROJCS["x",UNIT["Foot_US",0.3')])


@pytest.mark.parametrize("unit", ["feet", "degrees", "undeclared degrees", "web mercator"])
def test_a_scene_gets_the_same_labels_in_other_units(village, tmp_path, unit):
    xyz, other = laspy.read(village).xyz, tmp_path / "other.las"

    def moved(crs):
        return np.column_stack(pyproj.Transformer.from_crs(32632, crs, always_xy=True).transform(*xyz.T))

    if unit == "feet":
        write_las(other, xyz / US_FOOT, vlrs=[wkt("EPSG:2263")])
    elif unit == "web mercator":
        write_las(other, moved(3857), vlrs=[wkt("EPSG:3857")])
    else:
        write_las(other, moved(4326), scale=[1e-8, 1e-8, 0.001], vlrs=[wkt("EPSG:4326")] if unit == "degrees" else [])
    metres = write_las(tmp_path / "metres.las", xyz)
    tilelabel.label(metres, tmp_path / "a.las")
    tilelabel.label(other, tmp_path / "b.las")
    assert (merged(classes_of(tmp_path / "a.las")) == merged(classes_of(tmp_path / "b.las"))).mean() > 0.97
    cloud = open_cloud(other)
    (chunk,) = cloud.chunks()
    resolve_frame(cloud, None, None).to_metres(chunk.xyz)
    assert np.ptp(chunk.xyz, axis=1) == pytest.approx(np.ptp(xyz, axis=0), rel=0.01)
