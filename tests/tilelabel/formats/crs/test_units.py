import laspy
import numpy as np
import pyproj
import pytest

import tilelabel
from tests.support.clouds import classes_of, geokeys, merged, rewrite, wkt, write_las, write_ply, xyz_columns
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats.crs.declared_units import parse_crs
from tilelabel.formats.crs.units import resolve_frame
from tilelabel.formats.opening import open_cloud

FOOT, US_FOOT = 0.3048, 1200 / 3937
UTM_POINT = [300_000, 5_000_000, 0]
NESTED_FEET = b',VERT_CS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["foot",0.3048],AXIS["Up",UP]]]'


def units_of(tmp_path, point, vlrs, units=None, z_units=None, crs=None):
    frame = resolve_frame(
        open_cloud(write_las(tmp_path / "in.las", [point], scale=1e-7, vlrs=vlrs)), units, z_units, parse_crs(crs)
    )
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
        (UTM_POINT, [laspy.VLR("liblas", 2112, "", wkt(26910).record_data[:-2] + NESTED_FEET)], (1, FOOT)),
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


def test_a_unit_given_by_its_size(tmp_path):
    keys = np.array([1, 1, 0, 2, 3076, 0, 1, 32767, 3077, 34736, 1, 1], "<u2").tobytes()
    vlrs = [
        laspy.VLR("LASF_Projection", 34735, "", keys),
        laspy.VLR("LASF_Projection", 34736, "", np.array([9, FOOT]).tobytes()),
    ]
    assert units_of(tmp_path, UTM_POINT, vlrs) == (FOOT, FOOT)


@pytest.mark.parametrize(
    ("crs", "expected"),
    [
        ("2263", (US_FOOT, FOOT)),
        ("epsg: 26910 + 6360", (1, US_FOOT)),
        ("ESRI:102718", (US_FOOT, FOOT)),
        (pyproj.CRS(2263).to_wkt(pretty=True), (US_FOOT, FOOT)),
    ],
    ids=["number", "compound", "ESRI", "WKT"],
)
def test_the_crs_option_replaces_all_but_a_height_unit_that_it_lacks(tmp_path, crs, expected):
    assert units_of(tmp_path, UTM_POINT, [geokeys({3072: 32632, 4099: 9002})], crs=crs) == pytest.approx(expected)


@pytest.mark.parametrize("crs", ["EPSG:1", "feet", "+proj=utm +zone=32", "EPSG:5703", "EPSG:4326"])
def test_a_crs_that_cannot_be_the_files_is_refused(tmp_path, crs):
    with pytest.raises(BadOptionError, match="bad option crs"):
        units_of(tmp_path, UTM_POINT, [], crs=crs)


def test_the_crs_option_goes_into_las_made_from_ply(tmp_path):
    source = write_ply(tmp_path / "in.ply", xyz_columns([[1e6, 2e5, 0]]))
    assert tilelabel.label(source, tmp_path / "out.laz", crs=2263).horizontal_unit.source == "crs option"
    assert laspy.read(tmp_path / "out.laz").header.parse_crs().to_epsg() == 2263


@pytest.mark.parametrize("record", [wkt("EPSG:32632+5703"), geokeys({3072: 32632})], ids=["WKT", "keys"])
def test_coordinates_that_fit_the_crs_only_in_another_unit_are_refused(tmp_path, record):
    with pytest.raises(BadFileError, match=r"metre .* and foot .* units option"):
        units_of(tmp_path, [2.5e6, 1.7e7, 0], [record])
    cloud = open_cloud(write_las(tmp_path / "in.las", [[9e6, 9e6, 0]], vlrs=[record]))
    assert resolve_frame(cloud, None, None).horizontal.metres == 1
    assert "far outside the area" in cloud.warnings.pop()


@pytest.mark.parametrize(
    ("declared", "width", "expected"), [(32632, 0.002, None), (27700, 0.002, None), (3857, 0.002, None), (4326, 60, 1)]
)
def test_the_coordinates_overrule_a_crs_of_the_wrong_kind(tmp_path, declared, width, expected):
    xyz = np.random.default_rng(0).uniform(0, [width, width, 20], (100, 3)) + np.array([9, 15, 0])
    cloud = open_cloud(write_las(tmp_path / "in.las", xyz, scale=1e-7, vlrs=[wkt(declared)]))
    assert resolve_frame(cloud, None, None).horizontal.metres == expected


def test_earth_centred_coordinates_are_refused(tmp_path):
    with pytest.raises(BadFileError, match="Z is not up"):
        units_of(tmp_path, [4.4e6, 7e5, 4.5e6 + 3e4], [wkt(4978)])


@pytest.mark.parametrize("record", [wkt("EPSG:2263+5703"), geokeys({3072: 2263, 4099: 9001})], ids=["WKT", "keys"])
def test_units_survive_a_passage_through_ply(tmp_path, record):
    ply = rewrite(write_las(tmp_path / "in.las", [[1e6, 2e5, 0]], vlrs=[record]), tmp_path / "out.ply", [2])
    for path in (ply, rewrite(ply, tmp_path / "back.las", [2])):
        frame = resolve_frame(open_cloud(path), None, None)
        assert (frame.horizontal.metres, frame.vertical.metres) == pytest.approx((US_FOOT, 1))


@pytest.mark.parametrize(
    ("code", "point"), [(27572, [600_000, 2_430_000, 0]), (31281, [80_000, 5_236_000, 0]), (27393, [0, 212_000, 0])]
)
def test_a_grid_in_grads_or_from_another_meridian_holds_its_own_points(tmp_path, code, point):
    cloud = open_cloud(write_las(tmp_path / "in.las", [point], vlrs=[geokeys({3072: code})]))
    assert (resolve_frame(cloud, None, None).horizontal.metres, cloud.warnings) == (1, set())


@pytest.mark.parametrize(
    ("keys", "crs", "expected"),
    [
        ({}, "+proj=utm +zone=10 +datum=WGS84 +units=us-ft", (US_FOOT, US_FOOT)),
        ({3076: 9001}, "+proj=utm +zone=10 +datum=WGS84 +vunits=ft", (1, FOOT)),
        ({3076: 9002}, "+proj=utm +zone=10 +datum=WGS84", (FOOT, FOOT)),
    ],
)
def test_wkt_in_a_citation_gives_the_units_that_the_keys_lack(tmp_path, keys, crs, expected):
    citation = laspy.VLR("LASF_Projection", 34737, "", f"unknown|ESRI PE String = {pyproj.CRS(crs).to_wkt()}|".encode())
    assert units_of(tmp_path, UTM_POINT, [geokeys({3072: 32767} | keys), citation]) == pytest.approx(expected)
