"""Heights and rasters, from classes that the test knows."""

import json
import resource
import sys
import tempfile

import laspy
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from rio_cogeo import cog_validate

import tilelabel
from tests.support.clouds import geokeys, make_las, run_pdal, wkt, write_las, write_outputs, write_ply, xyz_columns
from tilelabel.errors import BadOptionError, OutputError
from tilelabel.formats.opening import open_cloud

RASTERS = "dtm,dsm,chm"
CORNER = np.array([500_100, 5_400_100, 0])  # tiles of cells meet 124 m east and 220 m north of it
FOOT = 1200 / 3937


def land(x, y):
    return 300 + 0.3 * x + 2 * np.sin(y / 30)


def scene(density=4, size=(200, 260)):
    """A hillside with a hall on a corner of four tiles, a crown 12 m high, and a bay without points."""
    x, y = np.random.default_rng(0).uniform(0, size, (int(density * np.prod(size)), 2)).T
    is_hall, is_tree = (abs(x - 124) < 25) & (abs(y - 220) < 15), (np.hypot(x - 50, y - 50) < 10) & (x * 1e3 % 1 < 0.7)
    z = np.where(is_hall, 360, land(x, y) + 12 * is_tree)
    is_dry = (x < 150) | (y > 50)
    return np.column_stack([x, y, z])[is_dry], np.select([is_hall, is_tree], [6, 5], 2)[is_dry]


def read(folder, product, name="out"):
    with rasterio.open(folder / f"{name}.{product}.tif") as raster:
        x, y = np.reshape(raster.xy(*np.indices(raster.shape)), (2, *raster.shape))
        return raster.read(1, masked=True).filled(np.nan), x, y


def make(folder, xyz, classes, output="out.las", vlrs=(), scale=0.001, **options):
    source = write_las(folder / "in.las", xyz, vlrs=vlrs, scale=scale)
    return write_outputs(source, folder / output, classes, **{"products": RASTERS} | options)


@pytest.mark.parametrize("resolution", [0.4, 1, 3])
def test_rasters_show_known_terrain(tmp_path, resolution):
    xyz, classes = scene()
    make(tmp_path, xyz + CORNER, classes, vlrs=[wkt(32632)], resolution=resolution)
    (dtm, x, y), (dsm, *_), (chm, *_) = (read(tmp_path, each) for each in RASTERS.split(","))
    assert np.allclose((x / resolution) % 1, 0.5)
    x, y = x - CORNER[0], y - CORNER[1]
    error, from_hall = np.abs(dtm - land(x, y)), np.maximum(abs(x - 124) - 25, abs(y - 220) - 15)
    assert np.nanpercentile(error[from_hall > 0], 95) < 0.02
    assert error[from_hall < 0].max() < 0.5
    assert np.allclose(dsm[from_hall < -3], 360, atol=0.1)
    assert np.nanmin(chm) >= 0
    assert chm[from_hall < -3].max() == 0
    assert np.percentile(chm[np.hypot(x - 50, y - 50) < 7], 80) == pytest.approx(12, abs=0.2 * resolution)
    for values in (dtm, dsm, chm):
        assert np.isnan(values[(x > 154) & (y < 46)]).all()
        assert np.isfinite(values[(x < 149) | (y > 51)]).all()
    for product in RASTERS.split(","):
        assert cog_validate(tmp_path / f"out.{product}.tif", strict=True, quiet=True) == (True, [], [])


def test_sparse_neighbours_line_up_without_a_gap(tmp_path):
    xyz, classes = scene(density=0.2, size=(150, 100))
    halves = []
    for half in (xyz[:, 0] < 70, xyz[:, 0] >= 70):
        make(tmp_path, xyz[half] + CORNER, classes[half], products="dtm")
        halves.append(read(tmp_path, "dtm"))
    dtm, x, y = (np.hstack(each) for each in zip(*halves, strict=True))
    assert np.array_equal(x[0] - CORNER[0], np.arange(150) + 0.5)
    assert np.abs(dtm - land(x - CORNER[0], y - CORNER[1])).mean() < 0.05


