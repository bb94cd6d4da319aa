"""PointNest's nodes: graph convolutions, and the aggregation units that stack them."""

import torch
from torch import Tensor, nn

from model_export.networks.layers import Unit, activate
from model_export.networks.neighbour_max import gather, largest_rise, neighbour_max

EDGE_GEOMETRY = 10


def edge_geometry(positions: Tensor, neighbours: Tensor) -> Tensor:
    """(V * K, EDGE_GEOMETRY): distance, offset, centre and neighbour."""
    others = gather(positions, neighbours)
    centres = positions[:, None].expand_as(others)
    offsets = centres - others
    return torch.cat([offsets.square().sum(-1, keepdim=True).sqrt(), offsets, centres, others], -1).flatten(0, 1)


class Pooling(nn.Module):
    """From (V, K, inputs) edges to (V, outputs): a softmax over the neighbours for each channel, or their maximum."""

    def __init__(self, inputs: int, outputs: int, attention: bool = True) -> None:
        super().__init__()
        self.score = nn.Linear(inputs, inputs, bias=False) if attention else None
        self.output = Unit(inputs, outputs)

    def forward(self, edges: Tensor) -> Tensor:
        return self.output(edges.amax(1) if self.score is None else (self.score(edges).softmax(1) * edges).sum(1))


class EdgeConvolution(nn.Module):
    """The paper's graph convolution: each edge holds a difference of features and a code of its geometry."""

    def __init__(self, width: int, position_code: bool, attention: bool) -> None:
        super().__init__()
        self.position = Unit(EDGE_GEOMETRY, width) if position_code else None
        self.pooling = Pooling(width * (1 + position_code), width, attention)

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        edges = gather(features, neighbours) - features[:, None]
        if self.position is not None:
            code = self.position(edge_geometry(positions, neighbours))
            edges = torch.cat([edges, code.unflatten(0, (-1, neighbours.shape[1]))], -1)
        return self.pooling(edges)


class MaxConvolution(nn.Module):
    """Linear before gather: max over j of W(f_j - f_i) + P(p_j - p_i) needs no matrix product per edge."""

    def __init__(self, width: int, voxel_width: float, position_code: bool = True) -> None:
        super().__init__()
        self.feature = nn.Linear(width, width, bias=False)
        self.position = nn.Linear(3, width, bias=False) if position_code else None
        self.output = Unit(width, width)
        self.voxels_per_metre = 1 / voxel_width

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        values = self.feature(features)
        if self.position is None:
            return self.output(neighbour_max(values, neighbours) - values)
        return self.output(largest_rise(values, positions, self.position.weight.T * self.voxels_per_metre, neighbours))


class AggregationUnit(nn.Module):
    """A unit, then graph convolutions. With dense skips, each reads and adds to the sum of all before it."""

    def __init__(self, inputs: int, width: int, convolutions: list[nn.Module], dense_skips: bool) -> None:
        super().__init__()
        self.entry = Unit(inputs, width)
        self.convolutions = nn.ModuleList(convolutions)
        self.dense_skips = dense_skips

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        total = self.entry(features)
        for convolution in self.convolutions:
            latest = convolution(total, positions, neighbours)
            total = total + latest if self.dense_skips else latest
        return activate(total) if self.dense_skips else total


class DilatedResidualBlock(nn.Module):
    """RandLA-Net's unit, which the paper's ablation puts in place of its own."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        inner = max(width // 4, 1)
        self.entry = Unit(inputs, inner)
        self.positions = nn.ModuleList([Unit(EDGE_GEOMETRY, inner), Unit(inner, inner)])
        self.poolings = nn.ModuleList([Pooling(2 * inner, inner), Pooling(2 * inner, 2 * inner)])
        self.exit = Unit(2 * inner, width, activated=False)
        self.shortcut = Unit(inputs, width, activated=False)

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        inner, code = self.entry(features), edge_geometry(positions, neighbours)
        for position, pooling in zip(self.positions, self.poolings, strict=True):
            code = position(code)
            inner = pooling(torch.cat([gather(inner, neighbours), code.unflatten(0, (-1, neighbours.shape[1]))], -1))
        return activate(self.exit(inner) + self.shortcut(features))
