"""PointNest: aggregation units on a grid of levels and columns, each linked to those above, beside and below."""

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
    architecture: Literal["pointnest"] = "pointnest"
    stem: PositiveInt | None = Field(description="Channels of the unit before the first node, if there is one.")
    convolution: Literal["edge", "max", "randla"] = Field(
        description="The paper's, a lighter one with no product per edge, or RandLA-Net's whole unit."
    )
    encoder_convolutions: PositiveInt = Field(description="In each node of the first column.")
    decoder_convolutions: PositiveInt = Field(description="In each other node.")
    position_code: bool = True
    attention: bool = Field(True, description="Without it, `edge` pools by the maximum, as `max` always does.")
    dense_skips: bool = True
    nested: bool = Field(True, description="Without nesting, the first column and the last diagonal remain: a plain U.")
    downward_links: bool = Field(True, description="Into the nodes after the first column.")
    upward_links: bool = True
    deep_supervision: bool = Field(False, description="A linear head, for training, on each node after those.")


def wiring(config: PointNestConfig) -> dict[Node, list[Node]]:
    """Each node's sources, in an order in which the nodes can be computed."""
    depth = len(config.widths)
    sources: dict[Node, list[Node]] = {(level, 0): [(level - 1, 0)] if level else [] for level in range(depth)}
    for column in range(1, depth):
        for level in range(depth - column):
            on_diagonal = level + column == depth - 1
            below = [(level + 1, column - 1)] if config.upward_links else []
            if config.nested:
                above = [(level - 1, column)] if level and config.downward_links else []
                long_skip = [(level, 0)] if on_diagonal and column > 1 else []
                sources[level, column] = [*above, (level, column - 1), *below, *long_skip]
            elif on_diagonal:
                sources[level, column] = [(level, 0), *below]
    return sources


def _node(config: PointNestConfig, node: Node, inputs: int, voxel_width: float) -> nn.Module:
    level, column = node
    width = config.widths[level]
    if config.convolution == "randla":
        return DilatedResidualBlock(inputs, width)
    convolutions: list[nn.Module] = [
        MaxConvolution(width, voxel_width * 2**level, config.position_code)
        if config.convolution == "max"
        else EdgeConvolution(width, config.position_code, config.attention)
        for _ in range(config.decoder_convolutions if column else config.encoder_convolutions)
    ]
    return AggregationUnit(inputs, width, convolutions, config.dense_skips)


class PointNest(Backbone):
    def __init__(self, config: PointNestConfig, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__(config, preprocessing)
        self.sources = wiring(config)
        self.stem = Unit(self.input_width, config.stem) if config.stem else nn.Identity()
        self.nodes = nn.ModuleList()
        for node, sources in self.sources.items():
            inputs = sum(config.widths[level] for level, _ in sources) or config.stem or self.input_width
            self.nodes.append(_node(config, node, inputs, preprocessing.voxel_width))
        self.embed = Unit(config.widths[0], config.head[0])
        self.supervised = [node for node in self.sources if node[1] and config.deep_supervision]
        self.side_heads = nn.ModuleList(nn.Linear(config.widths[level], classes) for level, _ in self.supervised)

    def encode(self, inputs: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        outputs: dict[Node, Tensor] = {}

        def bring(source: Node, level: int) -> Tensor:
            if source[0] < level:
                return neighbour_max(outputs[source], levels.pools[source[0]])
            return gather(outputs[source], levels.parents[level]) if source[0] > level else outputs[source]

        for ((level, column), sources), node in zip(self.sources.items(), self.nodes, strict=True):
            parts = [bring(source, level) for source in sources] or [self.stem(inputs)]
            joined = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
            outputs[level, column] = node(joined, levels.positions[level], levels.neighbours[level])
        side_heads = zip(self.supervised, self.side_heads, strict=True) if self.training else ()
        side_logits = [(node[0], head(outputs[node])) for node, head in side_heads]
        return self.embed(outputs[0, len(levels.positions) - 1]), side_logits
