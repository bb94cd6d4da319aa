import numpy as np
import pytest
import torch

from model_export.data.manifest import read_corpus
from model_export.export import export_bundle
from model_export.networks.pointnest import wiring
from model_export.networks.segmenter import Segmenter, config_of
from model_export.presets import PRESETS
from model_export.simulation.simulator import ORIGIN, simulate
from model_export.training.batches import join
from model_export.training.checkpoint import Checkpoint
from model_export.training.trainer import train
from tests.support.clouds import classes_of, write_las
from tests.support.corpora import write_manifest
from tests.support.servers import serving
from tilelabel.geometry.preprocess import preprocess
from tilelabel.geometry.wide_context import NO_WIDE_CONTEXT
from tilelabel.inference.bundle import named_bundle
from tilelabel.inference.network import Request, load_network

ARCHITECTURES = ["pointnest", "pyramid-point"]


def corner(count, settings):
    """The `count` points nearest to a corner of a scene whose scale suits the voxels, in metres."""
    xyz = (simulate(size=100).xyz - ORIGIN) * settings.voxel_width / 1.2
    return xyz[np.argsort(xyz[:, :2].max(1))[:count]]


def block_of(count, settings):
    xyz = (corner(count, settings) * 1000).astype(np.int32)
    return preprocess(xyz, np.full(count, 0x11, np.uint8), NO_WIDE_CONTEXT, settings)


def disagreement(bundle, count):
    """The largest difference in any probability between the bundle's graphs and its weights in torch."""
    block, points = block_of(count, bundle.card.preprocessing), np.arange(count, dtype=np.int32)
    served = np.zeros((count, len(bundle.card.classes)), np.float32)
    load_network(bundle, "cpu").add_probabilities([Request(block, points, served)])
    with torch.no_grad():
        logits, _ = join([block], [points]).logits(Segmenter.load(bundle).eval())
    return abs(logits.softmax(1).numpy()[:count] - served).max()


def paper_network(architecture, **changes):
    """For S3DIS, as the PointNest paper counts: 6 inputs and 13 classes."""
    changes = {f"network.{name}": value for name, value in changes.items()} | {"preprocessing.attributes": ["colour"]}
    recipe = PRESETS[f"{architecture}-paper"].changed(changes)
    return Segmenter(recipe.network, recipe.preprocessing, 13), recipe.preprocessing


def parameters(network):
    return sum(weight.numel() for weight in network.parameters())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("count", [1, 2, 13, 4097, 80_000])
def test_the_shipped_graphs_agree_with_torch(architecture, count):
    assert disagreement(named_bundle(f"{architecture}-airborne"), count) < 1e-3


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_shipped_bundle_is_its_preset_and_small(architecture):
    bundle, recipe = named_bundle(f"{architecture}-airborne"), PRESETS[f"{architecture}-airborne"]
    assert (config_of(bundle), bundle.card.preprocessing) == (recipe.network, recipe.preprocessing)
    assert sum(path.stat().st_size for path in bundle.folder.iterdir()) < 10_000_000


def test_the_service_runs_each_shipped_model_and_their_ensemble(village, tmp_path):
    names = [f"{architecture}-airborne" for architecture in ARCHITECTURES]
    with serving(tmp_path) as service:
        for model in (*names, ",".join(names)):
            job = service.label(village, tmp_path / "out.laz", model=model, evaluate=True, merge_vegetation=True)
            report = service.http.get(f"{job}/metrics").json()
            assert report["model"] == model
            assert report["evaluation"]["overall_accuracy"] > 0.9


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_papers_network_trains_exports_agrees_with_torch_and_serves(architecture, tmp_path):
    crops = {"preprocessing.crop_voxels": 2000, "preprocessing.crop_radius": None, "crops_per_step": 2, "steps": 12}
    recipe, losses = PRESETS[f"{architecture}-paper"].with_voxels(0.5).changed(crops), []
    corpus = read_corpus(write_manifest(tmp_path), recipe.preprocessing)
    train(corpus, recipe, tmp_path / "run", on_step=lambda _, loss: losses.append(loss))
    # Crops differ more than twelve steps gain, so compare with the same crops at a rate that learns nothing.
    untrained = []
    idle = recipe.changed({"learning_rate": 1e-12})
    train(corpus, idle, tmp_path / "idle", on_step=lambda _, loss: untrained.append(loss))
    assert np.mean(losses[-4:]) < np.mean(untrained[-4:])
    bundle = export_bundle(Checkpoint.load(tmp_path / "run"), tmp_path / "models/Paper")
    assert max(disagreement(bundle, count) for count in (1, 2, 17, 5000)) < 1e-3
    tile = write_las(tmp_path / "in.las", corner(5000, recipe.preprocessing))
    with serving(tmp_path, models_dir=tmp_path / "models") as service:
        assert "Paper" in [card["name"] for card in service.http.get("/v1/models").json()]
        job = service.label(tile, tmp_path / "out.las", model="paper")
        assert service.http.get(f"{job}/metrics").json()["model"] == "Paper"
    assert len(classes_of(tmp_path / "out.las")) == 5000
    assert classes_of(tmp_path / "out.las").all()


