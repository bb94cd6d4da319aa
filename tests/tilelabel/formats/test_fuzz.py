from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from api_schemas.options import LabelOptions
from tests.support import fuzz
from tilelabel.errors import BadOptionError
from tilelabel.formats.crs.declared_units import parse_crs
from tilelabel.labels.class_rules import ClassRules

PIECES = [
    "2",
    "6",
    "06",
    "255",
    "256",
    "-1",
    "٣",
    "none",
    "z",
    "EPSG",
    "2263",
    ":",
    "=",
    "+",
    ",",
    ";",
    " ",
    "\n",
    "[",
    "\0",
]


@pytest.mark.slow
def test_a_damaged_file_is_refused_in_one_line_or_written_whole(tmp_path):
    originals = fuzz.samples(tmp_path)
    endings = Counter(fuzz.attempt(originals, seed, tmp_path) for seed in range(500))
    assert min(endings["refused"], endings["written"]) > 100


@settings(max_examples=500)
@given(
    st.sampled_from(["keep_classes", "only_classes", "map_classes", "ply_fields", "crs"]),
    st.lists(st.sampled_from(PIECES), max_size=7).map("".join),
)
def test_an_option_is_refused_or_means_the_same_once_stored(bundle, name, text):
    try:
        options = LabelOptions(**{name: text})
        ClassRules(bundle.card.classes, options)
        parse_crs(options.crs)
    except (ValidationError, BadOptionError):
        return
    assert LabelOptions.model_validate_json(options.model_dump_json()) == options
