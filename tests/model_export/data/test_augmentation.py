import numpy as np
import pytest

from model_export.data import augmentation
from model_export.data.airborne_classes import CLASS_BIT
from model_export.data.points import Points

GROUND, VEGETATION, BUILDING = (CLASS_BIT[name] for name in ("ground", "vegetation", "building"))


def lawn(rng, slope=0.0):
    xy = np.vstack([rng.uniform(-30, 30, (20_000, 2)), [29, 29]])
    xyz = np.column_stack([xy, slope * xy[:, 0]]).astype(np.float32)
    return Points(
        xyz, np.full(len(xy), 0x11, np.uint8), np.full(len(xy), GROUND, np.uint16), np.empty((len(xy), 0), np.uint8)
    )


def test_hedges_stand_on_open_ground_only():
    points = lawn(rng := np.random.default_rng(0))
    points.allowed[points.xyz[:, 1] < 0] = BUILDING
    augmentation.plant_hedges(points, rng)
    is_hedge = points.allowed == VEGETATION
    assert 1 < np.median(points.xyz[is_hedge, 2]) < 4.5
    assert (points.xyz[is_hedge, 1] >= 0).all()
    assert not points.xyz[~is_hedge, 2].any()


def test_hills_follow_the_real_terrain_without_breaks():
    ramp = np.add.outer(np.arange(20.0) * 5, np.zeros(20))
    xy = np.column_stack([np.arange(-500.0, 500), np.zeros(1000)])
    heights = augmentation.random_hills([ramp], np.random.default_rng(0))(xy)
    assert np.ptp(np.diff(heights)) > 0.3  # up the ramp, and down its mirror image
    assert abs(np.diff(heights)).max() < 1.5


@pytest.mark.parametrize("change", [augmentation.vary_returns, augmentation.close_crowns])
def test_the_anchor_stays_the_last_point(change):
    for seed in range(10):
        points = lawn(rng := np.random.default_rng(seed))
        points.returns[:] = 0x32
        assert change(points, rng).xyz[-1].tolist() == [29, 29, 0]
