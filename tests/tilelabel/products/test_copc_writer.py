import laspy
import numpy as np
import pyproj
import pytest

import tilelabel
from tests.support.clouds import geokeys, make_las, noisy_las, run_pdal, write_las, write_outputs
from tilelabel.errors import BadFileError, TilelabelError
from tilelabel.formats.las.copc import is_copc
from tilelabel.formats.opening import open_cloud


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """A legacy file whose times number its points, and COPC of it with several levels."""
    folder, rng = tmp_path_factory.mktemp("copc"), np.random.default_rng(0)
    xyz = rng.uniform([5e5, 54e5, 0], [5e5 + 400, 54e5 + 300, 9], (450_000, 3))
    las = make_las(xyz, point_format=3, version="1.2", vlrs=[geokeys({1024: 1, 3072: 25832, 4096: 7837})])
    las.gps_time, las.return_number = np.arange(len(xyz)), rng.integers(1, 4, len(xyz))
    las.write(folder / "in.las")
    write_outputs(folder / "in.las", folder / "out.copc.laz", np.arange(len(xyz)) % 200)
    return las, folder / "out.copc.laz"


def in_box(las):
    return np.flatnonzero((abs(las.x - 500_100.0005) < 50) & (abs(las.y - 5_400_100.0005) < 50))


def test_laspy_queries_by_level_and_bounds(numbered):
    las, path = numbered
    with laspy.CopcReader.open(path) as reader:
        levels = [reader.query(level=level) for level in range(3)]
        box = laspy.Bounds(np.array([500_050.001, 5_400_050.001]), np.array([500_150, 5_400_150]))
        assert np.array_equal(np.sort(reader.query(box).gps_time), in_box(las))
        header, info = reader.header, reader.copc_info
    assert 10_000 < len(levels[0]) < len(levels[1])
    numbers = np.concatenate([each.gps_time for each in levels]).astype(int)
    assert np.array_equal(np.sort(numbers), las.gps_time)
    assert np.array_equal(np.concatenate([each.classification for each in levels]), numbers % 200)
    assert np.allclose([header.mins, header.maxs], [las.xyz.min(0), las.xyz.max(0)], rtol=0, atol=1e-6)
    assert list(header.number_of_points_by_return) == list(np.bincount(las.return_number, minlength=16)[1:])
    assert (info.gps_min, info.gps_max) == (0, len(numbers) - 1)
    assert header.global_encoding.wkt
    assert header.parse_crs() == pyproj.CRS("EPSG:25832+7837")


def test_pdal_queries_by_level_and_bounds(numbered, tmp_path):
    las, path = numbered

    def query(**options):
        stages = [{"type": "readers.copc", "filename": str(path), **options}, str(tmp_path / "part.las")]
        run_pdal(stages, tmp_path)
        return np.sort(laspy.read(tmp_path / "part.las").gps_time)

    assert np.array_equal(query(bounds="([500050.0005,500150.0005],[5400050.0005,5400150.0005])"), in_box(las))
    with laspy.CopcReader.open(path) as reader:
        assert np.array_equal(query(resolution=10), reader.query(level=0).gps_time)


def in_order(las):
    return las.points[np.lexsort([las.intensity, las.Z, las.Y, las.X])]


@pytest.mark.parametrize(("before", "after"), [(0, 6), (1, 6), (2, 7), (3, 7), (6, 6), (7, 7), (8, 8)])
def test_every_field_and_record_survives(tmp_path, before, after):
    las = noisy_las(before)
    las.classification = np.arange(300) % 31
    las.write(tmp_path / "in.laz")
    write_outputs(tmp_path / "in.laz", tmp_path / "out.copc.laz", las.classification, confidence=True)
    result = laspy.read(tmp_path / "out.copc.laz")
    assert result.point_format.id == after
    old, new = in_order(las), in_order(result)
    for name in las.point_format.dimension_names:
        values = np.rint(new.scan_angle * 0.006) if name == "scan_angle_rank" else new[name]
        assert np.array_equal(old[name], values, equal_nan=True), name
    assert np.array_equal(new.array["confidence"], new.classification)
    written = open_cloud(tmp_path / "out.copc.laz")
    assert (written.payload((b"vendor", 1)), written.payload((b"vendor", 2))) == (b"\xff\0kept", b"at the end")


def test_waveforms_and_too_many_points_in_one_spot_are_refused(tmp_path, monkeypatch):
    with pytest.raises(BadFileError, match="no place for the waveforms of its point format 4"):
        tilelabel.label(write_las(tmp_path / "in.las", [[1, 2, 3]], point_format=4), tmp_path / "out.copc.laz")
    monkeypatch.setattr("tilelabel.products.copc_writer.MAX_NODE_BYTES", 3000)
    with pytest.raises(BadFileError, match="over 100 points in one spot"):
        write_outputs(write_las(tmp_path / "in.las", [[1, 2, 3]] * 101), tmp_path / "out.copc.laz", [1] * 101)
    assert [path.name for path in tmp_path.iterdir()] == ["in.las"]


def test_the_crs_option_is_written_even_into_copc(numbered, tmp_path):
    write_outputs(numbered[1], tmp_path / "out.copc.laz", np.ones(450_000), crs="EPSG:32632")
    with laspy.CopcReader.open(tmp_path / "out.copc.laz") as reader:
        assert reader.header.parse_crs().to_epsg() == 32632
        assert [vlr.record_id for vlr in reader.header.vlrs].count(2112) == 1


def test_real_files_of_every_kind(test_data, tmp_path):
    refused, result = [], tmp_path / "out.copc.laz"
    for path in sorted((test_data / "formats").glob("*.[lp][al]?")):
        if path.name == "pdal_issue_2421.ply":  # its one point lies beyond what LAS can place
            continue
        try:
            cloud = open_cloud(path)
            write_outputs(path, result, np.full(cloud.point_count, 2), height_above_ground=True, products="dtm,stac")
        except TilelabelError as error:
            refused.append(str(error))
            continue
        assert is_copc(open_cloud(result)), path
        with laspy.CopcReader.open(result) as reader:
            points = reader.query()
        before = np.concatenate([[], *(chunk.xyz[0] for chunk in cloud.chunks())])
        assert np.allclose(np.sort(points.x), np.sort(before), rtol=0, atol=1e-5), path
        assert np.isfinite(points["HeightAboveGround"]).all(), path
    assert len(refused) == 6, refused  # five with waveforms, and a PLY without z


def test_wkt_that_nobody_can_read_is_set_aside_so_that_pdal_opens_the_result(tmp_path):
    source = write_las(tmp_path / "in.las", [[1, 2, 3]], vlrs=[laspy.VLR("LASF_Projection", 2112, "", b"''\0")])
    write_outputs(source, tmp_path / "out.copc.laz", [2])
    assert open_cloud(tmp_path / "out.copc.laz").payload((b"LASF_Spec", 7)) == b"''\0"
    run_pdal(["out.copc.laz", "pdal.las"], tmp_path)
    assert len(laspy.read(tmp_path / "pdal.las")) == 1
