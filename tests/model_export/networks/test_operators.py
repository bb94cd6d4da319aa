"""Each operator of both networks, against a slow loop over voxels and neighbours."""

import math

import pytest
import torch
from torch import nn

from model_export.networks.aggregation import AggregationUnit, DilatedResidualBlock, EdgeConvolution, MaxConvolution
from model_export.networks.kernel_points import (
    KERNEL_POINTS,
    Bottleneck,
    FocusedConvolution,
    RecurrentConvolution,
    neighbourhood,
)
from model_export.networks.layers import Unit
from model_export.networks.neighbour_max import max_by_argmax, max_difference, neighbour_max
from model_export.training.loss import class_weights, set_loss

CELL = 0.4


@pytest.fixture
def graph():
    """Features, positions and each voxel's nearest six, of which some rows are padded."""
    torch.manual_seed(0)
    features, positions = torch.randn(20, 8), torch.rand(20, 3) * 1.5
    neighbours = torch.cdist(positions, positions).argsort()[:, :6]
    neighbours[::3, 4:] = neighbours[::3, :1]
    return features, positions, neighbours


def trained(module):
    """In serving mode, with batch norms that are not neutral."""
    for norm in (each for each in module.modules() if isinstance(each, nn.BatchNorm1d)):
        for values in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
            values.uniform_(0.5, 1.5)
    return module.eval()


def leaky(values):
    return torch.maximum(values, 0.2 * values)


def normed(norm, values):
    return (values - norm.running_mean) / (norm.running_var + norm.eps).sqrt() * norm.weight + norm.bias


def unit(layer, vector, act=leaky):
    return act(normed(layer.norm, layer.linear.weight @ vector))


def geometry(centre, other):
    return torch.cat([(centre - other).norm()[None], centre - other, centre, other])


def attend(pooling, edges):
    scores = [torch.exp(pooling.score.weight @ edge) for edge in edges]
    return unit(pooling.output, sum(score * edge for score, edge in zip(scores, edges, strict=True)) / sum(scores))


def assert_rows(actual, rows):
    torch.testing.assert_close(actual, torch.stack(list(rows)), atol=2e-4, rtol=1e-3)


def test_a_unit_is_the_same_with_its_norm_folded(graph):
    layer = trained(Unit(8, 5))
    expected = [unit(layer, row) for row in graph[0]]
    assert_rows(layer(graph[0]), expected)
    layer.fold_norm()
    assert_rows(layer(graph[0]), expected)


@pytest.mark.parametrize("activated", [True, False])
def test_a_unit_with_a_frozen_norm_is_the_same_in_training_as_in_eval(graph, activated):
    features = graph[0]
    layer = trained(Unit(8, 5, activated=activated))
    weights = list(layer.parameters())
    in_eval = layer(features)
    layer.training = True  # its norm stays in eval mode
    in_training = layer(features)
    torch.testing.assert_close(in_training, in_eval)
    torch.testing.assert_close(
        torch.autograd.grad(in_training.mean(), weights), torch.autograd.grad(in_eval.mean(), weights)
    )


@pytest.mark.parametrize("position_code", [True, False])
@pytest.mark.parametrize("attention", [True, False])
def test_edge_convolution(graph, position_code, attention):
    (features, positions, neighbours), layer = graph, trained(EdgeConvolution(8, position_code, attention))

    def at(i):
        edges = [features[j] - features[i] for j in neighbours[i]]
        if position_code:
            codes = [unit(layer.position, geometry(positions[i], positions[j])) for j in neighbours[i]]
            edges = list(map(torch.cat, zip(edges, codes, strict=True)))
        return attend(layer.pooling, edges) if attention else unit(layer.pooling.output, torch.stack(edges).amax(0))

    assert_rows(layer(*graph), map(at, range(20)))


@pytest.mark.parametrize("position_code", [True, False])
def test_max_convolution(graph, position_code):
    (features, positions, neighbours), layer = graph, trained(MaxConvolution(8, CELL, position_code))

    def edge(i, j):
        code = layer.position.weight @ (positions[j] - positions[i]) / CELL if position_code else 0
        return layer.feature.weight @ (features[j] - features[i]) + code

    rows = (unit(layer.output, torch.stack([edge(i, j) for j in neighbours[i]]).amax(0)) for i in range(20))
    assert_rows(layer(*graph), rows)


@pytest.mark.parametrize("dense_skips", [True, False])
def test_aggregation_unit(graph, dense_skips):
    first, second = (EdgeConvolution(4, True, True) for _ in range(2))
    layer = trained(AggregationUnit(8, 4, [first, second], dense_skips))
    a = torch.stack([unit(layer.entry, row) for row in graph[0]])
    b = first(a, *graph[1:])
    assert_rows(layer(*graph), leaky(a + b + second(a + b, *graph[1:])) if dense_skips else second(b, *graph[1:]))


def test_randla_nets_block(graph):
    (features, positions, neighbours), layer = graph, trained(DilatedResidualBlock(8, 12))
    inner = [unit(layer.entry, row) for row in features]
    codes = [[geometry(positions[i], positions[j]) for j in neighbours[i]] for i in range(20)]
    for position, pooling in zip(layer.positions, layer.poolings, strict=True):
        codes = [[unit(position, code) for code in row] for row in codes]
        inner = [
            attend(pooling, [torch.cat([inner[j], code]) for j, code in zip(neighbours[i], codes[i], strict=True)])
            for i in range(20)
        ]
    sums = (
        unit(layer.exit, inner[i], nn.Identity()) + unit(layer.shortcut, features[i], nn.Identity()) for i in range(20)
    )
    assert_rows(layer(*graph), map(leaky, sums))


