import numpy as np
import pytest

from tilelabel.blocks.block_store import BlockStore


def field(density, height=0.0, side=60):
    """Around the origin, where four blocks meet."""
    return np.random.default_rng(0).uniform(
        [-side / 2, -side / 2, height], [side / 2, side / 2, height + 0.1], (int(density * side**2), 3)
    )


def found(bundle, xyz, is_asked_for=True):
    """The indices of the noise. No block may hold any of them, and every other point must be in one."""
    settings = bundle.card.preprocessing.model_copy(update={"low_noise_filter": is_asked_for})
    store = BlockStore.of(xyz.T.copy(), np.zeros(len(xyz), np.uint8), settings, has_noise_class=True)
    noise = sorted(index for key in store.sizes() for index in store.low_noise(key).tolist())
    seen = {index for key in store.sizes() for index in store.load(key).indices.tolist()}
    assert sorted(set(range(len(xyz))) - seen) == noise
    return noise


@pytest.mark.parametrize(
    "noise",
    [
        field(0.05) - np.outer(np.linspace(3, 900, 180), [0, 0, 1]),
        field(0.03, -20),
        field(20, -8, side=1) + np.array([2, 2, 0]),
    ],
    ids=["scattered", "at one depth", "clump"],
)
def test_points_below_the_ground_are_set_apart(bundle, noise):
    assert found(bundle, np.vstack([noise, field(10)])) == list(range(len(noise)))


def test_a_card_can_leave_the_noise_to_its_network(bundle):
    assert found(bundle, np.vstack([field(0.03, -20), field(10)]), is_asked_for=False) == []


@pytest.mark.parametrize("ground", [field(0.5), field(10, side=12)], ids=["under trees", "courtyard"])
def test_ground_far_below_most_points_is_not_noise(bundle, ground):
    assert found(bundle, np.vstack([ground, field(10, 25)])) == []


@pytest.mark.parametrize("density", [0.05, 1, 20])
def test_a_cliff_is_not_noise(bundle, density):
    xyz = field(density)
    xyz[:, 2] += 3 * xyz[:, 0] + 40 * (xyz[:, 1] > 5)
    assert len(found(bundle, xyz)) <= len(xyz) // 1000  # at its foot, where the scan ends


@pytest.mark.parametrize("density", [10, 50])
def test_a_sheet_of_noise_makes_no_floor_of_its_own(bundle, density):
    noise = field(density * 0.015, -20)
    assert found(bundle, np.vstack([noise, field(density)])) == list(range(len(noise)))


def test_sparse_ground_under_a_closed_canopy_is_not_noise(bundle):
    ground, canopy = field(0.2), field(15)
    canopy[:, 2] = np.random.default_rng(1).triangular(4, 18, 22, len(canopy))
    assert found(bundle, np.vstack([ground, canopy])) == []
