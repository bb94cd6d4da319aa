import numpy as np
import pytest

from tilelabel.inference.ground_gaps import fill_ground_gaps

GROUND, PLANT, BUILDING = range(3)


@pytest.mark.parametrize(
    ("chances", "other", "expected"),
    [
        ([0.2, 0.4, 0.3], PLANT, [1]),
        ([0.2, 0.4, 0.9], PLANT, [2]),
        ([0.1, 0.05, 0.0], PLANT, []),
        ([0.2, 0.4, 0.3], BUILDING, []),
    ],
    ids=["gap", "no gap", "too unlikely", "roof"],
)
def test_a_cell_without_ground_gets_its_best_point(chances, other, expected):
    xyz = np.array([[100, 100, 0], [900, 200, 0], [300, 1500, 0]], np.int32)
    probabilities = np.zeros((3, 3), np.float32)
    probabilities[:, GROUND] = chances
    probabilities[:, other] = 1 - probabilities[:, GROUND]
    fill_ground_gaps(xyz, probabilities, GROUND, np.arange(3) == PLANT)
    assert np.flatnonzero(probabilities.argmax(1) == GROUND).tolist() == expected
    assert probabilities.sum(1) == pytest.approx(1)
