"""PointNest: aggregation units on a grid of levels and columns, each linked to those above, beside and below.

Level 0, at the top, is the finest. Column 0 is the encoder, and each further column has one level fewer.
"""

from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from api_schemas.model_card import Preprocessing
from model_export.networks.aggregation import AggregationUnit, DilatedResidualBlock, EdgeConvolution, MaxConvolution
from model_export.networks.layers import Backbone, Levels, SharedConfig, SideLogits, Unit
from model_export.networks.neighbour_max import gather, neighbour_max

Node = tuple[int, int]  # level and column, from 0


class PointNestConfig(SharedConfig):
    """PointNest's sizes, and a switch for each ablation in its paper."""

    architecture: Literal["pointnest"] = "pointnest"
    stem: PositiveInt | None = Field(description="Channels of the unit before the first node, if there is one.")
    convolution: Literal["edge", "max", "randla"] = Field(
        description="The paper's, a lighter one with no matrix product per edge, or RandLA-Net's whole unit."
    )
    encoder_convolutions: PositiveInt = Field(description="Convolutions in each node of the first column.")
    decoder_convolutions: PositiveInt = Field(description="Convolutions in each other node.")
    position_code: bool = Field(True, description="Whether convolutions read the positions of the neighbours.")
    attention: bool = Field(True, description="Without it, `edge` pools by the maximum, as `max` always does.")
    dense_skips: bool = Field(True, description="Whether a convolution reads the sum of all before it in its node.")
    nested: bool = Field(True, description="Without nesting, the first column and the last diagonal remain: a U-Net.")
    downward_links: bool = Field(True, description="Whether decoder nodes read the next finer level.")
    upward_links: bool = Field(True, description="Whether decoder nodes read the next coarser level.")
    deep_supervision: bool = Field(False, description="Whether each decoder node has a linear head in training.")


def wiring(config: PointNestConfig) -> dict[Node, list[Node]]:
    """The nodes that each node reads, in an order in which the nodes can be computed."""
    depth = len(config.widths)
    sources: dict[Node, list[Node]] = {(0, 0): []}
    for level in range(1, depth):
        sources[level, 0] = [(level - 1, 0)]
    for column in range(1, depth):
        for level in range(depth - column):
            is_on_diagonal = level + column == depth - 1
            encoder = (level, 0)
            below = [(level + 1, column - 1)] if config.upward_links else []
            if config.nested:
                above = [(level - 1, column)] if level > 0 and config.downward_links else []
                beside = (level, column - 1)
                long_skip = [encoder] if is_on_diagonal and column > 1 else []
                sources[level, column] = [*above, beside, *below, *long_skip]
            elif is_on_diagonal:
                sources[level, column] = [encoder, *below]
    return sources


class PointNest(Backbone):
    """The grid of nodes. The embeddings come from the last node of the finest level."""

    def __init__(self, config: PointNestConfig, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__(config, preprocessing)
        self.sources = wiring(config)
        self.stem = Unit(self.input_width, config.stem) if config.stem else nn.Identity()
        stem_width = config.stem or self.input_width
        self.nodes = nn.ModuleList()
        for node, sources in self.sources.items():
            inputs = sum(config.widths[level] for level, _ in sources) if sources else stem_width
            self.nodes.append(_build_node(config, node, inputs, preprocessing.voxel_width))
        self.embed = Unit(config.widths[0], config.head[0])

        decoder_nodes = [(level, column) for level, column in self.sources if column > 0]
        self.supervised = decoder_nodes if config.deep_supervision else []
        self.side_heads = nn.ModuleList(nn.Linear(config.widths[level], classes) for level, _ in self.supervised)

    def encode(self, inputs: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        outputs: dict[Node, Tensor] = {}
        for ((level, column), sources), unit in zip(self.sources.items(), self.nodes, strict=True):
            if sources:
                parts = [_resample(outputs[source], source[0], level, levels) for source in sources]
            else:
                parts = [self.stem(inputs)]
            joined = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
            outputs[level, column] = unit(joined, levels.positions[level], levels.neighbours[level])

        side_logits: SideLogits = []
        if self.training:
            for (level, column), side_head in zip(self.supervised, self.side_heads, strict=True):
                side_logits.append((level, side_head(outputs[level, column])))
        last_column = len(levels.positions) - 1
        return self.embed(outputs[0, last_column]), side_logits


def _build_node(config: PointNestConfig, node: Node, inputs: int, finest_voxel_width: float) -> nn.Module:
    level, column = node
    width = config.widths[level]
    if config.convolution == "randla":
        return DilatedResidualBlock(inputs, width)
    count = config.encoder_convolutions if column == 0 else config.decoder_convolutions
    convolutions: list[nn.Module] = []
    for _ in range(count):
        if config.convolution == "max":
            convolutions.append(MaxConvolution(width, finest_voxel_width * 2**level, config.position_code))
        else:
            convolutions.append(EdgeConvolution(width, config.position_code, config.attention))
    return AggregationUnit(inputs, width, convolutions, config.dense_skips)


def _resample(features: Tensor, from_level: int, to_level: int, levels: Levels) -> Tensor:
    """One level's features at the voxels of another, which is at most one level away."""
    if from_level < to_level:
        return neighbour_max(features, levels.pools[from_level])
    if from_level > to_level:
        return gather(features, levels.parents[to_level])
    return features
