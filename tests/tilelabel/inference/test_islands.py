import numpy as np
import pytest

from tilelabel.geometry.cell_rasters import cell_rasters
from tilelabel.geometry.sight_lines import REACH
from tilelabel.geometry.wide_context import describe_wide_context
from tilelabel.inference.islands import demote_islands

GROUND, BUILDING, PLANT = range(3)
CELL = 4800


def ground_left(patch_width=10, height=8, belief=0.9, around=BUILDING, slope=0.0):
    """The share that stays ground, of a patch in the middle of a level object 50 m wide."""
    xy = np.random.default_rng(0).uniform(0, 140, (60_000, 2))
    reach = abs(xy - 70).max(1)
    is_object, is_patch = reach < 25, reach < patch_width / 2
    z = slope * xy[:, 0] + height * is_object
    xyz = (1000 * np.column_stack([xy, z])).astype(np.int32)
    probabilities = np.eye(3, dtype=np.float32)[np.where(is_object, around, GROUND)]
    probabilities[is_patch] = [belief, 1 - belief, 0]
    side = 30 + 2 * REACH
    rasters = cell_rasters(xyz + np.array([REACH * CELL, REACH * CELL, 0], np.int32), CELL, side, side)
    demote_islands(xyz, probabilities, GROUND, BUILDING, 3, describe_wide_context(rasters, CELL, (0, 0)))
    assert probabilities.sum(1) == pytest.approx(1)
    assert (probabilities[~is_object, GROUND] == 1).all()
    return (probabilities[is_patch].argmax(1) == GROUND).mean()


@pytest.mark.parametrize("slope", [0, 0.15])
def test_a_doubtful_patch_on_a_roof_becomes_building(slope):
    assert ground_left(slope=slope) == 0


@pytest.mark.parametrize(
    "change",
    [{"patch_width": 30}, {"height": 1}, {"height": 3}, {"belief": 0.999}, {"around": PLANT}],
    ids=["large", "at street level", "low", "certain", "in a wood"],
)
def test_other_patches_stay_ground(change):
    assert ground_left(**change) == 1
