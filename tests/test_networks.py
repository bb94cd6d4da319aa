import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from model_export.export import export_bundle
from model_export.networks.layers import MaxConvolution
from model_export.networks.neighbour_max import largest_rise, neighbour_max
from model_export.networks.pointnest import PointNest, PointNestConfig, wiring
from model_export.presets import PRESETS
from model_export.simulation import ORIGIN, simulate
from model_export.training.batches import join
from model_export.training.checkpoint import Checkpoint
from tilelabel.bundle import WEIGHTS_FILE
from tilelabel.geometry.preprocess import preprocess
from tilelabel.geometry.surroundings import NO_SURROUNDINGS
from tilelabel.inference import Request, load_network


def block_of(count, settings):
    """The `count` points nearest to a corner of a scene whose scale suits the voxels."""
    xyz = (simulate(size=100).xyz - ORIGIN) * 1000 * settings.voxel_width / 1.2
    xyz = xyz[np.argsort(xyz[:, :2].max(1))[:count]].astype(np.int32)
    return preprocess(xyz, np.full(count, 0x11, np.uint8), NO_SURROUNDINGS, settings)


def disagreement(bundle, count):
    """The largest difference in any probability between the bundle's graphs and its weights in torch."""
    card = bundle.card
    network = PointNest(PointNestConfig(**card.network), card.preprocessing, len(card.classes)).eval()
    network.load_state_dict(load_file(bundle.folder / WEIGHTS_FILE))
    block, points = block_of(count, card.preprocessing), np.arange(count, dtype=np.int32)
    served = np.zeros((count, len(card.classes)), np.float32)
    load_network(bundle, "cpu").add_probabilities([Request(block, points, served)])
    with torch.no_grad():
        return abs(join([block], [points]).logits(network).softmax(1).numpy()[:count] - served).max()


@pytest.mark.parametrize("count", [1, 2, 11, 13, 500, 4097, 80_000])
def test_the_shipped_graphs_agree_with_torch(bundle, count):
    assert disagreement(bundle, count) < 1e-3


def test_the_paper_preset_exports_and_agrees_with_torch(tmp_path, bundle):
    recipe = PRESETS["paper"]
    torch.manual_seed(0)
    network = PointNest(recipe.network, recipe.preprocessing, len(bundle.card.classes))
    for _ in range(3):  # moves the batch norms off their neutral start
        join([block_of(20_000, recipe.preprocessing)], [np.arange(20_000)]).logits(network)
    exported = export_bundle(Checkpoint(recipe, bundle.card.training, network.state_dict(), [], {}), tmp_path / "paper")
    assert exported.card.parameters == pytest.approx(6.16e6, rel=0.02)
    assert max(disagreement(exported, count) for count in (1, 2, 17, 5000)) < 1e-5


def test_the_shipped_bundle_is_the_airborne_preset_and_small(bundle):
    assert PointNestConfig(**bundle.card.network) == PRESETS["airborne"].network
    assert bundle.card.preprocessing == PRESETS["airborne"].preprocessing
    assert sum(path.stat().st_size for path in bundle.folder.iterdir()) < 10_000_000


def test_nested_nodes_have_the_papers_input_widths():
    widths = PRESETS["paper"].network.widths
    inputs = {node: sum(widths[level] for level, _ in sources) for node, sources in wiring(5, nested=True).items()}
    rows = [[inputs[level, column] for column in range(1, 5 - level)] for level in range(4)]
    assert rows == [[80, 80, 80, 96], [208, 208, 272], [448, 576], [896]]


def test_without_nesting_a_plain_u_remains():
    decoder = {node: sources for node, sources in wiring(3, nested=False).items() if node[1]}
    assert decoder == {(1, 1): [(1, 0), (2, 0)], (0, 2): [(0, 0), (1, 1)]}


def test_the_fused_maximum_has_torchs_values_and_gradients():
    torch.manual_seed(0)
    values, neighbours = torch.randn(50, 20, requires_grad=True), torch.randint(50, (30, 6), dtype=torch.int32)
    fused, plain, upstream = neighbour_max(values, neighbours), values[neighbours].amax(1), torch.randn(30, 20)
    assert torch.equal(fused, plain)
    torch.testing.assert_close(
        torch.autograd.grad(fused, values, upstream), torch.autograd.grad(plain, values, upstream)
    )


def test_the_fused_rise_has_torchs_values_and_gradients():
    torch.manual_seed(0)
    values, per_metre = torch.randn(50, 20, requires_grad=True), torch.randn(3, 20, requires_grad=True)
    positions, neighbours, upstream = torch.randn(50, 3), torch.randint(50, (50, 6)), torch.randn(50, 20)
    projected = values + positions @ per_metre
    fused, plain = largest_rise(values, positions, per_metre, neighbours), projected[neighbours].amax(1) - projected
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, (values, per_metre), upstream) for each in (fused, plain)))


def test_linear_before_gather_equals_a_linear_function_on_each_edge():
    torch.manual_seed(0)
    layer = MaxConvolution(8, voxel_width=2).eval()
    features, positions, neighbours = torch.randn(20, 8), torch.randn(20, 3), torch.randint(20, (20, 5))
    edges = layer.feature(features[neighbours] - features[:, None])
    edges += layer.position((positions[neighbours] - positions[:, None]) / 2)
    torch.testing.assert_close(layer(features, positions, neighbours), layer.output(edges.amax(1)))
