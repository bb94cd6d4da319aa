"""What both networks are made of. Features are (voxels, channels)."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from tilelabel.geometry.features import POINT_FEATURES, VOXEL_FEATURES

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
        result = self.norm(self.linear(features))
        return activate(result) if self.activated else result

    def fold_norm(self) -> None:
        """Merge the batch norm into the linear layer, for inference."""
        if isinstance(self.norm, nn.BatchNorm1d):
            self.linear, self.norm = nn.utils.fuse_linear_bn_eval(self.linear, self.norm), nn.Identity()


class Backbone(nn.Module, ABC):
    """From voxel features and the pyramid to one embedding per voxel."""

    def __init__(self, config: SharedConfig, channels: int) -> None:
        super().__init__()
        self._inputs, self._channels = config.inputs, channels
        self.input_width = {"features": VOXEL_FEATURES, "coordinates": 3, "constant": 1}[config.inputs] + channels

    def forward(self, features: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        if self._inputs != "features":
            own = levels.positions[0] if self._inputs == "coordinates" else torch.ones_like(features[:, :1])
            features = torch.cat([own, features[:, VOXEL_FEATURES:]], 1) if self._channels else own
        return self.encode(features, levels)

    @abstractmethod
    def encode(self, inputs: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]: ...


class Head(nn.Module):
    """From a point's own features and its voxel's embedding to class logits."""

    def __init__(self, config: SharedConfig, channels: int, classes: int) -> None:
        super().__init__()
        self.detail = nn.Linear(POINT_FEATURES + channels, config.head[0]) if config.point_head else None
        self.layers = nn.Sequential(
            *(Unit(inputs, outputs) for inputs, outputs in pairwise(config.head)),
            nn.Dropout(config.dropout),
            nn.Linear(config.head[-1], classes),
        )

    def forward(self, embeddings: Tensor, point_features: Tensor) -> Tensor:
        return self.layers(embeddings if self.detail is None else activate(embeddings + self.detail(point_features)))
