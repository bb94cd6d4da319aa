import pytest

from api_schemas.model_card import ModelClass
from api_schemas.options import LabelOptions
from tilelabel.errors import BadOptionError
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.terrain import GROUND, LEFT_OUT, OTHER, VEGETATION, roles_by_code

FIRST_CODE = 64


def roles_of(*names):
    classes = [ModelClass(name=name, code=code) for code, name in enumerate(names, FIRST_CODE)]
    roles = roles_by_code(ClassRules(classes, LabelOptions()))
    return [roles[entry.code] for entry in classes]


@pytest.mark.parametrize("name", ["Ground", "bare_ground", "bare-ground", "non vegetated terrain", "open water"])
def test_a_name_that_ends_in_ground_terrain_or_water_is_terrain(name):
    assert roles_of("ground", name) == [GROUND, GROUND]


@pytest.mark.parametrize(
    "name", ["non_ground", "non-ground", "not ground", "Above the ground", "off_terrain", "background", "not noise", ""]
)
def test_a_name_that_excludes_its_last_word_has_no_role(name):
    assert roles_of("ground", name) == [GROUND, OTHER]


def test_vegetation_and_noise_go_by_the_last_word_too():
    assert roles_of("ground", "above ground vegetation", "below ground noise") == [GROUND, VEGETATION, LEFT_OUT]


def test_non_ground_is_no_ground_to_measure_from():
    with pytest.raises(BadOptionError, match="need the ground"):
        roles_of("non_ground", "building")
