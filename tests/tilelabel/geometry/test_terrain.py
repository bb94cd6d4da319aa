"""Vegetation classes and HeightAboveGround rest on one terrain."""

import laspy
import numpy as np
import pytest

import tilelabel
from api_schemas.options import LabelOptions
from tests.support.clouds import write_las, write_outputs
from tilelabel.asprs import GROUND, HIGH_VEGETATION, LOW_VEGETATION
from tilelabel.geometry.terrain import HEIGHT_STEPS, fill_gaps, heights_above_ground

ORIGIN = (500_121_000, -5_400_037_000)  # mm; odd in metres, so that no coarser grid starts there


@pytest.fixture
def wooded_hill():
    """Points in mm, and which are ground: a few under the trees, and none under one crown 30 m wide."""
    random = np.random.default_rng(0)
    x, y = random.integers(0, 100_000, (2, 20_000))
    is_ground = (random.random(len(x)) < 0.1) & (np.hypot(x - 40_000, y - 60_000) > 15_000)
    z = 300_000 + 0.3 * x + 2000 * np.sin(y / 9000) + ~is_ground * random.uniform(0, 5000, len(x))
    return np.column_stack([x, y, z]).astype(np.int32), is_ground


def test_a_block_has_the_heights_that_are_written(wooded_hill, tmp_path):
    xyz, is_ground = wooded_hill
    source = write_las(tmp_path / "in.las", np.add(xyz, [*ORIGIN, 0]) / 1000, scale=0.001)
    write_outputs(source, tmp_path / "out.las", np.where(is_ground, GROUND, HIGH_VEGETATION), height_above_ground=True)
    written = laspy.read(tmp_path / "out.las").HeightAboveGround
    assert np.abs(heights_above_ground(xyz, is_ground, origin=ORIGIN) - written).max() <= 2 / HEIGHT_STEPS


def test_heights_ignore_point_order_bit_for_bit(wooded_hill):
    xyz, is_ground = wooded_hill
    backwards = heights_above_ground(xyz[::-1].copy(), is_ground[::-1].copy())
    assert np.array_equal(backwards[::-1], heights_above_ground(xyz, is_ground))


def test_without_ground_heights_start_at_the_lowest_point():
    xyz = np.array([[0, 0, 7000], [5000, 0, 9500]], np.int32)
    assert heights_above_ground(xyz, np.zeros(2, bool)).tolist() == [0, 2.5]


def test_filling_gaps_keeps_known_cells_and_continues_a_slope():
    slope = np.indices((20, 30))[0] * 0.5
    counts = np.full(slope.shape, 2.0)
    counts[8:12, 10:15] = 0
    filled = fill_gaps(slope * counts, counts)
    assert filled[counts > 0] == pytest.approx(slope[counts > 0], abs=1e-4)
    assert filled == pytest.approx(slope, abs=0.1)


@pytest.mark.parametrize("tile", ["france_suburb", "oregon_forest"])
def test_vegetation_classes_agree_with_height_above_ground(test_data, tmp_path, tile):
    """A few differ near the edges of blocks, since a block knows no ground beyond its own."""
    tilelabel.label(test_data / f"airborne/val/{tile}.laz", tmp_path / "out.las", height_above_ground=True)
    points = laspy.read(tmp_path / "out.las")
    classes = np.asarray(points.classification)
    by_height = LOW_VEGETATION + np.digitize(points.HeightAboveGround, LabelOptions().vegetation_limits)
    is_vegetation = (classes >= LOW_VEGETATION) & (classes <= HIGH_VEGETATION)
    assert (classes != by_height)[is_vegetation].mean() < 0.0005
