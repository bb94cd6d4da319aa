"""Pyramid Point's focused kernel-point convolution, and the bottlenecks built around it."""

from itertools import product
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from model_export.networks.layers import Unit, activate
from model_export.networks.neighbour_max import gather, neighbour_max
from tilelabel.geometry.pyramid import RADIUS

Attention = Literal["none", "max", "mean", "both"]

# In voxel widths: the centre, and fourteen points on a sphere, towards the faces and corners of a cube.
_DIRECTIONS = torch.tensor([at for at in product((0.0, 1.0, -1.0), repeat=3) if at.count(0) != 1])
KERNEL_POINTS = nn.functional.normalize(_DIRECTIONS) * (RADIUS - 1)


class Neighbourhood(NamedTuple):
    indices: Tensor  # (Q, K)
    influence: Tensor  # (Q, kernel points, K)


def neighbourhood(
    queries: Tensor, supports: Tensor, indices: Tensor, kernel_points: Tensor, cell: float
) -> Neighbourhood:
    """A neighbour's influence on a kernel point falls from 1 to 0 over one cell."""
    with torch.autocast(queries.device.type, enabled=False):
        offsets = (gather(supports, indices) - queries[:, None]) / cell
        is_padding = torch.cat([indices[:, :1] < 0, indices[:, 1:] == indices[:, :1]], 1)
        lengths = offsets.square().sum(-1) + is_padding * (2 * RADIUS) ** 2  # puts padding out of reach
        squares = lengths[..., None] + nn.functional.linear(offsets, -2 * kernel_points, kernel_points.square().sum(1))
        influence = (1 - squares.clamp(min=0).sqrt()).clamp(min=0).transpose(1, 2)
    if torch.is_autocast_enabled(queries.device.type):  # cast once, for all the level's convolutions
        influence = influence.to(torch.get_autocast_dtype(queries.device.type))
    return Neighbourhood(indices, influence)


class FocusedConvolution(nn.Module):
    """Each kernel point gives its own output. Their sum is gated by an attention on their mean and maximum."""

    def __init__(self, inputs: int, outputs: int, attention: Attention) -> None:
        super().__init__()
        self.attention = attention
        self.linear = nn.Linear(len(KERNEL_POINTS) * inputs, outputs, bias=False)  # kernel point after kernel point
        self.gate = None
        if attention != "none":
            pooled = outputs * (2 if attention == "both" else 1)
            self.gate = nn.Sequential(nn.Linear(pooled, outputs), nn.ReLU(), nn.Linear(outputs, outputs), nn.Sigmoid())

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        gathered = around.influence @ gather(features, around.indices)  # (Q, kernel points, inputs)
        total = self.linear(gathered.flatten(1))
        if self.gate is None:
            return total
        pooled = [total / len(KERNEL_POINTS)] if self.attention != "max" else []
        if self.attention != "mean":
            weights = self.linear.weight.T.unflatten(0, (len(KERNEL_POINTS), -1))
            pooled.append((gathered.transpose(0, 1) @ weights).max(0).values)
        return total * self.gate(torch.cat(pooled, 1))


class RecurrentConvolution(nn.Module):
    """h(1) = act(f), and h(t) = act(f + recurrent(h(t - 1))), where f = feed(x). One step is a plain convolution."""

    def __init__(self, inputs: int, outputs: int, steps: int, attention: Attention) -> None:
        super().__init__()
        self.feed = FocusedConvolution(inputs, outputs, attention)
        if steps > 1:
            self.recurrent = FocusedConvolution(outputs, outputs, attention)
        self.norms = nn.ModuleList(nn.BatchNorm1d(outputs) for _ in range(steps))

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        fed = self.feed(features, around)
        first, *later = self.norms
        hidden = activate(first(fed))
        for norm in later:
            hidden = activate(norm(fed + self.recurrent(hidden, around)))
        return hidden


class Bottleneck(nn.Module):
    """A unit, a convolution at a quarter of the width, and a unit, added to the input."""

    def __init__(self, inputs: int, width: int, steps: int, attention: Attention, *, strided: bool = False) -> None:
        super().__init__()
        inner = max(width // 4, 1)
        self.entry = Unit(inputs, inner)
        self.convolution = RecurrentConvolution(inner, inner, steps, attention)
        self.exit = Unit(inner, width)
        self.shortcut = Unit(inputs, width, activated=False) if inputs != width else nn.Identity()
        self.strided = strided

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        shortcut = self.shortcut(neighbour_max(features, around.indices) if self.strided else features)
        return self.exit(self.convolution(self.entry(features), around)) + shortcut
