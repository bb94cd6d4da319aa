"""The parts that both networks share.

In all modules of this folder, the names of attributes that hold layers are the keys of a bundle's weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from api_schemas.model_card import Preprocessing
from tilelabel.geometry.pyramid import Pyramid

LEAKY_RELU_SLOPE = 0.2

SideLogits = list[tuple[int, Tensor]]  # for deep supervision: a level, and (V, classes) logits for its voxels


class Levels(NamedTuple):
    """A `Pyramid` as tensors, from the finest level to the coarsest."""

    positions: list[Tensor]  # (V[l], 3) metres
    neighbours: list[Tensor]  # (V[l], K) into level l
    pools: list[Tensor]  # (V[l + 1], K) into level l
    parents: list[Tensor]  # (V[l],) into level l + 1

    @classmethod
    def of(cls, pyramid: Pyramid, to_tensor: Callable[[np.ndarray], Tensor]) -> "Levels":
        return cls(
            positions=[to_tensor(array) for array in pyramid.positions],
            neighbours=[to_tensor(array) for array in pyramid.neighbours],
            pools=[to_tensor(array) for array in pyramid.pools],
            parents=[to_tensor(array) for array in pyramid.parents],
        )


class SharedConfig(BaseModel):
    """The settings that both networks have."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    widths: tuple[PositiveInt, ...] = Field(min_length=2, max_length=8, description="Channels at each level.")
    inputs: Literal["features", "coordinates", "constant"] = Field(
        "features", description="A voxel's inputs, besides colour and intensity. The papers use the last two."
    )
    head: tuple[PositiveInt, ...] = Field(
        min_length=1, description="Channels of the voxel embedding, and then of each hidden layer of the head."
    )
    point_head: bool = Field(description="Whether the head reads each point's features as well as its voxel's.")
    dropout: float = Field(ge=0, lt=1, description="The dropout rate before the last layer.")


def activate(features: Tensor) -> Tensor:
    """LeakyReLU, in place."""
    return nn.functional.leaky_relu(features, LEAKY_RELU_SLOPE, inplace=True)


class Unit(nn.Module):
    """A linear layer, a batch norm and, if `activated`, a LeakyReLU: from (V, inputs) to (V, outputs)."""

    def __init__(self, inputs: int, outputs: int, *, activated: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm: nn.Module = nn.BatchNorm1d(outputs)
        self.activated = activated

    def forward(self, features: Tensor) -> Tensor:
        if self.training and isinstance(self.norm, nn.BatchNorm1d) and not self.norm.training:
            result = self._with_frozen_norm(features, self.norm)
        else:
            result = self.norm(self.linear(features))
        return activate(result) if self.activated else result

    def _with_frozen_norm(self, features: Tensor, norm: nn.BatchNorm1d) -> Tensor:
        """`norm(linear(features))`. Fixed statistics are cheaper to apply to the weights than to every voxel."""
        assert norm.running_mean is not None
        assert norm.running_var is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        bias = norm.bias - norm.running_mean * scale
        return nn.functional.linear(features, self.linear.weight * scale[:, None], bias)

    def fold_norm(self) -> None:
        """Merge the batch norm into the linear layer, for inference."""
        if isinstance(self.norm, nn.BatchNorm1d):
            self.linear = nn.utils.fuse_linear_bn_eval(self.linear, self.norm)
            self.norm = nn.Identity()


class Backbone(nn.Module, ABC):
    """From voxel features and the pyramid to one embedding per voxel of the finest level."""

    def __init__(self, config: SharedConfig, preprocessing: Preprocessing) -> None:
        super().__init__()
        self._input_kind = config.inputs
        self._attribute_channels = preprocessing.channels
        geometry_widths = {"features": preprocessing.voxel_features, "coordinates": 3, "constant": 1}
        self.input_width = geometry_widths[config.inputs] + self._attribute_channels

    def forward(self, features: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        return self.encode(self._select_inputs(features, levels), levels)

    def _select_inputs(self, features: Tensor, levels: Levels) -> Tensor:
        """(V, input_width): what the config's `inputs` names, followed by colour and intensity."""
        if self._input_kind == "features":
            return features
        geometry = levels.positions[0] if self._input_kind == "coordinates" else torch.ones_like(features[:, :1])
        if not self._attribute_channels:
            return geometry
        return torch.cat([geometry, features[:, -self._attribute_channels :]], dim=1)

    @abstractmethod
    def encode(self, inputs: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        """The (V, head[0]) embeddings of (V, input_width) inputs, and any logits for deep supervision."""


class Head(nn.Module):
    """From a point's own features and its voxel's embedding to class logits."""

    def __init__(self, config: SharedConfig, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__()
        point_width = preprocessing.point_features + preprocessing.channels
        self.detail = nn.Linear(point_width, config.head[0]) if config.point_head else None
        hidden_layers = [Unit(inputs, outputs) for inputs, outputs in pairwise(config.head)]
        self.layers = nn.Sequential(*hidden_layers, nn.Dropout(config.dropout), nn.Linear(config.head[-1], classes))

    def forward(self, embeddings: Tensor, point_features: Tensor) -> Tensor:
        """(points, classes) logits. Both arguments have a row for each point."""
        if self.detail is not None:
            embeddings = activate(embeddings + self.detail(point_features))
        return self.layers(embeddings)
