"""The `view` product, read as docs/reference/products.md describes it."""

import json
import struct

import laspy
import numpy as np
import pytest

import tilelabel
from tests.support.clouds import write_las, write_ply, xyz_columns
from tilelabel.formats.crs.units import resolve_frame
from tilelabel.formats.opening import open_cloud
from tilelabel.products.view import write_view


def read_view(path):
    """The index, each point's metres, and its class, confidence, reference and whether the two agree."""
    data = path.read_bytes()
    signature, start, length = struct.unpack_from("<8sQQ", data)
    assert (signature, start + length) == (b"TLVIEW01", len(data))
    index, places, facts = json.loads(data[start:]), [np.empty((0, 3))], [np.empty((0, 4), np.uint8)]
    for node in index["nodes"]:
        count, offset = node["count"], node["offset"]
        facts.append(np.frombuffer(data, np.uint8, 4 * count, offset).reshape(-1, 4))
        steps = np.frombuffer(data, "<f4" if node["wide"] else "<u2", 3 * count, offset + 4 * count).reshape(-1, 3)
        places.append((steps + np.array(node["low"])) * index["step"] + index["origin"])
    return index, np.concatenate(places), np.concatenate(facts)


def numbered_view(path, units=None):
    """The index, and the points' metres and numbers. Each point's four bytes are its number in the file."""
    cloud, done = open_cloud(path), []
    numbers = np.arange(cloud.point_count, dtype="<u4").view(np.uint8).reshape(-1, 4)
    with path.with_suffix(".view").open("w+b") as out:
        write_view(out, cloud, resolve_frame(cloud, units, None), iter([numbers] * bool(len(numbers))), done.append)
    assert sum(done) == pytest.approx(cloud.point_count)
    index, places, facts = read_view(path.with_suffix(".view"))
    return index, places, facts.view("<u4").ravel(), cloud.warnings


def field(count, side):
    return np.random.default_rng(0).uniform(0, [side, side, 3], (count, 3)) + np.array([650_000, 6_860_000, 40])


@pytest.mark.parametrize(("units", "metres"), [("m", 1), ("ft", 0.3048)])
def test_each_point_is_there_once_in_metres_and_a_far_stray_costs_no_precision(tmp_path, units, metres):
    xyz = field(400_000, 200)
    xyz[0, 0] += 100_000 / metres
    index, places, numbers, _ = numbered_view(write_las(tmp_path / "a.las", xyz), units)
    assert np.array_equal(np.sort(numbers), np.arange(len(xyz)))
    assert np.abs(places - xyz[numbers] * metres)[numbers > 0].max() < 0.0031
    assert np.abs(places - xyz[numbers] * metres).max() < 0.01
    assert np.ptp(index["bulk"], 0)[:2] == pytest.approx([200 * metres] * 2, rel=0.03)
    assert index["spacing"] == pytest.approx(200 * metres / len(xyz) ** 0.5, rel=0.15)
    parents = [node["parent"] for node in index["nodes"]]
    assert parents[0] is None
    assert all(parent < number for number, parent in enumerate(parents) if number)
    assert max(node["count"] for node in index["nodes"]) < 130_000
    assert (tmp_path / "a.view").stat().st_size < 10.5 * len(xyz)


@pytest.mark.parametrize("usable", [0, 1, 1000])
def test_points_that_are_not_numbers_are_left_out_with_a_warning(tmp_path, usable):
    xyz = np.vstack([[np.nan, 0, 0], [0, np.inf, 0], [0, 0, 1e30], field(usable, 30)])
    write_ply(path := tmp_path / "a.ply", xyz_columns(xyz))
    _, _, numbers, warnings = numbered_view(path)
    assert sorted(numbers) == list(range(3, 3 + usable))
    assert [warning[-3:] for warning in warnings if "the view leaves out" in warning] == [": 3"]


def test_an_empty_file_has_an_empty_view(tmp_path):
    report = tilelabel.label(write_las(tmp_path / "a.las", np.empty((0, 3))), tmp_path / "b.las", products="view")
    assert read_view(tmp_path / report.products["view"])[0]["nodes"] == []


@pytest.mark.parametrize("options", [{}, {"merge_vegetation": True, "map_classes": "5:20"}, {"only_classes": "2"}])
def test_the_view_agrees_with_the_metrics(village, tmp_path, options):
    las = laspy.read(village)
    las.classification[::7], las.classification[1::50] = 0, 12  # unlabelled, and kept
    las.write(source := tmp_path / "a.las")
    report = tilelabel.label(source, tmp_path / "b.las", products="view", evaluate=True, **options)
    classes, confidence, reference, comparison = read_view(tmp_path / "b.view")[2].T
    scores, matrix = report.evaluation.classes, np.array(report.evaluation.confusion_matrix.counts)
    unscored, right = report.points - matrix.sum(), matrix.trace()
    assert np.bincount(comparison).tolist() == [unscored, right, matrix.sum() - right]
    assert [(reference == score.code).sum() for score in scores] == [score.reference_points for score in scores]
    assert [(classes == entry.code).sum() for entry in report.classes] == [entry.points for entry in report.classes]
    if not options:
        ground = next(entry for entry in report.classes if entry.code == 2)
        assert confidence[classes == 2].mean() / 100 == pytest.approx(ground.mean_confidence, abs=0.005)
