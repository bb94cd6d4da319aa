"""PointNest's nodes: graph convolutions, and the aggregation units that stack them.

Each convolution and unit takes (V, C) features, (V, 3) positions in metres and (V, K) neighbour indices.
"""

import torch
from torch import Tensor, nn

from model_export.networks.layers import Unit, activate
from model_export.networks.neighbour_max import gather, max_difference, neighbour_max

EDGE_GEOMETRY_WIDTH = 10


def edge_geometry(positions: Tensor, neighbours: Tensor) -> Tensor:
    """(V * K, EDGE_GEOMETRY_WIDTH): each edge's length and offset, and the positions of its two ends."""
    ends = gather(positions, neighbours)
    centres = positions[:, None].expand_as(ends)
    offsets = centres - ends
    lengths = offsets.square().sum(dim=-1, keepdim=True).sqrt()
    return torch.cat([lengths, offsets, centres, ends], dim=-1).flatten(0, 1)


def _append_position_code(edges: Tensor, code: Tensor, neighbours: Tensor) -> Tensor:
    """(V, K, C) edge features and a (V * K, D) code of their geometry, as (V, K, C + D)."""
    code_by_voxel = code.unflatten(0, (-1, neighbours.shape[1]))
    return torch.cat([edges, code_by_voxel], dim=-1)


class Pooling(nn.Module):
    """From (V, K, inputs) edges to (V, outputs): an attention-weighted sum over the neighbours, or their maximum."""

    def __init__(self, inputs: int, outputs: int, attention: bool = True) -> None:
        super().__init__()
        self.score = nn.Linear(inputs, inputs, bias=False) if attention else None
        self.output = Unit(inputs, outputs)

    def forward(self, edges: Tensor) -> Tensor:
        if self.score is None:
            return self.output(edges.amax(dim=1))
        weights = self.score(edges).softmax(dim=1)
        return self.output((weights * edges).sum(dim=1))


class EdgeConvolution(nn.Module):
    """The paper's graph convolution: each edge holds a difference of features and a code of its geometry."""

    def __init__(self, width: int, position_code: bool, attention: bool) -> None:
        super().__init__()
        self.position = Unit(EDGE_GEOMETRY_WIDTH, width) if position_code else None
        edge_width = 2 * width if position_code else width
        self.pooling = Pooling(edge_width, width, attention)

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        edges = gather(features, neighbours) - features[:, None]
        if self.position is not None:
            code = self.position(edge_geometry(positions, neighbours))
            edges = _append_position_code(edges, code, neighbours)
        return self.pooling(edges)


class MaxConvolution(nn.Module):
    """A lighter convolution: the maximum over neighbours j of W(f_j - f_i) + P(p_j - p_i).

    Both terms are linear, so the matrix products are done once per voxel and not once per edge.
    """

    def __init__(self, width: int, voxel_width: float, position_code: bool = True) -> None:
        super().__init__()
        self.feature = nn.Linear(width, width, bias=False)  # W
        self.position = nn.Linear(3, width, bias=False) if position_code else None  # P, for offsets in voxel widths
        self.output = Unit(width, width)
        self.voxels_per_metre = 1 / voxel_width

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        values = self.feature(features)
        if self.position is None:
            return self.output(neighbour_max(values, neighbours) - values)
        per_metre = self.position.weight.T * self.voxels_per_metre
        return self.output(max_difference(values, positions, per_metre, neighbours))


class AggregationUnit(nn.Module):
    """A `Unit`, then graph convolutions. With dense skips, each reads the sum of all earlier outputs."""

    def __init__(self, inputs: int, width: int, convolutions: list[nn.Module], dense_skips: bool) -> None:
        super().__init__()
        self.entry = Unit(inputs, width)
        self.convolutions = nn.ModuleList(convolutions)
        self.dense_skips = dense_skips

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        features = self.entry(features)
        for convolution in self.convolutions:
            convolved = convolution(features, positions, neighbours)
            features = features + convolved if self.dense_skips else convolved
        return activate(features) if self.dense_skips else features


class DilatedResidualBlock(nn.Module):
    """RandLA-Net's unit, which the PointNest paper's ablation puts in place of the aggregation unit."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        inner = max(width // 4, 1)
        self.entry = Unit(inputs, inner)
        self.positions = nn.ModuleList([Unit(EDGE_GEOMETRY_WIDTH, inner), Unit(inner, inner)])
        self.poolings = nn.ModuleList([Pooling(2 * inner, inner), Pooling(2 * inner, 2 * inner)])
        self.exit = Unit(2 * inner, width, activated=False)
        self.shortcut = Unit(inputs, width, activated=False)

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        hidden = self.entry(features)
        code = edge_geometry(positions, neighbours)
        for encode_position, pooling in zip(self.positions, self.poolings, strict=True):
            code = encode_position(code)
            edges = _append_position_code(gather(hidden, neighbours), code, neighbours)
            hidden = pooling(edges)
        return activate(self.exit(hidden) + self.shortcut(features))