def test_the_kernel_has_a_centre_and_fourteen_points_spread_over_a_sphere():
    assert KERNEL_POINTS.norm(dim=1).tolist() == pytest.approx([0] + [1.5] * 14)
    assert torch.pdist(KERNEL_POINTS).min() > 1.3


def focused(layer, features, queries, supports, neighbours):
    weights = layer.linear.weight.split(features.shape[1], dim=1)
    rows = []
    for query, near in zip(queries, neighbours, strict=True):
        outputs = torch.zeros(15, len(weights[0]))
        for k, point in enumerate(KERNEL_POINTS * CELL):
            for j in set(near.tolist()):
                outputs[k] += max(0, 1 - (supports[j] - query - point).norm() / CELL) * (weights[k] @ features[j])
        pooled = {"mean": [outputs.mean(0)], "max": [outputs.amax(0)], "both": [outputs.mean(0), outputs.amax(0)]}
        if layer.attention != "none":
            outputs = outputs * torch.sigmoid(layer.gate[2](layer.gate[0](torch.cat(pooled[layer.attention])).relu()))
        rows.append(outputs.sum(0))
    return torch.stack(rows)


@pytest.mark.parametrize("attention", ["none", "max", "mean", "both"])
def test_focused_convolution(graph, attention):
    (features, positions, neighbours), layer = graph, FocusedConvolution(8, 5, attention)
    queries = positions[:12] + 0.1
    around = neighbourhood(queries, positions, neighbours[:12], KERNEL_POINTS, CELL)
    assert_rows(layer(features, around), focused(layer, features, queries, positions, neighbours[:12]))


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_recurrence(graph, steps):
    (features, positions, neighbours), layer = graph, trained(RecurrentConvolution(8, 4, steps, "both"))
    fed = focused(layer.feed, features, positions, positions, neighbours)
    hidden = leaky(normed(layer.norms[0], fed))
    for step in range(1, steps):
        hidden = leaky(
            normed(layer.norms[step], fed + focused(layer.recurrent, hidden, positions, positions, neighbours))
        )
    assert_rows(layer(features, neighbourhood(positions, positions, neighbours, KERNEL_POINTS, CELL)), hidden)


@pytest.mark.parametrize(("width", "strided"), [(8, False), (16, False), (8, True)])
def test_bottleneck(graph, width, strided):
    (features, positions, neighbours), count = graph, 7 if strided else 20
    layer = trained(Bottleneck(8, width, 1 if strided else 3, "both", strided=strided))
    around = neighbourhood(positions[:count], positions, neighbours[:count], KERNEL_POINTS, CELL)
    inner = layer.convolution(torch.stack([unit(layer.entry, row) for row in features]), around)
    assert inner.shape == (count, width // 4)

    def at(i):
        own = features[neighbours[i]].amax(0) if strided else features[i]
        return unit(layer.exit, inner[i]) + (own if width == 8 else unit(layer.shortcut, own, nn.Identity()))

    assert_rows(layer(features, around), map(at, range(count)))


def test_with_single_classes_the_loss_is_the_papers_weighted_cross_entropy():
    torch.manual_seed(0)
    logits, labels = torch.randn(30, 3), torch.randint(-1, 3, (30,))  # -1 is unlabelled
    weights = class_weights(torch.tensor([80, 18, 2]))
    assert weights.tolist() == pytest.approx([1 / 0.82, 1 / 0.2, 1 / 0.04])
    terms = [
        -weights[label] * row.log_softmax(0)[label] for row, label in zip(logits, labels, strict=True) if label >= 0
    ]
    torch.testing.assert_close(
        set_loss(logits, labels[:, None] == torch.arange(3), weights), sum(terms) / len(terms), atol=1e-3, rtol=0
    )


def test_the_loss_accepts_any_class_of_a_set():
    allowed = torch.tensor([[True, True, False]])
    losses = [set_loss(torch.tensor([logits]), allowed).item() for logits in ([20.0, 0, 0], [20.0, 20, 0], [0.0, 0, 0])]
    assert losses == pytest.approx([0, 0, math.log(3 / 2)], abs=1e-4)


@pytest.mark.parametrize("maximum", [neighbour_max, max_by_argmax])
def test_the_fused_maximum_has_torchs_values_and_gradients(maximum):
    torch.manual_seed(0)
    values, neighbours = torch.randn(50, 20, requires_grad=True), torch.randint(50, (30, 6), dtype=torch.int32)
    fused, plain, upstream = maximum(values, neighbours), values[neighbours].amax(1), torch.randn(30, 20)
    assert torch.equal(fused, plain)
    torch.testing.assert_close(
        torch.autograd.grad(fused, values, upstream), torch.autograd.grad(plain, values, upstream)
    )


def test_the_fused_difference_has_torchs_values_and_gradients():
    torch.manual_seed(0)
    values, per_metre = torch.randn(50, 20, requires_grad=True), torch.randn(3, 20, requires_grad=True)
    positions, neighbours, upstream = torch.randn(50, 3), torch.randint(50, (50, 6)), torch.randn(50, 20)
    projected = values + positions @ per_metre
    fused, plain = max_difference(values, positions, per_metre, neighbours), projected[neighbours].amax(1) - projected
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, (values, per_metre), upstream) for each in (fused, plain)))
