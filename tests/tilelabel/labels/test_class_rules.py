import laspy
import numpy as np
import pytest

import tilelabel
from api_schemas.model_card import ModelClass
from api_schemas.options import LabelOptions
from tests.support.clouds import classes_of, write_las, write_ply, xyz_columns
from tilelabel.errors import BadOptionError
from tilelabel.labels.class_rules import ClassRules, reference_table

OWN_CLASSES = [
    ModelClass(name="floor", code=1, source_codes=[1, 1200]),
    ModelClass(name="chair", code=7, source_codes=[7]),
    ModelClass(name="lamp", code=64, source_codes=[1004]),
]


@pytest.fixture(scope="module")
def survey(village, tmp_path_factory):
    """The village with classes of a user's own, and the labels that it gets without options."""
    folder, las = tmp_path_factory.mktemp("survey"), laspy.read(village)
    las.classification = np.where(las.classification == 2, 40, 41)
    las.classification[:3] = [7, 12, 18]
    las.write(folder / "in.las")
    tilelabel.label(folder / "in.las", folder / "out.las")
    return folder / "in.las", np.array(las.classification, int), classes_of(folder / "out.las").astype(int)


def test_kept_points_still_inform_the_others(survey, tmp_path):
    source, own, plain = survey
    tilelabel.label(source, tmp_path / "out.las", keep_classes=[40], confidence=True)
    las = laspy.read(tmp_path / "out.las")
    assert np.array_equal(las.classification, np.where(own == 40, 40, plain))
    assert np.array_equal(np.array(las.confidence) > 0, own == 41)


def test_none_releases_noise_and_overlap(survey, tmp_path):
    tilelabel.label(survey[0], tmp_path / "out.las", keep_classes="None, 18", only_classes="1,2,3,4,5,6")
    first, second, third = classes_of(tmp_path / "out.las")[:3]
    assert (first < 7, second < 7, third) == (True, True, 18)


def test_only_the_chosen_classes_are_written_and_in_the_users_codes(survey, tmp_path):
    source, own, plain = survey
    report = tilelabel.label(source, tmp_path / "out.las", only_classes={2, 6}, map_classes={6: 200, 5: 9})
    assert np.array_equal(classes_of(tmp_path / "out.las"), np.select([plain == 2, plain == 6], [2, 200], own))
    assert {row.code: row.name for row in report.classes if row.mean_confidence} == {2: "ground", 200: "building"}


def test_a_swap_leaves_kept_points_alone(survey, tmp_path):
    source, own, plain = survey
    tilelabel.label(source, tmp_path / "out.las", map_classes="2:6; 6=2; 7:30")
    swapped = np.select([plain == 2, plain == 6, plain == 7], [6, 2, 30], plain)
    assert np.array_equal(classes_of(tmp_path / "out.las"), np.where(own < 40, own, swapped))


def test_scores_are_the_models_whatever_is_written(village, tmp_path):
    def accuracy(**options):
        report = tilelabel.label(village, tmp_path / "out.las", evaluate=True, merge_vegetation=True, **options)
        return report.evaluation.overall_accuracy

    assert accuracy(only_classes=6, map_classes="6:64,5:70") == accuracy() < 1


def test_a_file_without_classes_gets_1_where_nothing_is_written(survey, tmp_path):
    source = write_ply(tmp_path / "in.ply", xyz_columns(laspy.read(survey[0]).xyz))
    tilelabel.label(source, tmp_path / "out.ply", only_classes="6", keep_classes="0,1")
    assert set(classes_of(tmp_path / "out.ply")) == {1, 6}


def test_the_options_apply_to_a_models_own_classes():
    rules = ClassRules(OWN_CLASSES, LabelOptions(map_classes="64:20", keep_classes="3"))
    assert (rules.highest_code, rules.kept, rules.undecided, rules.names[20]) == (20, [3, 12, 18], 0, "lamp")
    assert reference_table(rules)[[1004, 64, 20, 1200, 5]].tolist() == [20, 0, 20, 1, 0]
    assert ClassRules(OWN_CLASSES, LabelOptions(only_classes="7")).highest_code == 7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"map_classes": "6:32"}, "cannot hold class 32"),
        ({"map_classes": "6:256"}, "'256' is not a class code"),
        ({"map_classes": "6:20,06:21"}, "given twice"),
        ({"map_classes": "6"}, "must be pairs"),
        ({"map_classes": "64:6"}, "the model has no class 64"),
        ({"only_classes": "8"}, "the model has no class 8"),
        ({"keep_classes": "2,-1"}, "'-1' is not a class code"),
    ],
)
def test_a_code_that_cannot_be_used_is_refused(tmp_path, options, cause):
    with pytest.raises(BadOptionError, match=cause):
        tilelabel.label(write_las(tmp_path / "in.las", np.eye(3), point_format=1), tmp_path / "out.las", **options)


def test_a_signed_byte_in_a_ply_cannot_hold_200(tmp_path):
    source = write_ply(tmp_path / "in.ply", xyz_columns(np.eye(3)) | {"classification": np.zeros(3, "i1")})
    with pytest.raises(BadOptionError, match="cannot hold class 200"):
        tilelabel.label(source, tmp_path / "out.ply", map_classes="6:200")
