"""The default model on the faults that users report, scored by the independent tool beside the test data."""

import json
import runpy

import laspy
import numpy as np
import pytest

import tilelabel

CASES = [
    "clean",
    "low_scatter",
    "low_band",
    "low_blobs",
    "cloud",
    "haze",
    "thin_haze",
    "birds",
    "strips",
    "thick",
    "normalised",
    "rainforest",
    "sea_cliff",
    "giant_hall",
]
# The limits that the shipped model exceeds, as docs/reference/model.md lists them. Remove each as it is met.
KNOWN_MISSES = {"low_scatter": {"wrong"}, "thick": {"wrong"}, "rainforest": {"terrain"}, "sea_cliff": {"wrong"}}


def figures(test_data, folder, name):
    """The tile's scores in percent, and its entry in the corpus."""
    corpus = json.loads((test_data / folder / "corpus.json").read_text())
    (entry,) = (each for each in corpus["files"] if each["file"] == name)
    las = laspy.read(test_data / folder / name)
    reference = np.array(las.classification)
    las.classification[:] = 0
    predicted = tilelabel.label_points(las).classes
    tool = runpy.run_path(test_data.parent / "tools/score.py")
    scheme = corpus["schemes"][entry["scheme"]]
    terrain = tool["terrain_error"](las.xyz - las.xyz.min(0), reference, predicted, scheme)
    return tool["score"](reference, predicted, scheme) | terrain, entry


@pytest.mark.parametrize("case", CASES)
def test_a_hard_case_keeps_its_limits_but_for_the_known_misses(test_data, case):
    scores, entry = figures(test_data, "hard", f"{case}.laz")
    exceeded = {name for name, limit in entry["limits"].items() if scores[name] > limit}
    assert exceeded == KNOWN_MISSES.get(case, set()), scores


@pytest.mark.parametrize("tile", ["fox_island", "toronto_core"])
def test_real_noise_and_stepped_roofs_leave_the_terrain_in_place(test_data, tile):
    scores, _ = figures(test_data, "airborne", f"val/{tile}.laz")
    assert scores["terrain"] < 10
