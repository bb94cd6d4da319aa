import numpy as np
import pytest

import tilelabel
from tests.support.clouds import classes_of, write_las
from tilelabel.blocks.block_store import BlockStore
from tilelabel.geometry.sight_lines import REACH
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.wide_context import cell_at, describe_wide_context

SIDE = 2 * REACH + 1
X, Y = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]
STEPS, LEVEL_RUN, THEN_RISES, GAPS = slice(4), 4, 5, 6
DESCENTS, COVERED = slice(8, 12), 16


def rasters(heights, cover=0):
    return np.stack([heights, heights, heights + cover, 50 * (heights != EMPTY)]).astype(np.int32)


def seen_from_the_middle(heights, cover=0):
    return describe_wide_context(rasters(heights, cover), 4800, (0, 0)).features[0, 0]


def look_up(context, x, y):
    return context.features[cell_at(context, x, y)]


@pytest.mark.parametrize("slope", [0, 500])
def test_a_court_on_a_roof_is_told_from_one_at_street_level(slope):
    ring = np.maximum(abs(X), abs(Y))
    block = slope * X + 30_000 * ((ring > 4) & (ring < 15))
    on_roof = seen_from_the_middle(block + 12_000 * (ring <= 4))
    at_street = seen_from_the_middle(block)
    assert (on_roof[STEPS] < -1).all()  # from both, the first step leads up
    assert on_roof[DESCENTS] == pytest.approx(np.log1p(6), abs=0.15)
    assert not at_street[DESCENTS][:2].any()  # on a slope, a step is measured a little off


def test_level_land_under_trees_is_told_from_a_bare_level():
    assert seen_from_the_middle(0 * X)[COVERED] == 0
    assert seen_from_the_middle(0 * X, cover=9000 * (X > 10))[COVERED] > 1


def test_the_reference_heights_ignore_a_pit_and_follow_a_lift():
    context = describe_wide_context(rasters(1000 - 50_000 * ((X == 2) & (Y == 0))), 4800, (0, 0))
    assert context.heights[0, 0].tolist() == [1000] * 5
    assert context.lifted(300, stretch=2).heights[0, 0].tolist() == [2300] * 5


@pytest.mark.parametrize("slope", [0, 1000])
def test_steps_lead_down_from_a_roof_and_up_from_a_yard_on_a_slope_too(slope):
    inside = np.maximum(abs(X), abs(Y)) < 30
    assert (seen_from_the_middle(slope * X + 8000 * inside)[STEPS] > 1).all()
    assert (seen_from_the_middle(slope * X - 8000 * inside)[STEPS] < -1).all()


def test_a_hilltop_and_low_noise_make_no_steps():
    noise = -20_000 * ((X + 2 * Y) % 7 == 3)
    assert not seen_from_the_middle(-100 * (X**2 + Y**2))[STEPS].any()
    assert not seen_from_the_middle(noise * (np.hypot(X, Y) < 30))[STEPS].any()


def test_a_lake_is_level_across_its_gaps_and_then_rises():
    radius = np.hypot(X, Y)
    lake = seen_from_the_middle(np.where((radius > 2) & (radius < 15), EMPTY, 400 * np.maximum(radius - 20, 0)))
    hillside = seen_from_the_middle(400 * X + 170 * Y)
    assert (lake[LEVEL_RUN] > 2.5, lake[THEN_RISES], lake[GAPS] > 1.5) == (True, 2, True)
    assert hillside[[LEVEL_RUN, THEN_RISES, GAPS]].tolist() == [0, 0, 0]


def test_rotated_points_see_the_same():
    rng = np.random.default_rng(0)
    plain = describe_wide_context(rasters(rng.integers(0, 9000, (90, 90))), 4800, (-48_000, 0))
    rotated = plain.rotated(np.array([[0, -2], [2, 0]]), (7000, 0))
    for x, y in rng.integers([-9, 1], [7, 17], (20, 2)) * 4800 + 2000:
        assert np.array_equal(look_up(plain, x, y), look_up(rotated, 7000 - 2 * y, 2 * x))


def test_a_block_sees_into_its_neighbours(bundle):
    size = bundle.card.preprocessing.block_size
    xy = np.mgrid[-size : 2 * size : 3, -size : 2 * size : 3].reshape(2, -1)
    metres = np.vstack([xy, 10.0 * (abs(xy - size / 2) < 0.8 * size).all(0)])
    store = BlockStore.of(metres, np.zeros(xy.shape[1], np.uint8), bundle.card.preprocessing)
    block = store.load((0, 0))
    assert np.ptp(block.xyz[:, 2]) == 0
    assert (look_up(block.wide_context, int(size * 500), int(size * 500))[STEPS] > 1.4).all()


@pytest.mark.parametrize(("code", "height", "answering"), [(6, 11, 1), (9, -1.5, 0.3)], ids=["roof", "lake"])
def test_a_roof_or_a_lake_wider_than_a_block_keeps_its_class(tmp_path, bundle, code, height, answering):
    rng, size = np.random.default_rng(0), bundle.card.preprocessing.block_size
    xy = rng.uniform(-200, 200, (300_000, 2))
    inside = abs(xy).max(1) < 0.7 * size
    z = np.where(inside, height, 0.3 * np.sin(xy[:, 0] / 17) * np.cos(xy[:, 1] / 23)) + rng.normal(0, 0.02, len(xy))
    kept = ~inside | (rng.random(len(xy)) < answering)
    tilelabel.label(write_las(tmp_path / "in.las", np.column_stack([xy + size / 2, z])[kept]), tmp_path / "out.las")
    assert (classes_of(tmp_path / "out.las") == np.where(inside, code, 2)[kept]).mean() > 0.97
