"""Pyramid Point: a kernel-point encoder, and a chain of decoders from each of its coarser levels to the finest."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from api_schemas.model_card import Preprocessing
from model_export.networks.kernel_points import (
    KERNEL_POINTS,
    Attention,
    Bottleneck,
    RecurrentConvolution,
    neighbourhood,
)
from model_export.networks.layers import Backbone, Levels, SharedConfig, SideLogits, Unit
from model_export.networks.neighbour_max import gather


class PyramidPointConfig(SharedConfig):
    """Pyramid Point's sizes, and a switch for each ablation in its paper."""

    architecture: Literal["pyramid-point"] = "pyramid-point"
    recurrences: int = Field(3, ge=1, le=8, description="The paper's hidden layers, T.")
    attention: Attention = Field("both", description="The pooling over kernel points that the gate reads.")
    first_chain: int = Field(
        3, ge=2, description="The level, from 1, at which the first decoder chain starts. The last level gives a U-Net."
    )


class PyramidPoint(Backbone):
    """The encoder and the decoder chains. The embeddings come from the ends of all chains."""

    kernel_points: Tensor

    def __init__(self, config: PyramidPointConfig, preprocessing: Preprocessing) -> None:
        super().__init__(config, preprocessing)
        widths = config.widths
        attention = config.attention
        self.voxel_width = preprocessing.voxel_width
        self.register_buffer("kernel_points", KERNEL_POINTS.clone())

        self.stem = RecurrentConvolution(self.input_width, widths[0], 1, attention)
        self.encoders = nn.ModuleList()
        for level, width in enumerate(widths):
            inputs = widths[max(level - 1, 0)]
            self.encoders.append(Bottleneck(inputs, width, config.recurrences, attention))
        self.strides = nn.ModuleList(Bottleneck(width, width, 1, attention, strided=True) for width in widths[:-1])

        first_start = min(config.first_chain, len(widths)) - 1
        self.chain_starts = range(first_start, len(widths))
        self.decoders = nn.ModuleDict()
        skip_widths = list(widths)  # at each level, the channels of the encoder and of the decoders so far
        for start in self.chain_starts:
            for level in reversed(range(start)):
                self.decoders[f"{start}_{level}"] = Unit(widths[level + 1] + skip_widths[level], widths[level])
                skip_widths[level] += widths[level]
        self.embed = Unit(widths[0] * len(self.chain_starts), config.head[0])

    def encode(self, inputs: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        encoded = self._run_encoder(inputs, levels)
        chain_ends = self._run_decoders(encoded, levels)
        return self.embed(torch.cat(chain_ends, dim=1)), []

    def _run_encoder(self, inputs: Tensor, levels: Levels) -> list[Tensor]:
        """The encoder's features at each level."""
        encoded = []
        features = inputs
        for level, encoder in enumerate(self.encoders):
            positions = levels.positions[level]
            voxel_width = self.voxel_width * 2**level
            around = neighbourhood(positions, positions, levels.neighbours[level], self.kernel_points, voxel_width)
            if level == 0:
                features = self.stem(features, around)
            features = encoder(features, around)
            encoded.append(features)
            if level < len(self.strides):
                coarser = levels.positions[level + 1]
                pools = neighbourhood(coarser, positions, levels.pools[level], self.kernel_points, voxel_width)
                features = self.strides[level](features, pools)
        return encoded

    def _run_decoders(self, encoded: list[Tensor], levels: Levels) -> list[Tensor]:
        """Each chain's features at the finest level. A decoder also reads all earlier outputs of its own level."""
        skips = [[features] for features in encoded]
        chain_ends = []
        for start in self.chain_starts:
            features = encoded[start]
            for level in reversed(range(start)):
                upsampled = gather(features, levels.parents[level])
                features = self.decoders[f"{start}_{level}"](torch.cat([upsampled, *skips[level]], dim=1))
                skips[level].append(features)
            chain_ends.append(features)
        return chain_ends
