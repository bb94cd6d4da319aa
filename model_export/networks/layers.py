"""The layers that PointNest is built from. Features are (voxels, channels)."""

import torch
from torch import Tensor, nn

from model_export.networks.neighbour_max import gather, largest_rise

LEAK = 0.2


class Unit(nn.Module):
    """Linear, batch norm, LeakyReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm: nn.Module = nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.leaky_relu(self.norm(self.linear(features)), LEAK, inplace=True)

    def fold_norm(self) -> None:
        """Merge the batch norm into the linear layer, for inference."""
        if isinstance(self.norm, nn.BatchNorm1d):
            self.linear, self.norm = nn.utils.fuse_linear_bn_eval(self.linear, self.norm), nn.Identity()


class AttentionConvolution(nn.Module):
    """The paper's graph convolution: a position code per edge, then a softmax over the neighbours per channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.position = Unit(10, width)
        self.score = nn.Linear(2 * width, 2 * width, bias=False)
        self.output = Unit(2 * width, width)

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        others = gather(positions, neighbours)
        centres = positions[:, None].expand_as(others)
        offsets = centres - others
        geometry = torch.cat([offsets.square().sum(-1, keepdim=True).sqrt(), offsets, centres, others], -1)
        code = self.position(geometry.flatten(0, 1)).unflatten(0, (-1, neighbours.shape[1]))
        edges = torch.cat([gather(features, neighbours) - features[:, None], code], -1)
        return self.output((self.score(edges).softmax(1) * edges).sum(1))


class MaxConvolution(nn.Module):
    """Linear before gather: max over j of W(f_j - f_i) + P(p_j - p_i) needs no matrix product per edge."""

    def __init__(self, width: int, voxel_width: float) -> None:
        super().__init__()
        self.feature = nn.Linear(width, width, bias=False)
        self.position = nn.Linear(3, width, bias=False)
        self.output = Unit(width, width)
        self.voxels_per_metre = 1 / voxel_width

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        per_metre = self.position.weight.T * self.voxels_per_metre
        return self.output(largest_rise(self.feature(features), positions, per_metre, neighbours))


class AggregationUnit(nn.Module):
    """A unit, then graph convolutions that each read, and add to, the sum of all before them."""

    def __init__(self, inputs: int, width: int, convolutions: list[nn.Module]) -> None:
        super().__init__()
        self.entry = Unit(inputs, width)
        self.convolutions = nn.ModuleList(convolutions)

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        total = self.entry(features)
        for convolution in self.convolutions:
            total = total + convolution(total, positions, neighbours)
        return nn.functional.leaky_relu(total, LEAK, inplace=True)
