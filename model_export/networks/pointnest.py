"""PointNest: aggregation units on a grid of levels and columns, each linked to those above, beside and below."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from api_schemas.model_card import Preprocessing
from model_export.networks.layers import LEAK, AggregationUnit, AttentionConvolution, MaxConvolution, Unit
from model_export.networks.neighbour_max import neighbour_max
from tilelabel.geometry.features import POINT_FEATURES, VOXEL_FEATURES

Node = tuple[int, int]  # level and column, from 0


class PointNestConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    widths: tuple[PositiveInt, ...] = Field(min_length=2, description="Channels at each pyramid level.")
    stem: PositiveInt | None = Field(description="Channels of the unit before the first node, if there is one.")
    convolution: Literal["attention", "max"]
    encoder_convolutions: PositiveInt = Field(description="In each node of the first column.")
    decoder_convolutions: PositiveInt = Field(description="In each other node.")
    nested: bool = Field(description="Without nesting, the first column and the last diagonal remain: a plain U.")
    head: tuple[PositiveInt, ...] = Field(min_length=1)
    point_head: bool = Field(description="Whether each point's own features join its voxel's in the head.")
    dropout: float = Field(ge=0, lt=1)


def wiring(depth: int, nested: bool) -> dict[Node, list[Node]]:
    """Each node's sources, in an order in which the nodes can be computed."""
    sources: dict[Node, list[Node]] = {(level, 0): [(level - 1, 0)] if level else [] for level in range(depth)}
    for column in range(1, depth):
        for level in range(depth - column):
            below, on_diagonal = (level + 1, column - 1), level + column == depth - 1
            if nested:
                above = [(level - 1, column)] if level else []
                long_skip = [(level, 0)] if on_diagonal and column > 1 else []
                sources[level, column] = [*above, (level, column - 1), below, *long_skip]
            elif on_diagonal:
                sources[level, column] = [(level, 0), below]
    return sources


class Backbone(nn.Module):
    """From voxel features and the pyramid to one embedding per voxel."""

    def __init__(self, config: PointNestConfig, voxel_width: float) -> None:
        super().__init__()
        self.sources = wiring(len(config.widths), config.nested)
        self.stem = Unit(VOXEL_FEATURES, config.stem) if config.stem else nn.Identity()
        self.nodes = nn.ModuleList()
        for (level, column), sources in self.sources.items():
            width = config.widths[level]
            convolutions: list[nn.Module] = [
                MaxConvolution(width, voxel_width * 2**level)
                if config.convolution == "max"
                else AttentionConvolution(width)
                for _ in range(config.decoder_convolutions if column else config.encoder_convolutions)
            ]
            inputs = sum(config.widths[source] for source, _ in sources) or config.stem or VOXEL_FEATURES
            self.nodes.append(AggregationUnit(inputs, width, convolutions))
        self.embed = Unit(config.widths[0], config.head[0])

    def forward(
        self,
        features: Tensor,
        positions: list[Tensor],
        neighbours: list[Tensor],
        pools: list[Tensor],
        parents: list[Tensor],
    ) -> Tensor:
        outputs: dict[Node, Tensor] = {}

        def bring(source: Node, level: int) -> Tensor:
            if source[0] < level:
                return neighbour_max(outputs[source], pools[source[0]])
            return outputs[source].index_select(0, parents[level]) if source[0] > level else outputs[source]

        for ((level, column), sources), node in zip(self.sources.items(), self.nodes, strict=True):
            parts = [bring(source, level) for source in sources] or [self.stem(features)]
            joined = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
            outputs[level, column] = node(joined, positions[level], neighbours[level])
        return self.embed(outputs[0, len(positions) - 1])


class Head(nn.Module):
    """From a point's own features and its voxel's embedding to class logits."""

    def __init__(self, config: PointNestConfig, classes: int) -> None:
        super().__init__()
        self.detail = nn.Linear(POINT_FEATURES, config.head[0]) if config.point_head else None
        self.layers = nn.Sequential(
            *(Unit(inputs, outputs) for inputs, outputs in pairwise(config.head)),
            nn.Dropout(config.dropout),
            nn.Linear(config.head[-1], classes),
        )

    def forward(self, embeddings: Tensor, point_features: Tensor) -> Tensor:
        features = embeddings
        if self.detail is not None:
            features = nn.functional.leaky_relu(features + self.detail(point_features), LEAK)
        return self.layers(features)


class PointNest(nn.Module):
    """The two halves run apart in serving, so that a block's points pass through the head in small batches."""

    def __init__(self, config: PointNestConfig, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__()
        self.backbone = Backbone(config, preprocessing.voxel_width)
        self.head = Head(config, classes)

    def fold_norms(self) -> None:
        for unit in [module for module in self.modules() if isinstance(module, Unit)]:
            unit.fold_norm()