@pytest.mark.parametrize(("widths", "count"), [((16, 64, 128, 256, 512), 6.16e6), ((16, 64, 128, 256), 1.52e6)])
def test_pointnest_has_the_papers_parameter_counts(widths, count):
    assert parameters(paper_network("pointnest", widths=widths)[0]) == pytest.approx(count, rel=0.02)


def test_nested_nodes_have_the_papers_input_widths():
    backbone = paper_network("pointnest")[0].backbone
    inputs = {node: unit.entry.linear.in_features for node, unit in zip(backbone.sources, backbone.nodes, strict=True)}
    rows = [[inputs[level, column] for column in range(5 - level)] for level in range(5)]
    assert rows == [[8, 80, 80, 80, 96], [16, 208, 208, 272], [64, 448, 576], [128, 896], [256]]
    assert len(backbone.side_heads) == 10


@pytest.mark.parametrize(
    ("switch", "sources"),
    [
        ("nested", {(1, 1): [(1, 0), (2, 0)], (0, 2): [(0, 0), (1, 1)]}),
        ("downward_links", {(0, 1): [(0, 0), (1, 0)], (1, 1): [(1, 0), (2, 0)], (0, 2): [(0, 1), (1, 1), (0, 0)]}),
        ("upward_links", {(0, 1): [(0, 0)], (1, 1): [(0, 1), (1, 0)], (0, 2): [(0, 1), (0, 0)]}),
    ],
)
def test_the_wiring_without(switch, sources):
    config = PRESETS["pointnest-paper"].changed({"preprocessing.levels": 3, f"network.{switch}": False}).network
    assert {node: each for node, each in wiring(config).items() if node[1]} == sources


def test_pyramid_points_decoders_have_the_specified_input_widths():
    backbone = paper_network("pyramid-point")[0].backbone
    inputs = [unit.linear.in_features for unit in [*backbone.decoders.values(), backbone.embed]]
    assert inputs == [384, 192, 768, 512, 256, 1536, 1024, 640, 320, 192]


@pytest.mark.parametrize(
    ("architecture", "switch"),
    [
        *(("pointnest", {name: False}) for name in ("position_code", "attention", "dense_skips", "deep_supervision")),
        *(("pointnest", {name: False}) for name in ("nested", "downward_links", "upward_links")),
        ("pointnest", {"convolution": "randla"}),
        ("pointnest", {"widths": (16, 64)}),
        *(("pyramid-point", {"recurrences": count}) for count in (2, 4)),
        *(("pyramid-point", {"attention": kind}) for kind in ("none", "max", "mean")),
        ("pyramid-point", {"first_chain": 4}),
    ],
)
def test_each_switch_changes_the_network_and_leaves_no_weight_idle(architecture, switch):
    totals = []
    for changes in ({}, switch):
        torch.manual_seed(0)
        network, settings = paper_network(architecture, **{"widths": (8, 16, 16, 16)} | changes)
        logits, side_logits = join([block_of(3000, settings)], [np.arange(3000)]).logits(network)
        totals.append(sum(each.square().mean() for each in [logits, *(each for _, each in side_logits)]))
    totals[1].backward()
    assert totals[0] != totals[1]
    idle = {name.split(".")[2] for name, weight in network.named_parameters() if weight.grad is None}
    assert idle == ({"3"} if "upward_links" in switch else set())  # nothing reads the deepest node without them
