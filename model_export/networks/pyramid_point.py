"""Pyramid Point: a kernel-point encoder, and a decoder chain from each of its deeper levels."""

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
    architecture: Literal["pyramid-point"] = "pyramid-point"
    recurrences: int = Field(3, ge=1, le=8, description="The paper's hidden layers, T.")
    attention: Attention = Field("both", description="The pooling over kernel points that the gate reads.")
    first_chain: int = Field(3, ge=2, description="The level, from 1, of the first decoder. The last level gives a U.")


class PyramidPoint(Backbone):
    kernel_points: Tensor

    def __init__(self, config: PyramidPointConfig, preprocessing: Preprocessing) -> None:
        super().__init__(config, preprocessing)
        widths, attention = config.widths, config.attention
        self.cell = preprocessing.voxel_width
        self.register_buffer("kernel_points", KERNEL_POINTS.clone())
        self.stem = RecurrentConvolution(self.input_width, widths[0], 1, attention)
        self.encoders = nn.ModuleList(
            Bottleneck(inputs, width, config.recurrences, attention)
            for inputs, width in zip((widths[0], *widths), widths, strict=False)
        )
        self.strides = nn.ModuleList(Bottleneck(width, width, 1, attention, strided=True) for width in widths[:-1])
        self.starts = range(min(config.first_chain, len(widths)) - 1, len(widths))
        self.decoders, held = nn.ModuleDict(), list(widths)  # held: the channels at each level so far
        for start in self.starts:
            for level in reversed(range(start)):
                self.decoders[f"{start}_{level}"] = Unit(widths[level + 1] + held[level], widths[level])
                held[level] += widths[level]
        self.embed = Unit(widths[0] * len(self.starts), config.head[0])

    def encode(self, inputs: Tensor, levels: Levels) -> tuple[Tensor, SideLogits]:
        features, held = inputs, []  # held: at each level, the encoder's output and then the decoders'
        for level, encoder in enumerate(self.encoders):
            positions, cell = levels.positions[level], self.cell * 2**level
            around = neighbourhood(positions, positions, levels.neighbours[level], self.kernel_points, cell)
            features = encoder(features if level else self.stem(features, around), around)
            held.append([features])
            if level < len(self.strides):
                coarse, pools = levels.positions[level + 1], levels.pools[level]
                features = self.strides[level](
                    features, neighbourhood(coarse, positions, pools, self.kernel_points, cell)
                )
        for start in self.starts:
            features = held[start][0]
            for level in reversed(range(start)):
                joined = torch.cat([gather(features, levels.parents[level]), *held[level]], 1)
                features = self.decoders[f"{start}_{level}"](joined)
                held[level].append(features)
        return self.embed(torch.cat(held[0][1:], 1)), []
