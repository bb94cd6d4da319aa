"""Crops, preprocessed and joined into one graph with no edges between them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from model_export.networks.pointnest import PointNest
from model_export.presets import Recipe
from model_export.training.corpus import CLASSES, Corpus
from model_export.training.crops import random_crop
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.voxels import MM_PER_METRE

POINTS_PER_VOXEL = 1.5  # that reach the head and the loss; further points of the same voxel add little


@dataclass
class Batch:
    voxel_features: Tensor
    positions: list[Tensor]
    neighbours: list[Tensor]
    pools: list[Tensor]
    parents: list[Tensor]
    voxel_of_point: Tensor
    point_features: Tensor

    def logits(self, network: PointNest) -> Tensor:
        embeddings = network.backbone(self.voxel_features, self.positions, self.neighbours, self.pools, self.parents)
        return network.head(embeddings.index_select(0, self.voxel_of_point), self.point_features)


def join(blocks: list[NetworkInputs], points: list[np.ndarray], device: str = "cpu") -> Batch:
    """One batch of several blocks, in which the head labels `points[i]` of block i."""
    pyramids = [block.pyramid for block in blocks]
    sizes = np.array([[len(level) for level in pyramid.positions] for pyramid in pyramids])
    starts, levels = sizes.cumsum(0) - sizes, sizes.shape[1]

    def values(arrays: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(device)

    def indices(arrays: list[np.ndarray], into_level: int) -> Tensor:
        return values([array + int(start) for array, start in zip(arrays, starts[:, into_level], strict=True)])

    return Batch(
        values([block.voxel_features for block in blocks]),
        [values([pyramid.positions[level] for pyramid in pyramids]) for level in range(levels)],
        [indices([pyramid.neighbours[level] for pyramid in pyramids], level) for level in range(levels)],
        [indices([pyramid.pools[level] for pyramid in pyramids], level) for level in range(levels - 1)],
        [indices([pyramid.parents[level] for pyramid in pyramids], level + 1) for level in range(levels - 1)],
        indices([block.grid.voxel_of_point[chosen] for block, chosen in zip(blocks, points, strict=True)], 0),
        values([block.point_features(chosen) for block, chosen in zip(blocks, points, strict=True)]),
    )


def training_batch(corpus: Corpus, recipe: Recipe, step: int, device: str) -> tuple[Batch, Tensor]:
    """The batch and its (points, classes) allowed classes. They follow from the seed and the step alone."""
    rng = np.random.default_rng([recipe.seed, step])
    blocks, points, allowed = [], [], []
    for _ in range(recipe.crops_per_step):
        crop = random_crop(corpus, recipe, rng)
        block = preprocess(np.rint(crop.xyz * MM_PER_METRE).astype(np.int32), crop.returns, recipe.preprocessing)
        chosen = np.flatnonzero(crop.allowed)
        wanted = int(POINTS_PER_VOXEL * len(block.voxel_features))
        if len(chosen) > wanted:
            chosen = np.sort(rng.choice(chosen, wanted, replace=False, shuffle=False))
        blocks.append(block)
        points.append(chosen)
        allowed.append(crop.allowed[chosen])
    bits = np.concatenate(allowed)[:, None] >> np.arange(len(CLASSES), dtype=np.uint16) & 1
    return join(blocks, points, device), torch.from_numpy(bits.astype(bool)).to(device)
