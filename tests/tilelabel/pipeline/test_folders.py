import json
import os
import shutil

import laspy
import numpy as np
import pyproj
import pytest

import tilelabel
from api_schemas.options import LabelOptions
from model_export.simulation.simulator import simulate
from tests.support.clouds import assert_same, classes_of, cut_up, write_las
from tests.support.servers import run_cli
from tilelabel.errors import BadFileError, BadOptionError, OutputError
from tilelabel.survey.tile_files import destinations

PLY_XYZ = "".join(f"property float {axis}\n" for axis in "xyz")


@pytest.fixture
def whole(labelled_county):
    return laspy.read(labelled_county)


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr("tilelabel.pipeline.executor.LocalExecutor.wave_points", 1)


def statuses(summary):
    return {tile.name: tile.status for tile in summary.tiles}


def test_a_real_tile_cut_in_four_gets_the_labels_of_the_uncut_tile(test_data, tmp_path):
    tile = test_data / "airborne/val/france_suburb.laz"
    masks = cut_up(tile, tmp_path / "in", 2)
    whole = tilelabel.label(tile, tmp_path / "whole.laz", confidence=True, evaluate=True)
    done = run_cli("label", tmp_path / "in", tmp_path / "out", "--confidence", "--evaluate", "--json")
    assert_same(tmp_path / "out", masks, laspy.read(tmp_path / "whole.laz"))
    assert json.loads(done.stdout)["total"]["evaluation"] == whole.evaluation.model_dump()
    assert tilelabel.evaluate(tmp_path / "out", tmp_path / "in") == tilelabel.evaluate(tmp_path / "whole.laz", tile)


def test_tiles_written_one_by_one_get_the_labels_of_the_uncut_tile(county, whole, tmp_path, one_at_a_time):
    masks, percents = cut_up(county, tmp_path / "in", 4), []
    options = {"confidence": True, "on_progress": lambda stage, percent: percents.append(percent)}
    summary = tilelabel.label_folder(tmp_path / "in", tmp_path / "out", **options)
    assert_same(tmp_path / "out", masks, whole)
    assert (summary.total.points, percents[-1]) == (len(whole), pytest.approx(100))
    assert percents == sorted(percents)
    tilelabel.label_folder(tmp_path / "in", tmp_path / "out", separately=True)
    assert any(
        (classes_of(tmp_path / "out" / name) != whole.classification[mask]).any() for name, mask in masks.items()
    )


@pytest.mark.parametrize("bounds", ["the uncut tile's", "zero"])
def test_wrong_bounds_in_the_headers_change_no_label(county, whole, tmp_path, bounds, one_at_a_time):
    masks = cut_up(county, tmp_path / "in", 2)
    for name in masks:
        with (tmp_path / "in" / name).open("r+b") as stream:
            stream.seek(179)
            stream.write(bytes(48) if bounds == "zero" else county.read_bytes()[179:227])
    tilelabel.label_folder(tmp_path / "in", tmp_path / "out", confidence=True)
    assert_same(tmp_path / "out", masks, whole)


def test_a_tile_whose_header_puts_it_elsewhere_still_gets_its_neighbours(county, whole, tmp_path, one_at_a_time):
    masks = cut_up(county, tmp_path / "in", 2)
    with (tmp_path / "in/1_1.laz").open("r+b") as stream:
        stream.seek(179)
        stream.write((np.frombuffer(county.read_bytes()[179:227]) + 20_000).tobytes())
    tilelabel.label_folder(tmp_path / "in", tmp_path / "out", confidence=True)
    assert_same(tmp_path / "out", {"1_1.laz": masks["1_1.laz"]}, whole)


@pytest.mark.parametrize("buffer", [0, 5])
def test_narrow_tiles_and_other_names_for_the_crs_stay_neighbours(village, tmp_path, buffer):
    las, names = laspy.read(village), ["RGF93 v1 / Lambert-93", "RGF93 / Lambert-93", "RGF_1993_Lambert_93"]
    (tmp_path / "in").mkdir()
    along = las.x - las.x.min()
    for (west, east), name in zip([(0, 1.5), (1.5, 66), (66, 99)], names, strict=True):
        part = las[(along >= west - 2 * buffer * (west > 2)) & (along < east + buffer * (east > 2))]
        wkt = pyproj.CRS(2154).to_wkt("WKT1_ESRI" if "_" in name else "WKT1_GDAL").replace(names[0], name)
        part.vlrs = [laspy.vlrs.known.WktCoordinateSystemVlr(wkt)]
        part.write(tmp_path / f"in/{west}.laz")
    summary = tilelabel.label_folder(tmp_path / "in", tmp_path / "out")
    assert not any("alone" in note for tile in summary.tiles for note in tile.report.warnings)
    if not buffer:
        tilelabel.label(village, tmp_path / "whole.laz")
        assert np.array_equal(classes_of(tmp_path / "out/0.laz"), classes_of(tmp_path / "whole.laz")[along < 1.5])


