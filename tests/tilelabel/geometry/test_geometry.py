import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import distance

from model_export.simulation.simulator import ORIGIN, simulate
from tilelabel.geometry.neighbours import ANY_REACH, REACH, nearest_neighbours
from tilelabel.geometry.planes import NO_POINTS, add_point, fit_plane
from tilelabel.geometry.preprocess import preprocess
from tilelabel.geometry.pyramid import build_pyramid
from tilelabel.geometry.surfaces import minimum_filter
from tilelabel.geometry.terrain import heights_above_ground
from tilelabel.geometry.voxels import voxelize
from tilelabel.geometry.wide_context import NO_WIDE_CONTEXT

seeds = st.integers(0, 2**32)


def scatter(seed, count, extent):
    return np.random.default_rng(seed).integers(np.negative(extent), extent, (count, 3)).astype(np.int32)


def lawn(side, height=lambda x, y: 0 * x):
    x, y = np.mgrid[0:side:500, 0:side:500].reshape(2, -1)
    return np.column_stack([x, y, height(x, y)]).astype(np.int32)


def prepared(xyz, bundle):
    return preprocess(xyz, np.zeros(len(xyz), np.uint8), NO_WIDE_CONTEXT, bundle.card.preprocessing)


@given(seeds, st.integers(1, 500))
def test_voxels_match_numpy(seed, count):
    xyz = scatter(seed, count, [8, 8, 8]) * 400  # many lie on cell borders
    grid = voxelize(xyz, 1200, 800)
    cells, inverse = np.unique(xyz // [1200, 1200, 800], axis=0, return_inverse=True)
    assert np.array_equal(grid.voxel_of_point, inverse)
    assert np.array_equal(grid.centres, [np.floor(xyz[inverse == voxel].mean(0)) for voxel in range(len(cells))])


@given(seeds, st.sampled_from([(4000, 4000, 100), (4000, 4000, 9000), (300, 4000, 3000)]), st.integers(1, 400))
def test_neighbours_match_brute_force(seed, extent, count):
    grid = voxelize(scatter(seed, count, extent), 1000, 500)
    expected = np.argsort(distance.cdist(grid.centres, grid.centres, "sqeuclidean"), kind="stable")[:, :12]
    found = nearest_neighbours(grid, grid.centres, 12, REACH)
    assert np.array_equal(found[:, : expected.shape[1]], expected)
    assert (found[:, expected.shape[1] :] == found[:, :1]).all()


@given(seeds, st.integers(1, 60))
def test_queries_far_outside_the_grid_find_their_nearest(seed, count):
    grid, queries = voxelize(scatter(seed, count, (9000, 9000, 900)), 500, 500), scatter(seed + 1, 50, (40_000,) * 3)
    expected = np.argsort(distance.cdist(queries, grid.centres, "sqeuclidean"), kind="stable")[:, :3]
    assert np.array_equal(nearest_neighbours(grid, queries, 3, ANY_REACH)[:, : expected.shape[1]], expected)


@given(seeds, st.sampled_from(["random", "radius"]), st.integers(1, 900))
def test_the_papers_pyramids_match_brute_force(bundle, seed, kind, count):
    settings = bundle.card.preprocessing.model_copy(update={"pyramid": kind, "levels": 3})
    pyramid = build_pyramid(voxelize(scatter(seed, count, (12_000, 12_000, 3000)), *settings.voxel_mm), settings)
    for level, (fine, coarse) in enumerate(pairwise(pyramid.positions)):
        apart = distance.cdist(coarse, fine)
        assert apart[pyramid.parents[level], np.arange(len(fine))] == pytest.approx(apart.min(0), abs=1e-4)
        reach = 2.5 * settings.voxel_width * 2**level if kind == "radius" else np.inf
        for row, pool in zip(apart, pyramid.pools[level], strict=True):
            nearest = np.sort(row)[: settings.neighbours]
            assert np.sort(row[np.unique(pool)]) == pytest.approx(nearest[nearest <= reach], abs=1e-4)
        if kind == "random":
            assert len(coarse) == math.ceil(len(fine) / 4)
            assert not apart.min(1).any()


def test_neighbours_in_a_very_tall_column():
    mast = np.zeros((2000, 3), np.int32)
    mast[:, 2] = np.arange(2000) * 500
    assert sorted(nearest_neighbours(voxelize(mast, 1000, 500), mast, 5, REACH)[1000]) == [998, 999, 1000, 1001, 1002]


@given(seeds, st.integers(1, 30), st.integers(1, 30), st.integers(0, 25))
def test_minimum_filter_matches_scipy(seed, rows, columns, radius):
    raster = np.random.default_rng(seed).integers(0, 10_000, (rows, columns), np.int32)
    expected = ndimage.minimum_filter(raster, 2 * radius + 1, mode="nearest")
    assert np.array_equal(minimum_filter(raster, radius), expected)


def test_plane_fit_recovers_a_slope():
    sums = NO_POINTS
    for x, y, z in lawn(5000, lambda x, y: 700 + x // 2 - y // 4).astype(float):
        sums = add_point(sums, x, y, z)
    plane = fit_plane(sums, 100.0)
    assert (plane.height, plane.slope_x, plane.slope_y) == pytest.approx((700, 0.5, -0.25), rel=1e-3)
    assert plane.roughness < 1


def test_an_opening_removes_only_what_is_narrower_than_it(bundle):
    xyz = lawn(60_000, lambda x, y: 8000 * ((abs(x - 30_000) < 7000) & (abs(y - 30_000) < 7000)))
    inputs = prepared(xyz, bundle)
    ridge = inputs.grid.column[inputs.grid.voxel_of_point[abs(xyz[:, :2] - 30_000).sum(1).argmin()]]
    assert inputs.surfaces.openings[[0, -1], ridge].tolist() == [8000, 0]


def test_low_noise_does_not_sink_the_surfaces(bundle):
    noise = np.array([[x, y, -20_000] for x in (5000, 25_000) for y in (5000, 25_000)], np.int32)
    surfaces = prepared(np.concatenate([lawn(30_000), noise]), bundle).surfaces
    assert surfaces.is_pit.sum() == len(noise)
    assert (surfaces.openings == 0).all()


def test_pyramid_links_each_voxel_to_a_parent_nearby(bundle):
    pyramid, settings = prepared(lawn(80_000), bundle).pyramid, bundle.card.preprocessing
    for level, (fine, coarse) in enumerate(zip(pyramid.positions, pyramid.positions[1:], strict=False)):
        assert len(coarse) < len(fine) / 2
        assert abs(coarse[pyramid.parents[level]] - fine).max() < settings.voxel_width * 2 ** (level + 1)
        assert np.array_equal(pyramid.parents[level][pyramid.pools[level][:, 0]], np.arange(len(coarse)))


def test_features_ignore_point_order_bit_for_bit(bundle):
    xyz = ((simulate(size=30).xyz - ORIGIN) * 1000).astype(np.int32)
    order = np.random.default_rng(0).permutation(len(xyz))
    plain, shuffled = prepared(xyz, bundle), prepared(xyz[order], bundle)
    assert np.array_equal(plain.voxel_features, shuffled.voxel_features)
    assert np.array_equal(plain.point_features(order), shuffled.point_features(np.arange(len(xyz))))


def test_height_above_ground_bridges_a_gap_on_a_slope():
    ground = lawn(40_000, lambda x, y: x // 5)
    under_crown = (abs(ground[:, :2] - 20_000) < 4000).all(1)
    ground[under_crown, 2] += 10_000
    heights = heights_above_ground(ground, ~under_crown, 1200)
    assert heights[under_crown] == pytest.approx(10, abs=0.2)
    is_inner = (abs(ground[:, :2] - 20_000) < 18_000).all(1)
    assert abs(heights[is_inner & ~under_crown]).max() < 0.1
    assert abs(heights[~is_inner]).max() < 0.4  # past the last points, the terrain levels off
