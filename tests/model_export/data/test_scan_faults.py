import numpy as np
import pytest

from model_export.data import noise, scan_faults
from model_export.data.airborne_classes import CLASS_BIT
from model_export.data.crop_context import CropContext
from model_export.data.points import Points
from model_export.data.tiles import Tile

GROUND, VEGETATION, NOISE = (CLASS_BIT[name] for name in ("ground", "vegetation", "noise"))
SLOPE = 0.2


def wood(rng, plant_share=0.7):
    """A slope with plants from 6 to 20 m above it. The last point is ground at the origin."""
    count = 8000
    xy = np.vstack([rng.uniform(-25, 25, (count - 1, 2)), [0, 0]])
    is_plant = np.arange(count) < plant_share * count
    xyz = np.column_stack([xy, SLOPE * xy[:, 0] + is_plant * rng.uniform(6, 20, count)]).astype(np.float32)
    allowed = np.where(is_plant, VEGETATION, GROUND).astype(np.uint16)
    return Points(xyz, np.full(count, 0x21, np.uint8), allowed, np.empty((count, 0), np.uint8))


def heights(points, bit):
    xyz = points.xyz[points.allowed == bit]
    return xyz[:, 2] - SLOPE * xyz[:, 0]


@pytest.mark.parametrize("fault", scan_faults.FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_changes_the_crop_and_keeps_its_anchor(fault):
    for seed in range(5):
        changed = fault(wood(np.random.default_rng(0)), np.random.default_rng(seed))
        assert not np.array_equal(changed.xyz, wood(np.random.default_rng(0)).xyz)
        assert np.isfinite(changed.xyz).all()
        assert abs(changed.xyz[-1, :2]).max() < 1


@pytest.mark.parametrize("fault", [noise.add_outliers, noise.add_late_echoes, noise.add_low_band, noise.add_low_clumps])
def test_low_noise_lies_under_the_ground(fault):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        assert np.quantile(heights(fault(wood(rng), rng), NOISE), 0.8) < 0


@pytest.mark.parametrize("fault", [noise.add_haze, noise.add_birds, noise.add_cloud, noise.add_drone_trail])
def test_high_noise_lies_above_the_plants(fault):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        assert heights(fault(wood(rng), rng), NOISE).min() > 20


def test_only_a_forest_loses_its_floor():
    rng = np.random.default_rng(0)
    assert len(heights(scan_faults.thin_forest_floor(wood(rng), rng), GROUND)) < 0.25 * 2400
    assert len(scan_faults.thin_forest_floor(wood(rng, plant_share=0.2), rng).xyz) == 8000


def test_scrub_stands_on_the_ground_and_leaves_a_little_of_it():
    rng = np.random.default_rng(0)
    covered = scan_faults.cover_with_scrub(wood(rng, plant_share=0), rng)
    assert abs(heights(covered, GROUND)).max() < 1e-4
    assert heights(covered, VEGETATION).min() > 0.2
    assert 0 < len(heights(covered, GROUND)) < 6000


def tile_of(points):
    points.xyz += np.array([25, 25, 100], np.float32)
    return Tile("test", points)


def test_a_normalised_tile_keeps_its_order_and_has_level_ground():
    tile = tile_of(wood(np.random.default_rng(0)))
    points = tile.normalised.points
    assert np.array_equal(points.xyz[:, :2], tile.points.xyz[:, :2])
    assert not points.xyz[points.allowed == GROUND, 2].any()
    assert np.median(points.xyz[points.allowed == VEGETATION, 2]) == pytest.approx(13, abs=0.5)


def test_the_wide_context_is_in_the_crops_frame_and_follows_its_points():
    rng = np.random.default_rng(0)
    tile = tile_of(wood(rng, plant_share=0))
    origin = np.array([25, 25, 100], np.float32)
    crop = tile.points[np.arange(8000)]
    crop.xyz -= origin
    context = CropContext(crop, tile.rasters(4.8, tile.density), origin, 4.8)
    assert abs(context.describe().heights[5, 5, 0]) < 500
    crop.xyz[:, 2] += 30
    context.update(crop, rng)
    assert context.describe().heights[5, 5, 0] == pytest.approx(30_000, abs=500)