def test_a_stray_point_opens_no_more_tiles_than_the_sweep_needs(tmp_path, one_at_a_time):
    (tmp_path / "in").mkdir()
    for number in range(8):
        corners = np.array([[0, 0, 0], [999, 999, 0]] * 600) + np.array([1000 * number, 0, 0])
        write_las(tmp_path / f"in/{number}.las", np.vstack([corners, [[-9000, 0, 0]][: number // 7] or corners[:1]]))
    stages = []
    tilelabel.label_folder(
        tmp_path / "in", tmp_path / "out", on_progress=lambda stage, percent: stages.append((stage, percent))
    )
    tiled_first = {
        percent for stage, percent in stages[: [stage for stage, _ in stages].index("infer")] if stage == "tile"
    }
    assert len(tiled_first) == 3  # before, between and after two tiles


def test_tiles_that_lacked_a_neighbour_are_labelled_again_when_it_is_back(county, whole, tmp_path):
    masks, tile = cut_up(county, tmp_path / "in", 2), tmp_path / "in/1_1.laz"

    def lose(stage, percent):
        if stage == "tile" and tile.exists():
            tile.rename(tmp_path / "away")

    assert len(tilelabel.label_folder(tile.parent, tmp_path / "out", confidence=True, on_progress=lose).failed) == 1
    (tmp_path / "away").rename(tile)
    tilelabel.label_folder(tile.parent, tmp_path / "out", confidence=True)
    assert_same(tmp_path / "out", masks, whole)


def test_odd_names_are_labelled_and_shown_as_text(tmp_path):
    (source := tmp_path / "in").mkdir()
    for number, name in enumerate([os.fsdecode(b"caf\xe9.las"), "\x1b[2J\n.las", "n" * 245 + ".las"]):
        write_las(source / name, np.eye(3) + 5000 * number)
    for status in ("labelled", "up to date"):
        summary = tilelabel.label_folder(source, tmp_path / "out", products="view")
        assert statuses(summary) == dict.fromkeys(["caf?.las", "?[2J?.las", "n" * 245 + ".las"], status)


def test_a_run_that_was_cut_short_resumes_with_the_same_labels(county, whole, tmp_path, one_at_a_time):
    masks, seen = cut_up(county, tmp_path / "in", 3), []

    def interrupt(tile):
        seen.append(tile.name)
        if len(seen) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tilelabel.label_folder(tmp_path / "in", tmp_path / "out", confidence=True, on_tile=interrupt)
    summary = tilelabel.label_folder(tmp_path / "in", tmp_path / "out", confidence=True)
    assert statuses(summary) == {name: "up to date" if name in seen else "labelled" for name in masks}
    assert summary.total.points == len(whole)
    assert_same(tmp_path / "out", masks, whole)


def test_a_result_is_made_again_when_anything_that_it_depends_on_changes(tmp_path):
    (source := tmp_path / "in").mkdir()
    xyz = simulate(size=30, density=2).xyz
    xyz -= xyz.min(0)
    for name, east in {"a.las": 0, "b.las": 31, "far.las": 5000}.items():
        write_las(source / name, xyz + np.array([east, 0, 0]))

    def redone(**options):
        summary = tilelabel.label_folder(source, tmp_path / "out", **options)
        return [name for name, status in statuses(summary).items() if status == "labelled"]

    assert (len(redone()), redone()) == (3, [])
    write_las(source / "b.las", xyz[::2] + np.array([31, 0, 0]))
    assert redone() == ["a.las", "b.las"]
    (tmp_path / "out/far.las").write_bytes(b"spoiled")
    assert redone() == ["far.las"]
    assert len(redone(votes=2)) == 3


def test_no_result_stays_up_to_date_when_a_neighbour_that_the_headers_hide_changes(tmp_path):
    (source := tmp_path / "in").mkdir()
    for name, east in {"a.las": 0, "b.las": 2, "far.las": 5000}.items():
        write_las(source / name, np.eye(3) + np.array([east, 0, 0]))
    with (source / "a.las").open("r+b") as stream:
        stream.seek(179)  # the header's bounds
        stream.write(np.array([20_001.0, 20_000.0] * 2).tobytes())
    tilelabel.label_folder(source, tmp_path / "out")

    write_las(source / "b.las", np.eye(3) + np.array([3, 0, 0]))
    summary = tilelabel.label_folder(source, tmp_path / "out")
    assert statuses(summary) == {"a.las": "labelled", "b.las": "labelled", "far.las": "up to date"}


def test_a_tile_in_a_format_that_is_only_read_becomes_las_by_default(tmp_path):
    tiles = [tmp_path / "a.e57", tmp_path / "b.copc.laz"]
    for output_format, names in [(None, ["a.las", "b.copc.laz"]), ("ply", ["a.ply", "b.ply"])]:
        results = destinations(tiles, tmp_path / "out", output_format, LabelOptions(), inputs=[])
        assert [result.name for result in results] == names


def test_bad_files_stop_no_other_and_are_named_in_the_summary(village, labelled_village, tmp_path):
    (source := tmp_path / "in").mkdir()
    shutil.copy(village, source / "GOOD.LAZ")
    (source / "text.las").write_text("no points")
    (source / "._GOOD.LAZ").write_text("left by macOS")
    (source / "notes.txt").write_text("no tile")
    (source / "rows.ply").write_text("ply\nformat ascii 1.0\nelement vertex 1\n" + PLY_XYZ + "end_header\n1 two 3\n")
    done = run_cli("label", source, tmp_path / "new/out")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "error: 2 of 3 tiles failed")
    assert all(text in done.stdout for text in ("2 failed, 1 labelled", "text.las is not a point cloud", "'1 two 3'"))
    assert sorted(path.name for path in (tmp_path / "new/out").iterdir()) == [".tilelabel", "GOOD.LAZ"]
    assert (tmp_path / "new/out/GOOD.LAZ").read_bytes() == labelled_village


def test_scans_that_lie_on_top_of_each_other_do_not_mix(tmp_path):
    (source := tmp_path / "in").mkdir()
    for seed in (1, 2):
        xyz = simulate(size=40, density=3, seed=seed).xyz
        tilelabel.label(
            write_las(source / f"{seed}.las", xyz - xyz.min(0) + [0, 0, 9 * seed]), tmp_path / f"{seed}.las"
        )
    summary = tilelabel.label_folder(source, tmp_path / "out", output_format="laz")
    assert all(np.array_equal(classes_of(tmp_path / f"out/{n}.laz"), classes_of(tmp_path / f"{n}.las")) for n in (1, 2))
    assert sum("labelled alone" in note for tile in summary.tiles for note in tile.report.warnings) == 1


def test_no_input_or_other_result_is_overwritten(village, tmp_path):
    (source := tmp_path / "in").mkdir()
    for name in ("a.laz", "a.copc.laz"):
        shutil.copy(village, source / name)
    (tmp_path / "link").symlink_to(source)
    with pytest.raises(OutputError, match="never overwritten"):
        tilelabel.label_folder(source, tmp_path / "link", output_format="las")
    with pytest.raises(OutputError, match="never overwritten"):
        tilelabel.label_folder(source, shutil.copytree(source, tmp_path / "truth"), reference=tmp_path / "truth")
    with pytest.raises(OutputError, match="would both be written"):
        tilelabel.label_folder(source, tmp_path / "out", output_format="las")
    with pytest.raises(BadOptionError, match="must be one too"):
        tilelabel.label_folder(source, tmp_path / "out.laz")
    with pytest.raises(BadFileError, match=r"no \.las"):
        tilelabel.label_folder(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_references_go_by_name_and_none_may_lack_a_result(village, tmp_path):
    cut_up(village, tmp_path / "in", 2)
    (tmp_path / "truth").mkdir()
    laspy.read(tmp_path / "in/0_1.laz").write(tmp_path / "truth/0_1.LAS")
    summary = tilelabel.label_folder(tmp_path / "in", tmp_path / "out", reference=tmp_path / "truth")
    assert [tile.name for tile in summary.tiles if tile.report.evaluation] == ["0_1.laz"]
    assert summary.total.evaluation == tilelabel.evaluate(tmp_path / "out", tmp_path / "truth")
    assert "nothing was scored" in summary.tiles[0].report.warnings[-1]
    with pytest.raises(BadFileError, match="nothing could be scored"):
        tilelabel.label_folder(tmp_path / "in", tmp_path / "out", reference=village.parent)
    (tmp_path / "out/1_1.laz").unlink()
    with pytest.raises(BadFileError, match=r"no file for the reference 1_1\.laz"):
        tilelabel.evaluate(tmp_path / "out", tmp_path / "in")
