"""What both networks are made of. Features are (voxels, channels)."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from api_schemas.model_card import Preprocessing

LEAK = 0.2

SideLogits = list[tuple[int, Tensor]]  # for deep supervision: a level, and class logits for its voxels


class Levels(NamedTuple):
    """A `Pyramid` as tensors."""

    positions: list[Tensor]
    neighbours: list[Tensor]
    pools: list[Tensor]
    parents: list[Tensor]


class SharedConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    widths: tuple[PositiveInt, ...] = Field(min_length=2, max_length=8, description="Channels at each level.")
    inputs: Literal["features", "coordinates", "constant"] = Field(
        "features", description="What a voxel enters with, besides colour and intensity. The papers use the last two."
    )
    head: tuple[PositiveInt, ...] = Field(min_length=1)
    point_head: bool = Field(description="Whether each point's own features join its voxel's in the head.")
    dropout: float = Field(ge=0, lt=1)


def activate(features: Tensor) -> Tensor:
    return nn.functional.leaky_relu(features, LEAK, inplace=True)


class Unit(nn.Module):
    """Linear, batch norm, LeakyReLU."""

    def __init__(self, inputs: int, outputs: int, *, activated: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm: nn.Module = nn.BatchNorm1d(outputs)
        self.activated = activated

    def forward(self, features: Tensor) -> Tensor:
        norm = self.norm
        if self.training and isinstance(norm, nn.BatchNorm1d) and not norm.training:
            # A frozen norm is cheaper to apply to the weights than to every voxel.
            assert norm.running_mean is not None
            assert norm.running_var is not None
            scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
            bias = norm.bias - norm.running_mean * scale
            result = nn.functional.linear(features, self.linear.weight * scale[:, None], bias)
        else:
            result = norm(self.linear(features))
        return activate(result) if self.activated else result

    def fold_norm(self) -> None:
        """Merge the batch norm into the linear layer, for inference."""
        if isinstance(self.norm, nn.BatchNorm1d):
            self.linear, self.norm = nn.utils.fuse_linear_bn_eval(self.linear, self.norm), nn.Identity()


class Backbone(nn.Module, ABC):
    """From voxel features and the pyramid to one embedding per voxel."""

    def __init__(self, config: SharedConfig, preprocessing: Preprocessing) -> None:
        super().__init__()
        self._inputs = config.inputs
        self._channels = preprocessing.channels
        widths = {"features": preprocessing.voxel_features, "coordinates": 3, "constant": 1}
        self.input_width = widths[config.inputs] + self._channels

    def forward(self, features: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        if self._inputs != "features":
            own = levels.positions[0] if self._inputs == "coordinates" else torch.ones_like(features[:, :1])
            features = torch.cat([own, features[:, -self._channels :]], 1) if self._channels else own
        return self.encode(features, levels)

    @abstractmethod
    def encode(self, inputs: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]: ...


class Head(nn.Module):
    """From a point's own features and its voxel's embedding to class logits."""

    def __init__(self, config: SharedConfig, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__()
        point_width = preprocessing.point_features + preprocessing.channels
        self.detail = nn.Linear(point_width, config.head[0]) if config.point_head else None
        self.layers = nn.Sequential(
            *(Unit(inputs, outputs) for inputs, outputs in pairwise(config.head)),
            nn.Dropout(config.dropout),
            nn.Linear(config.head[-1], classes),
        )

    def forward(self, embeddings: Tensor, point_features: Tensor) -> Tensor:
        return self.layers(embeddings if self.detail is None else activate(embeddings + self.detail(point_features)))
