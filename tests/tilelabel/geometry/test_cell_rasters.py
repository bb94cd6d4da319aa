import numpy as np

from tilelabel.geometry.cell_rasters import COUNT, HIGH, LOW, LOWEST, CellRasterBuilder, cell_rasters
from tilelabel.geometry.surfaces import EMPTY


def lawn(count=40_000):
    """Ten by ten cells of 1 m, with heights from -20 to 20 mm."""
    return np.random.default_rng(0).integers([0, 0, -20], [10_000, 10_000, 20], (count, 3), np.int32)


def test_noise_moves_the_lowest_point_and_not_the_quantiles():
    xyz = lawn()
    xyz[:1200, 2] = -60_000
    xyz[-400:, 2] = 300_000
    rasters = cell_rasters(xyz, 1000, 10, 10)
    assert (rasters[LOWEST] == -60_000).all()
    assert abs(rasters[[LOW, HIGH]]).max() <= 20
    assert (rasters[LOW] < rasters[HIGH]).all()


def test_order_and_parts_change_nothing():
    xyz = lawn()
    builder = CellRasterBuilder(1000, 10, 10)
    for part in np.array_split(xyz[::-1].copy(), 7):
        builder.add(part)
    assert np.array_equal(builder.rasters(), cell_rasters(xyz, 1000, 10, 10))


def test_one_point_fills_its_own_cell_alone():
    rasters = cell_rasters(np.array([[1500, 500, -7], [-1, 0, 0], [2000, 0, 0]], np.int32), 1000, 2, 1)
    assert rasters[:, 1, 0].tolist() == [-7, -7, -7, 1]
    assert rasters[:, 0, 0].tolist() == [EMPTY, EMPTY, EMPTY, 0]
    assert rasters[COUNT].sum() == 1
