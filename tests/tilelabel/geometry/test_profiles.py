import numpy as np
import pytest

from tilelabel.geometry.profiles import FIRM_FLOOR, LOWEST_FLOOR, build_profiles, cell_middle
from tilelabel.geometry.voxels import voxelize


def layer(density, bottom, top, slope=0.0, seed=0):
    """Points in mm over 48 by 48 m, from `bottom` to `top` metres above a slope in x."""
    xyz = np.random.default_rng(seed).uniform([0, 0, bottom], [48, 48, top], (int(density * 48**2), 3))
    xyz[:, 2] += slope * xyz[:, 0]
    return (1000 * xyz).astype(np.int32)


def floor_errors(which, slope, *layers):
    """In metres, for each cell."""
    xyz = np.vstack(layers)
    profiles = build_profiles(xyz, voxelize(xyz, 1200, 800), 800)
    heights = profiles.floors[which, :, 0]
    middles = np.array([cell_middle(profiles.layers, cell)[0] for cell in range(len(heights))])
    return abs(heights - slope * middles) / 1000


@pytest.mark.parametrize("slope", [0, 0.8])
def test_the_lowest_floor_follows_sparse_ground_under_a_canopy(slope):
    errors = floor_errors(LOWEST_FLOOR, slope, layer(0.15, 0, 0, slope), layer(10, 6, 25, slope, seed=1))
    assert np.quantile(errors, 0.9) < 0.3


def test_the_firm_floor_stays_on_the_ground_above_noise():
    layers = layer(4, 0, 0.05), layer(0.4, -50, -1, seed=1)
    assert np.median(floor_errors(LOWEST_FLOOR, 0, *layers)) > 30
    assert np.quantile(floor_errors(FIRM_FLOOR, 0, *layers), 0.9) < 0.1
