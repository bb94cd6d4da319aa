import io

import numpy as np
import pytest

from tilelabel.tiling import BlockStore
from tilelabel.voting import Seams, vote


@pytest.fixture
def corner(bundle):
    """Points around the corner of four blocks, some right on the borders between zones, in metres."""
    settings = bundle.card.preprocessing
    borders = [-settings.blend, 0, settings.blend, settings.halo, -settings.halo]
    xy = np.concatenate(
        [np.random.default_rng(0).uniform(-50, 50, (5000, 2)), [(x, y) for x in borders for y in borders]]
    )
    metres = np.vstack([xy.T.round(3) + np.array([[-3], [26_000]]) * settings.block_size, np.zeros(len(xy))])
    store = BlockStore(io.BytesIO(), settings)
    for start in range(0, len(xy), 2000):
        piece = np.ascontiguousarray(metres[:, start : start + 2000])
        store.add(piece, np.zeros(piece.shape[1], np.uint8), np.ones(piece.shape[1], bool), start)
    return metres, [store.load(key) for key in store.sizes()]


def test_a_block_holds_its_square_and_halo_in_file_order(corner, bundle):
    (metres, blocks), settings = corner, bundle.card.preprocessing
    size, halo = round(settings.block_size * 1000), round(settings.halo * 1000)
    assert [block.key for block in blocks] == [(-4, 25_999), (-4, 26_000), (-3, 25_999), (-3, 26_000)]
    for block in blocks:
        local = np.rint(metres[:2].T * 1000) - np.multiply(block.key, size)
        inside = np.flatnonzero(((local >= -halo) & (local < size + halo)).all(1))
        assert np.array_equal(block.indices, inside)
        assert np.array_equal(block.xyz[:, :2], local[inside])


@pytest.mark.parametrize("passes", [1, 3])
def test_every_point_gets_one_whole_vote(corner, network, passes):
    (metres, blocks), seams = corner, Seams()
    complete = [
        done for votes in vote(blocks, network, passes) for ballots in votes.zones if (done := seams.merge(ballots))
    ]
    assert {ballots.blocks for ballots in complete} == {1, 2, 4}
    assert sorted(np.concatenate([ballots.indices for ballots in complete])) == list(range(metres.shape[1]))
    assert np.concatenate([ballots.probabilities.sum(1) for ballots in complete]) == pytest.approx(1, abs=1e-4)


def test_a_block_weighs_more_towards_its_centre(corner, network):
    metres, blocks = corner
    west_edge = next(ballots for ballots in vote(blocks[-1:], network, 1)[0].zones if ballots.zone == (-7, 52_000))
    weights = west_edge.probabilities.sum(1)[np.argsort(metres[0, west_edge.indices])]
    assert weights[0] < 0.05 < 0.95 < weights[-1]
    assert (np.diff(weights) > -1e-4).all()
