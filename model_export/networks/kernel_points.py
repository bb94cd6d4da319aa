"""Pyramid Point's focused kernel-point convolution, and the bottlenecks built around it."""

from itertools import product
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from model_export.networks.layers import Unit, activate
from model_export.networks.neighbour_max import gather, neighbour_max
from tilelabel.geometry.pyramid import RADIUS

Attention = Literal["none", "max", "mean", "both"]

# The centre (three zeros), and the directions to a cube's 6 faces (two zeros) and 8 corners (no zero).
_DIRECTIONS = torch.tensor([xyz for xyz in product((0.0, 1.0, -1.0), repeat=3) if xyz.count(0) != 1])
KERNEL_POINTS = nn.functional.normalize(_DIRECTIONS) * (RADIUS - 1)  # (15, 3) voxel widths
_OUT_OF_REACH = 2 * RADIUS  # voxel widths: a neighbour this far away influences no kernel point


class Neighbourhood(NamedTuple):
    """Each query's neighbours, and their weights at each kernel point."""

    indices: Tensor  # (Q, K)
    influence: Tensor  # (Q, kernel points, K)


def neighbourhood(
    queries: Tensor, supports: Tensor, indices: Tensor, kernel_points: Tensor, voxel_width: float
) -> Neighbourhood:
    """The neighbourhoods of (Q, 3) queries, given (Q, K) indices into (V, 3) supports. Lengths are metres.

    A neighbour's influence on a kernel point falls from 1 to 0 over one voxel width.
    """
    device = queries.device.type
    with torch.autocast(device, enabled=False):
        offsets = (gather(supports, indices) - queries[:, None]) / voxel_width
        # A short row is padded with its first entry. The first column, which is never negative, gives False.
        is_padding = torch.cat([indices[:, :1] < 0, indices[:, 1:] == indices[:, :1]], dim=1)
        squared_offsets = offsets.square().sum(dim=-1) + is_padding * _OUT_OF_REACH**2
        # |offset - point|² = |offset|² - 2 offset·point + |point|², with no (Q, K, kernel points, 3) tensor.
        point_terms = nn.functional.linear(offsets, -2 * kernel_points, kernel_points.square().sum(dim=1))
        distances = (squared_offsets[..., None] + point_terms).clamp(min=0).sqrt()
        influence = (1 - distances).clamp(min=0).transpose(1, 2)
    if torch.is_autocast_enabled(device):  # cast once, for all the level's convolutions
        influence = influence.to(torch.get_autocast_dtype(device))
    return Neighbourhood(indices, influence)


class FocusedConvolution(nn.Module):
    """From (V, inputs) to (Q, outputs): the sum of the kernel points' outputs, gated by their mean and maximum."""

    def __init__(self, inputs: int, outputs: int, attention: Attention) -> None:
        super().__init__()
        self.attention = attention
        self.linear = nn.Linear(len(KERNEL_POINTS) * inputs, outputs, bias=False)  # columns grouped by kernel point
        self.gate = None
        if attention != "none":
            pooled_width = 2 * outputs if attention == "both" else outputs
            self.gate = nn.Sequential(
                nn.Linear(pooled_width, outputs), nn.ReLU(), nn.Linear(outputs, outputs), nn.Sigmoid()
            )

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        at_kernel_points = around.influence @ gather(features, around.indices)  # (Q, kernel points, inputs)
        total = self.linear(at_kernel_points.flatten(1))
        if self.gate is None:
            return total
        pooled = []
        if self.attention in ("mean", "both"):
            pooled.append(total / len(KERNEL_POINTS))
        if self.attention in ("max", "both"):
            weights = self.linear.weight.T.unflatten(0, (len(KERNEL_POINTS), -1))  # (kernel points, inputs, outputs)
            outputs = at_kernel_points.transpose(0, 1) @ weights  # (kernel points, Q, outputs)
            pooled.append(outputs.max(dim=0).values)
        return total * self.gate(torch.cat(pooled, dim=1))


class RecurrentConvolution(nn.Module):
    """h(1) = act(f), and h(t) = act(f + recurrent(h(t - 1))), where f = feed(x). One step is a plain convolution."""

    def __init__(self, inputs: int, outputs: int, steps: int, attention: Attention) -> None:
        super().__init__()
        self.feed = FocusedConvolution(inputs, outputs, attention)
        if steps > 1:
            self.recurrent = FocusedConvolution(outputs, outputs, attention)
        self.norms = nn.ModuleList(nn.BatchNorm1d(outputs) for _ in range(steps))

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        feed_forward = self.feed(features, around)
        first_norm, *later_norms = self.norms
        hidden = activate(first_norm(feed_forward))
        for norm in later_norms:
            hidden = activate(norm(feed_forward + self.recurrent(hidden, around)))
        return hidden


class Bottleneck(nn.Module):
    """A residual block: a `Unit`, a convolution at a quarter of the width, and a `Unit`.

    A `strided` one reads one level and gives the features of the next coarser one.
    """

    def __init__(self, inputs: int, width: int, steps: int, attention: Attention, *, strided: bool = False) -> None:
        super().__init__()
        inner = max(width // 4, 1)
        self.entry = Unit(inputs, inner)
        self.convolution = RecurrentConvolution(inner, inner, steps, attention)
        self.exit = Unit(inner, width)
        self.shortcut = Unit(inputs, width, activated=False) if inputs != width else nn.Identity()
        self.strided = strided

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        at_queries = neighbour_max(features, around.indices) if self.strided else features
        shortcut = self.shortcut(at_queries)
        convolved = self.convolution(self.entry(features), around)
        return self.exit(convolved) + shortcut