@pytest.mark.parametrize("resolution", [0.1, 0.2, 1])
def test_points_on_a_tiles_edges_do_not_make_its_raster_overlap_the_next(tmp_path, resolution):
    xyz = np.add([*scene(size=(50, 50))[0], [0, 0, 300], [50, 50, 317]], [770_501, 6_277_503, 0])
    make(tmp_path, xyz, [2] * len(xyz), products="dsm", resolution=resolution)
    with rasterio.open(tmp_path / "out.dsm.tif") as raster:
        assert raster.bounds == pytest.approx((770_501, 6_277_503, 770_551, 6_277_553), abs=1e-3)
        assert raster.read_masks(1).all()


@pytest.mark.parametrize(
    ("vlrs", "options", "crs", "per_metre", "unit"),
    [
        ([wkt("EPSG:2263+6360")], {}, "EPSG:2263+6360", [1 / FOOT] * 3, "US survey foot"),
        ([geokeys({1024: 1, 3072: 2263, 4096: 5703})], {}, "EPSG:2263+5703", [1 / FOOT, 1 / FOOT, 1], "metre"),
        ([wkt(32632)], {"crs": "EPSG:2263"}, "EPSG:2263", [1 / FOOT] * 3, "US survey foot"),
        ([wkt(4326)], {}, "EPSG:4326", [1 / 111_195, 1 / 111_195, 1], "metre"),
        ([], {}, None, [1, 1, 1], "metre"),
    ],
)
def test_rasters_and_heights_have_the_crs_and_units_of_the_file(tmp_path, vlrs, options, crs, per_metre, unit):
    xyz, classes = scene(size=(80, 80))
    corner = np.array([9, 48, 0] if per_metre[0] < 1 else [1e6, 2e5, 0])
    scale = 10.0 ** np.floor(np.log10(per_metre) - 3)
    points = xyz * per_metre + corner
    warnings = make(tmp_path, points, classes, vlrs=vlrs, scale=scale, height_above_ground=True, **options)
    assert any("no usable CRS" in each for each in warnings) == (crs is None)
    with rasterio.open(tmp_path / "out.dtm.tif") as dtm, rasterio.open(tmp_path / "out.chm.tif") as chm:
        assert dtm.res == pytest.approx(per_metre[:2])
        assert dtm.units == chm.units == (unit,)
        assert (dtm.crs and pyproj.CRS(dtm.crs)) == (crs and pyproj.CRS(crs))
        assert (chm.crs and pyproj.CRS(chm.crs)) == (crs and pyproj.CRS(crs).to_2d())
    dtm, x, y = read(tmp_path, "dtm")
    expected = land((x - corner[0]) / per_metre[0], (y - corner[1]) / per_metre[1]) * per_metre[2]
    assert np.median(np.abs(dtm - expected)) < 0.02
    las = laspy.read(tmp_path / "out.las")
    assert np.median(las.HeightAboveGround[classes == 5]) == pytest.approx(12 * per_metre[2], abs=0.02)
    assert las.point_format.dimension_by_name("HeightAboveGround").description.endswith(unit)


def test_overridden_units_change_the_crs_so_that_the_raster_stays_in_place(tmp_path):
    make(tmp_path, [[500_000 / FOOT, 5_400_000 / FOOT, 1]], [2], vlrs=[wkt(32632)], units="us-ft", z_units="m")
    with rasterio.open(tmp_path / "out.dtm.tif") as raster:
        place = pyproj.Transformer.from_crs(pyproj.CRS(raster.crs).to_2d(), 32632).transform(*raster.xy(0, 0))
        assert place == pytest.approx((500_000, 5_400_000), abs=1)
        assert raster.units == ("metre",)


def test_a_code_for_metres_with_a_key_for_feet_does_not_move_the_raster(test_data, tmp_path):
    source = test_data / "formats/pdal_mvk-thin.las"
    points = laspy.read(source)
    write_outputs(source, tmp_path / "out.copc.laz", points.classification, products="dtm")
    with rasterio.open(tmp_path / "out.dtm.tif") as raster:
        to_state_plane = pyproj.Transformer.from_crs(pyproj.CRS(raster.crs).to_2d(), 2255)
        assert to_state_plane.transform(*raster.bounds[:2]) == pytest.approx((points.x.min(), points.y.min()), abs=4)


