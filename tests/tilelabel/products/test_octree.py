import tempfile

import numpy as np
import pytest

from tilelabel.products import octree

DTYPE = np.dtype([("X", "<i4"), ("Y", "<i4"), ("Z", "<i4"), ("flag", "u1"), ("number", "<u4")])
SCALES, OFFSETS = np.array([0.01, -0.01, 0.001]), np.array([5e5, 6e6, 0])
COUNT = 600_000


def build(xyz):
    records = np.zeros(xyz.shape[1], DTYPE)
    records["X"], records["Y"], records["Z"], records["number"] = *xyz, np.arange(len(records))
    with tempfile.TemporaryFile() as scratch:
        tree = octree.Octree(scratch, DTYPE, SCALES, OFFSETS)
        for chunk in np.array_split(records, 7):
            tree.add(chunk)
        return tree.cube, list(tree.nodes())


def positions(records):
    return np.column_stack([records[axis] for axis in "XYZ"]) * SCALES + OFFSETS


def field():
    return np.random.default_rng(0).integers(0, [[2**15], [2**15], [500]], (3, COUNT))


@pytest.mark.parametrize("stray", [0, 2**31 - 1])
def test_every_record_lies_once_in_a_small_node_under_a_parent(stray):
    xyz = field()
    xyz[0, 5] = stray
    (corner, side), nodes = build(xyz)
    keys = [key for key, _ in nodes]
    assert len(set(keys)) == len(keys) > 16
    assert np.array_equal(np.sort(np.concatenate([records["number"] for _, records in nodes])), np.arange(COUNT))
    for (level, *place), records in nodes:
        assert ((positions(records) - corner) / side * 2**level // 1 == place).all()
        assert np.array_equal(records["X"], xyz[0, records["number"]])
        assert len(records) < 1.2 * octree.LEAF_POINTS
        assert (np.diff(records["number"].astype(int)) > 0).all()
        assert not level or (level - 1, *(each // 2 for each in place)) in keys


def test_the_root_has_one_point_in_every_cell():
    (corner, side), nodes = build(field())
    cells = (positions(nodes[0][1]) - corner) / side * octree.GRID // 1
    assert len(np.unique(cells, axis=0)) == len(cells) == octree.GRID**2


def test_points_in_one_spot_come_in_pieces(monkeypatch):
    monkeypatch.setattr(octree, "PIECE_BYTES", 3_000_000)
    _, nodes = build(np.ones((3, COUNT), int))
    assert [key for key, _ in nodes] == [(0, 0, 0, 0)] * 4
    assert sum(len(records) for _, records in nodes) == COUNT


def test_no_points_make_no_nodes():
    (_, side), nodes = build(np.ones((3, 0), int))
    assert (side, nodes) == (0.01, [])
