import shutil

import numpy as np
import pytest

import tilelabel
from model_export.presets import PRESETS
from tests.support.clouds import classes_of
from tilelabel.blocks.block_store import BlockStore
from tilelabel.errors import ModelError
from tilelabel.inference.bundle import CARD_FILE, Bundle, named_bundle
from tilelabel.inference.network import load_network
from tilelabel.inference.potentials import crop_around, plan_crops
from tilelabel.inference.voting import Ensemble, vote
from tilelabel.inference.zones import ZoneMerger


@pytest.fixture
def small_crops(bundle):
    card = bundle.card.model_copy(
        update={"preprocessing": bundle.card.preprocessing.model_copy(update={"crop_voxels": 400})}
    )
    return load_network(Bundle(bundle.folder, card), "cpu")


@pytest.fixture
def corner(bundle):
    """Points around the corner of four blocks, some right on the borders between zones, in metres."""
    settings = bundle.card.preprocessing
    borders = [-settings.blend, 0, settings.blend, settings.halo, -settings.halo]
    xy = np.concatenate(
        [np.random.default_rng(0).uniform(-50, 50, (5000, 2)), [(x, y) for x in borders for y in borders]]
    )
    metres = np.vstack([xy.T.round(3) + np.array([[-3], [26_000]]) * settings.block_size, np.zeros(len(xy))])
    store = BlockStore.of(metres, np.zeros(len(xy), np.uint8), settings)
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


@pytest.mark.parametrize(("members", "passes", "voting"), [(1, 1, "blocks"), (2, 3, "blocks"), (2, 2, "potential")])
def test_every_point_gets_one_whole_vote(corner, small_crops, members, passes, voting):
    (metres, blocks), merger, steps = corner, ZoneMerger(), []
    ensemble = Ensemble([small_crops] * members, passes, voting)
    complete = [
        done
        for votes in vote(blocks, ensemble, steps.append)
        for zone_votes in votes.zones
        if (done := merger.merge(zone_votes))
    ]
    assert {(x % 2, y % 2) for x, y in (zone_votes.zone for zone_votes in complete)} == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert sorted(np.concatenate([zone_votes.indices for zone_votes in complete])) == list(range(metres.shape[1]))
    assert np.concatenate([zone_votes.probabilities.sum(1) for zone_votes in complete]) == pytest.approx(1, abs=1e-4)
    assert sum(steps) == pytest.approx(sum(block.point_count for block in blocks))
    assert len(steps) > (20 if voting == "potential" else members * passes)


def test_a_block_weighs_more_towards_its_centre(corner, network):
    metres, blocks = corner
    west_edge = next(
        zone_votes for zone_votes in vote(blocks[-1:], Ensemble([network]))[0].zones if zone_votes.zone == (-7, 52_000)
    )
    weights = west_edge.probabilities.sum(1)[np.argsort(metres[0, west_edge.indices])]
    assert weights[0] < 0.05 < 0.95 < weights[-1]
    assert (np.diff(weights) > -1e-4).all()


@pytest.mark.parametrize("crop", [{"crop_voxels": 300}, {"crop_radius": 10}, {"crop_voxels": 5000}])
@pytest.mark.parametrize("votes", [1, 4])
def test_the_plan_ends_as_soon_as_every_potential_passes_the_threshold(bundle, crop, votes):
    settings = bundle.card.preprocessing.model_copy(update=crop)
    centres = np.random.default_rng(0).integers(0, (80_000, 80_000, 3000), (3000, 3), np.int32)
    centres[0] = 2_000_000  # a stray
    potentials, lowest = np.zeros(len(centres)), []
    for middle in plan_crops(centres, np.arange(2000), votes, settings):
        distances = np.linalg.norm(centres - middle, axis=1) / 1000
        radius = crop.get("crop_radius") or np.append(np.sort(distances), [np.inf] * 2000)[crop["crop_voxels"] - 1]
        assert set(crop_around(centres, middle, settings)[0]) == set(np.flatnonzero(distances <= radius))
        potentials += np.maximum(1 - (distances / radius) ** 2, 0) ** 2
        lowest.append(potentials[:2000].min())
    assert max(lowest[:-1], default=0) <= votes - 0.5 < lowest[-1] + 0.001


def test_potential_voting_labels_a_tile(village, tmp_path):
    report = tilelabel.label(
        village, tmp_path / "out.laz", voting="Potential", votes=2, evaluate=True, merge_vegetation=True
    )
    assert report.evaluation.overall_accuracy > 0.95


def test_an_ensemble_has_the_mean_of_its_members_probabilities(corner, network):
    other = load_network(named_bundle("pyramid-point-airborne"), "cpu")
    first, second, both = (
        vote(corner[1][:1], Ensemble(members))[0].zones[0].probabilities
        for members in ([network], [other], [network, other])
    )
    assert abs(first - second).max() > 0.01
    assert both == pytest.approx((first + second) / 2, abs=1e-5)


def test_an_ensemble_is_named_with_commas(village, tmp_path, bundle):
    copy = shutil.copytree(bundle.folder, tmp_path / "copy")
    report = tilelabel.label(village, tmp_path / "both.laz", model=f"{bundle.card.name}, {copy}")
    tilelabel.label(village, tmp_path / "one.laz")
    assert report.model == f"{bundle.card.name},copy"
    assert np.array_equal(classes_of(tmp_path / "both.laz"), classes_of(tmp_path / "one.laz"))
    (copy / CARD_FILE).write_text((copy / CARD_FILE).read_text().replace('"water"', '"sea"'))
    with pytest.raises(ModelError, match="cannot vote together: their cards differ in classes"):
        tilelabel.label(village, tmp_path / "both.laz", model=f"{bundle.card.name},{copy}")


class CountingNetwork:
    """Is sure of class 0 in its first crop, of class 1 in its second, and so on."""

    def __init__(self, card):
        self.card, self.crops = card, []

    def add_probabilities(self, batch):
        (request,) = batch
        request.sums[:, len(self.crops) % request.sums.shape[1]] += 1
        self.crops.append(request)


def test_each_crop_is_a_twentieth_of_the_running_probabilities(corner, bundle):
    unrevised = bundle.card.preprocessing.model_copy(update={"fills_ground_gaps": False})
    network = CountingNetwork(bundle.card.model_copy(update={"preprocessing": unrevised}))
    inner = max(vote(corner[1][:1], Ensemble([network], 3, "potential"))[0].zones, key=lambda zone: len(zone.indices))
    shares = np.array([0.05 * 0.95**2, 0.05 * 0.95, 0.05])
    assert inner.probabilities[:, :3] == pytest.approx(
        np.tile(shares / shares.sum(), (len(inner.indices), 1)), abs=1e-5
    )


@pytest.mark.parametrize("preset", ["pointnest-paper", "pyramid-point-paper"])
def test_the_papers_networks_are_served_the_crops_that_they_trained_on(bundle, preset):
    settings = PRESETS[preset].preprocessing
    network = CountingNetwork(bundle.card.model_copy(update={"preprocessing": settings}))
    x, y = (np.mgrid[-150:150, -150:150].reshape(2, -1) + 0.5) * settings.voxel_width  # around a block's corner
    store = BlockStore.of(np.array([x, y, 0 * x]), np.zeros(len(x), np.uint8), settings)
    vote([store.load((0, 0))], Ensemble([network]))
    assert len(network.crops) > 3
    whole = np.pi * (settings.crop_radius / settings.voxel_width) ** 2 if settings.crop_radius else 40_960
    assert max(len(crop.inputs.xyz) for crop in network.crops) == pytest.approx(whole, rel=0.02)