@pytest.mark.parametrize(
    ("vlrs", "options"),
    [
        ([wkt(32632)], {"z_units": "us-ft"}),
        ([wkt("EPSG:2263+5703")], {"z_units": "us-ft"}),
        ([geokeys({1024: 1, 3072: 2263, 4096: 5703, 4099: 9003})], {}),
    ],
)
def test_heights_in_feet_are_not_declared_as_metres(tmp_path, vlrs, options):
    make(tmp_path, [[1e6, 2e5, 1]], [2], vlrs=vlrs, **options)
    with rasterio.open(tmp_path / "out.dtm.tif") as raster:
        assert raster.units == ("US survey foot",)
        assert pyproj.CRS(raster.crs).axis_info[2].unit_conversion_factor == pytest.approx(FOOT)


def test_a_foot_of_size_one_is_a_foot(test_data, tmp_path):
    report = tilelabel.label(test_data / "formats/laspy_1_4_w_evlr.laz", tmp_path / "out.laz", products="dtm,stac")
    assert report.vertical_unit.metres == pytest.approx(FOOT)
    with rasterio.open(tmp_path / "out.dtm.tif") as raster:
        assert raster.units == ("US survey foot",)
    assert json.loads((tmp_path / "out.stac.json").read_text())["properties"]["proj:code"] == "EPSG:2903"


