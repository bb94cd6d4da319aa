import io

import laspy
import numpy as np
import pytest

import tilelabel
from tilelabel.errors import BadFileError


@pytest.fixture
def expected(labelled_village):
    return np.array(laspy.read(io.BytesIO(labelled_village)).classification)


def test_arrays_get_the_labels_of_their_file(village, expected):
    las = laspy.read(village)
    fields = {name: las[name] for name in ("return_number", "number_of_returns", "classification")}
    result = tilelabel.label_points(las.xyz, **fields, confidence=True, evaluate=True)
    assert np.array_equal(result.classes, expected)
    assert result.confidence.mean() > 0.8 < result.report.evaluation.overall_accuracy
    assert result.height_above_ground is None


def test_heights_are_those_of_the_file(village, tmp_path):
    tilelabel.label(village, tmp_path / "out.las", height_above_ground=True)
    result = tilelabel.label_points(laspy.read(village), height_above_ground=True)
    assert np.array_equal(result.height_above_ground, laspy.read(tmp_path / "out.las").HeightAboveGround)


def test_laspy_objects_get_the_labels_of_their_file_and_stay_as_they_are(village, expected):
    las = laspy.read(village)
    las.add_extra_dim(laspy.ExtraBytesParams("confidence", "f4"))
    before = las.points.array.tobytes()
    assert np.array_equal(tilelabel.label_points(las).classes, expected)
    result = tilelabel.label_points(las.points)
    assert np.array_equal(result.classes, expected)
    assert (result.confidence, las.points.array.tobytes()) == (None, before)


def test_a_laspy_object_brings_its_units(test_data, tmp_path):
    tile = test_data / "formats/lasrs_autzen.copc.laz"
    report, result = tilelabel.label(tile, tmp_path / "out.las"), tilelabel.label_points(laspy.read(tile))
    assert result.report.horizontal_unit == report.horizontal_unit
    assert "foot" in report.horizontal_unit.name
    assert np.array_equal(result.classes, laspy.read(tmp_path / "out.las").classification)


def test_no_points_give_no_labels():
    result = tilelabel.label_points(np.empty((0, 3)), confidence=True)
    assert (result.classes.shape, result.confidence.shape) == ((0,), (0,))


@pytest.mark.parametrize(
    ("points", "fields", "cause"),
    [
        (np.zeros((3, 5)), {}, r"shape is \(3, 5\)"),
        ("tile.laz", {}, "array of numbers"),
        ([[1, 2, 3], [1, 2]], {}, "array of numbers"),
        (np.zeros((5, 3)), {"return_number": [1]}, "return_number must have the shape"),
        (np.full((5, 3), 5e6, np.float32), {}, "float64"),
    ],
)
def test_what_is_no_point_cloud_is_refused(points, fields, cause):
    with pytest.raises(BadFileError, match=cause):
        tilelabel.label_points(points, **fields)
