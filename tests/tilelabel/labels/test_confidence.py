import laspy
import numpy as np
import pytest

import tilelabel
from tests.support.clouds import classes_of, make_las, rewrite, write_ply, xyz_columns
from tilelabel.errors import BadFileError
from tilelabel.formats.las.layout import VLR_COUNT
from tilelabel.formats.opening import open_cloud

XYZ, CLASSES, PERCENTS = [[1, 2, 3], [4, 5, 6], [7, 8, 9]], [2, 6, 5], [0, 57, 100]
SHARES = pytest.approx([0, 0.57, 1])


def dimension(path, name):
    return list(next(open_cloud(path).records())[name] if path.suffix == ".ply" else laspy.read(path)[name])


@pytest.mark.parametrize("point_format", [0, 3, 5, 6, 10])
@pytest.mark.parametrize(("source", "result"), [("las", "las"), ("las", "laz"), ("laz", "laz"), ("laz", "ply")])
def test_confidence_follows_the_files_own_dimensions(tmp_path, point_format, source, result):
    las = make_las(XYZ, point_format=point_format)
    las.add_extra_dims([laspy.ExtraBytesParams("normal", "3f4"), laspy.ExtraBytesParams("echo", "i2")])
    las.echo = [-1, 2, 300]
    las.write(tmp_path / f"in.{source}")
    out = rewrite(tmp_path / f"in.{source}", tmp_path / f"out.{result}", CLASSES, PERCENTS)
    assert (dimension(out, "confidence"), dimension(out, "echo")) == (SHARES, [-1, 2, 300])
    assert classes_of(out).tolist() == CLASSES


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
@pytest.mark.parametrize("result", ["ply", "laz"])
@pytest.mark.parametrize("own", [{}, {"classification": np.zeros(3, "u1")}])
def test_ply_gains_confidence(tmp_path, encoding, result, own):
    source = write_ply(tmp_path / "in.ply", xyz_columns(XYZ) | own, encoding)
    out = rewrite(source, tmp_path / f"out.{result}", CLASSES, PERCENTS)
    assert (dimension(out, "confidence"), dimension(out, "z")) == (SHARES, pytest.approx([3, 6, 9]))
    assert classes_of(out).tolist() == CLASSES


@pytest.mark.parametrize("source", ["in.las", "in.ply"])
def test_our_own_confidence_is_replaced_and_anothers_is_kept(tmp_path, source):
    theirs, las = np.array([7, 8, 9], "f4"), make_las(XYZ)
    las.add_extra_dim(laspy.ExtraBytesParams("Confidence", "f4"))
    las.Confidence = theirs
    las.write(tmp_path / "in.las")
    write_ply(tmp_path / "in.ply", xyz_columns(XYZ) | {"Confidence": theirs})
    once = rewrite(tmp_path / source, tmp_path / "once.laz", CLASSES, [1, 1, 1])
    twice = laspy.read(rewrite(once, tmp_path / "twice.laz", CLASSES, PERCENTS))
    assert list(twice.point_format.extra_dimension_names) == ["Confidence", "confidence_2"]
    assert (list(twice.Confidence), list(twice.confidence_2)) == ([7, 8, 9], SHARES)


def test_bytes_that_no_record_describes_are_kept(tmp_path):
    las = make_las(XYZ)
    las.add_extra_dim(laspy.ExtraBytesParams("hidden", "u8"))
    las.hidden = [1, 2, 513]
    las.write(tmp_path / "in.las")
    data = bytearray((tmp_path / "in.las").read_bytes())
    VLR_COUNT.set(data, 0)
    (tmp_path / "in.las").write_bytes(data)
    out = laspy.read(rewrite(tmp_path / "in.las", tmp_path / "out.las", CLASSES, PERCENTS))
    assert (out.undocumented_30[:, :2].tolist(), list(out.confidence)) == ([[1, 0], [2, 0], [1, 2]], SHARES)


def test_a_description_of_bytes_that_are_not_there_is_named(tmp_path):
    las = make_las(XYZ, vlrs=[laspy.VLR("LASF_Spec", 44, "", bytes([0, 0, 10]) + bytes(189))])
    las.write(tmp_path / "in.las")
    data = (tmp_path / "in.las").read_bytes().replace(b"LASF_Spec" + bytes(7) + b",", b"LASF_Spec" + bytes(7) + b"\4")
    (tmp_path / "in.las").write_bytes(data)
    with pytest.raises(BadFileError, match="more extra dimensions than its points hold"):
        rewrite(tmp_path / "in.las", tmp_path / "out.las", CLASSES, PERCENTS)


def test_unsure_points_become_class_1_and_the_rest_stay(village, tmp_path):
    report = tilelabel.label(village, tmp_path / "all.las", confidence=True)
    tilelabel.label(village, tmp_path / "sure.las", min_confidence=0.9)
    las = laspy.read(tmp_path / "all.las")
    confidence, is_kept = np.array(las.confidence), np.isin(classes_of(village), (7, 18))
    is_unsure = (confidence < 0.895) & ~is_kept
    assert 0 < is_unsure.mean() < 0.3
    assert np.array_equal(classes_of(tmp_path / "sure.las"), np.where(is_unsure, 1, las.classification))
    assert "an earlier run's" in tilelabel.label(tmp_path / "all.las", tmp_path / "again.las").warnings[-1]
    ground = next(row for row in report.classes if row.code == 2)
    assert confidence[las.classification == 2].mean() == pytest.approx(ground.mean_confidence, abs=0.005)