def test_overviews_are_averages_and_no_scratch_file_has_a_name(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    named, copy = [], rasterio.shutil.copy
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(rasterio.shutil, "copy", lambda *a, **k: (copy(*a, **k), named.extend(scratch.iterdir())))
    xyz, classes = scene(density=0.1, size=(1101, 603))
    make(tmp_path, xyz + CORNER, classes, products="dtm")
    assert not named
    with rasterio.open(tmp_path / "out.dtm.tif") as raster:
        assert raster.overviews(1) == [2, 4, 8]
    for level in range(3):
        with rasterio.open(tmp_path / "out.dtm.tif", overview_level=level) as raster:
            x, y = np.reshape(raster.xy(*np.indices(raster.shape)), (2, *raster.shape)) - CORNER[:2, None, None]
            error = np.abs(raster.read(1, masked=True).filled(np.nan) - land(x, y))
        assert np.percentile(error[(x < 140) | (y > 60)], 90) < 0.1
        assert np.isnan(error[(x > 170) & (y < 30)]).all()


@pytest.mark.parametrize("source", ["las", "ascii", "binary_big_endian"])
@pytest.mark.parametrize("output", ["out.laz", "out.copc.laz", "out.ply"])
def test_heights_in_every_format_beside_confidence(tmp_path, source, output):
    xyz, classes = scene(density=1, size=(70, 70))
    path = tmp_path / "in"
    write_las(path, xyz, point_format=1) if source == "las" else write_ply(path, xyz_columns(xyz), source)
    write_outputs(path, tmp_path / output, classes, height_above_ground=True, confidence=True)
    points = next(open_cloud(tmp_path / output).records()) if output == "out.ply" else laspy.read(tmp_path / output)
    x, y, z, heights, confidence = (np.asarray(points[n]) for n in [*"xyz", "HeightAboveGround", "confidence"])
    assert np.percentile(np.abs(heights - (z - land(x, y))), 95) < 0.05
    assert np.allclose(confidence, np.asarray(points["classification"]) / 100)


def test_a_second_run_renews_its_own_heights_and_spares_those_of_others(tmp_path):
    las = make_las([[0, 0, 0], [0, 0, 7]])
    las.add_extra_dim(laspy.ExtraBytesParams("HeightAboveGround", "f8"))
    las.write(tmp_path / "a.las")
    write_outputs(tmp_path / "a.las", tmp_path / "b.las", [2, 1], height_above_ground=True)
    write_outputs(tmp_path / "b.las", tmp_path / "c.las", [1, 2], height_above_ground=True, confidence=True)
    las = laspy.read(tmp_path / "c.las")
    assert list(las.point_format.extra_dimension_names) == ["HeightAboveGround", "HeightAboveGround_2", "confidence"]
    assert (list(las.HeightAboveGround), list(las.HeightAboveGround_2)) == ([0, 0], [-7, 0])


def test_noise_and_withheld_points_are_left_out(tmp_path):
    las = make_las([[0, 0, z] for z in (10, -50, 90, 3, 40)])
    las.withheld = np.array([0, 0, 0, 1, 1])
    las.write(tmp_path / "in.las")
    write_outputs(tmp_path / "in.las", tmp_path / "out.las", [2, 7, 18, 2, 5], products=RASTERS)
    assert [read(tmp_path, each)[0].item() for each in RASTERS.split(",")] == [10, 10, 0]


@pytest.mark.slow
def test_class_options_do_not_change_what_is_ground(village, tmp_path):
    def rasters(**options):
        report = tilelabel.label(village, tmp_path / "out.laz", products=RASTERS, **options)
        assert report.products == {key: f"out.{key}.tif" for key in RASTERS.split(",")}
        return np.array([read(tmp_path, each)[0] for each in RASTERS.split(",")])

    plain = rasters()
    assert np.nanmax(plain[2]) > 5
    assert np.array_equal(rasters(map_classes="2:6,6:2,5:1"), plain, equal_nan=True)
    assert np.array_equal(rasters(only_classes="6"), plain, equal_nan=True)
    assert np.array_equal(rasters(keep_classes="2,6", only_classes="14"), rasters(keep_classes="2,6"), equal_nan=True)


def test_a_stray_point_and_a_wrong_header_box_do_not_widen_the_rasters(tmp_path):
    xyz, classes = scene(size=(40, 40))
    source = write_las(tmp_path / "in.las", [*xyz, [1e5, 1e5, 900]])
    with source.open("r+b") as file:
        file.seek(179)
        file.write(np.array([8e8, -8e8] * 3).tobytes())
    warnings = write_outputs(source, tmp_path / "out.las", [*classes, 2], products="dtm", height_above_ground=True)
    assert "the rasters leave out points that lie far from all others: 1" in warnings
    dtm, x, y = read(tmp_path, "dtm")
    assert dtm.shape == (40, 40)
    assert np.abs(dtm - land(x, y)).max() < 0.3
    assert np.abs(laspy.read(tmp_path / "out.las").HeightAboveGround).max() < 0.5


@pytest.mark.slow
def test_a_diagonal_corridor_is_stored_sparsely_or_refused_if_too_fine(tmp_path):
    along = np.arange(0, 8000.0)
    xyz = np.column_stack([along, along, along / 100])
    make(tmp_path, xyz, [2] * 8000, products="dtm")
    with rasterio.open(tmp_path / "out.dtm.tif") as raster:
        assert raster.shape == (7999, 7999)
        assert np.ravel(list(raster.sample([(5000.5, 5000.5), (10, 5000)]))) == pytest.approx([50, -9999], abs=0.02)
    assert (tmp_path / "out.dtm.tif").stat().st_size < 500_000
    stages = set()
    write_ply(tmp_path / "in.ply", xyz_columns(xyz), "ascii")
    with (tmp_path / "unbounded.las").open("wb") as file:
        file.write((tmp_path / "in.las").read_bytes())
        file.seek(179)
        file.write(bytes(48))
    for name in ("in.las", "in.ply", "unbounded.las"):
        with pytest.raises(BadOptionError, match="resolution: rasters of about"):
            tilelabel.label(
                tmp_path / name,
                tmp_path / "b.las",
                products="dtm",
                resolution=0.1,
                on_progress=lambda s, _: stages.add(s),
            )
    assert stages == {"inspect"}


def test_without_ground_heights_are_unknown(tmp_path):
    warnings = make(tmp_path, [[1, 1, 5]] * 3, [6, 5, 1], height_above_ground=True)
    assert any("no point is ground" in each for each in warnings)
    assert np.isnan(laspy.read(tmp_path / "out.las").HeightAboveGround).all()
    assert np.array_equal(
        [read(tmp_path, p)[0].item() for p in RASTERS.split(",")], [np.nan, 5, np.nan], equal_nan=True
    )


def test_an_empty_file_has_every_product(tmp_path):
    source = write_las(tmp_path / "in.las", np.zeros((0, 3)))
    tilelabel.label(source, tmp_path / "out.copc.laz", products=f"{RASTERS},stac,view", height_above_ground=True)
    assert np.isnan(read(tmp_path, "dtm")[0].item())
    assert json.loads((tmp_path / "out.stac.json").read_text())["properties"]["pc:count"] == 0
    with laspy.CopcReader.open(tmp_path / "out.copc.laz") as reader:
        assert len(reader.query()) == 0


def test_products_spare_inputs_and_appear_together_or_not_at_all(tmp_path):
    source = write_las(tmp_path / "in.las", [[1, 2, 3]]).rename(tmp_path / "out.dsm.tif")
    with pytest.raises(OutputError, match="is also an input"):
        tilelabel.label(source, tmp_path / "out.las", products=RASTERS)

    def cancel_at_the_end(stage, percent):
        if percent > 99.9:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        tilelabel.label(source, tmp_path / "b.las", products=RASTERS, on_progress=cancel_at_the_end)
    assert list(tmp_path.iterdir()) == [source]


def test_a_missing_extra_is_an_error_before_any_work(village, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(BadOptionError, match=r"dtm needs rasterio .* 'tilelabel\[products\]'"):
        tilelabel.label(village, tmp_path / "out.laz", products="dtm", on_progress=lambda s, _: s == "inspect" or 1 / 0)
    tilelabel.label(village, tmp_path / "out.copc.laz", height_above_ground=True)


def test_heights_and_rasters_agree_with_pdal_on_a_real_tile(test_data, tmp_path):
    source = test_data / "airborne/train/montpellier_77055_627760.laz"
    tilelabel.label(source, tmp_path / "out.laz", products=RASTERS, height_above_ground=True)
    ours = laspy.read(tmp_path / "out.laz")
    with rasterio.open(tmp_path / "out.dtm.tif") as raster:
        grid = {"resolution": 1, "width": raster.width, "height": raster.height}
        grid |= {"origin_x": raster.bounds.left, "origin_y": raster.bounds.bottom}
    highest = {"output_type": "max", "binmode": True, "where": "Classification != 7 && Classification != 18"}
    stages = [
        "out.laz",
        {"type": "writers.gdal", "filename": "pdal.dsm.tif", **highest, **grid},
        {"type": "filters.hag_delaunay"},
        {"type": "writers.las", "filename": "pdal.las", "extra_dims": "HeightAboveGround=float"},
        {"type": "filters.expression", "expression": "Classification == 2"},
        {"type": "filters.delaunay"},
        {"type": "filters.faceraster", **grid},
        {"type": "writers.raster", "filename": "pdal.dtm.tif"},
    ]
    run_pdal(stages, tmp_path)
    differences = {
        "heights": ours.HeightAboveGround - laspy.read(tmp_path / "pdal.las").HeightAboveGround,
        **{each: read(tmp_path, each)[0] - read(tmp_path, each, "pdal")[0] for each in ("dtm", "dsm")},
    }
    errors = {name: np.nanpercentile(np.abs(values), [50, 95]) for name, values in differences.items()}
    assert errors["dsm"][1] < 0.001
    assert (errors["dtm"] < [0.03, 0.2]).all()
    assert (errors["heights"] < [0.03, 0.2]).all()


@pytest.mark.parametrize("room", [1_000, 200_000, 600_000, 1_000_000, 1_500_000])
def test_a_full_disk_is_named_and_leaves_no_raster_with_holes(tmp_path, room):
    xyz = np.random.default_rng(0).uniform(0, [700, 500, 99], (3000, 3))
    source, limits = write_las(tmp_path / "in.las", xyz), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OutputError, match="cannot be written"):
            write_outputs(source, tmp_path / "out.copc.laz", [2] * 3000, products="dtm")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [source]
