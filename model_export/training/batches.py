"""Crops, preprocessed and joined into one graph with no edges between them."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from model_export.networks.pointnest import PointNest
from model_export.presets import Recipe
from model_export.training.corpus import Corpus
from model_export.training.crops import random_crop
from model_export.training.tiles import CLASSES
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.pyramid import join_pyramids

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


def _padded(rows: np.ndarray) -> np.ndarray:
    """Repeat the first rows up to one of eight sizes per doubling: torch compiles a CPU kernel for each new shape."""
    step = 1 << max(len(rows).bit_length() - 4, 0)
    return np.concatenate([rows, rows[: -len(rows) % step]])


def join(blocks: list[NetworkInputs], points: list[np.ndarray], device: str = "cpu") -> Batch:
    """One batch of several blocks, in which the head labels `points[i]` of block i, and then the first few again."""

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(_padded(array)).to(device)

    pyramid = join_pyramids([block.pyramid for block in blocks])
    starts = accumulate((len(block.voxel_features) for block in blocks), initial=0)
    parts = list(zip(blocks, points, starts, strict=False))
    return Batch(
        voxel_features=tensor(np.concatenate([block.voxel_features for block in blocks])),
        voxel_of_point=tensor(np.concatenate([block.grid.voxel_of_point[own] + start for block, own, start in parts])),
        point_features=tensor(np.concatenate([block.point_features(own) for block, own, _ in parts])),
        **{kind: list(map(tensor, arrays)) for kind, arrays in vars(pyramid).items()},
    )


def training_batch(corpus: Corpus, recipe: Recipe, step: int, device: str) -> tuple[Batch, Tensor]:
    """The batch and its (points, classes) allowed classes. They follow from the seed and the step alone."""
    rng = np.random.default_rng([recipe.seed, step])
    blocks, points, allowed = [], [], []
    simulated = int(recipe.simulated * recipe.crops_per_step + rng.random())  # an even mix steadies the batch norms
    for index in range(recipe.crops_per_step):
        crop, surroundings = random_crop(corpus, recipe, step, index < simulated, rng)
        block = preprocess(crop.millimetres(), crop.returns, surroundings, recipe.preprocessing)
        chosen = np.flatnonzero(crop.allowed)
        wanted = int(POINTS_PER_VOXEL * len(block.voxel_features))
        if len(chosen) > wanted:
            chosen = np.sort(rng.choice(chosen, wanted, replace=False, shuffle=False))
        blocks.append(block)
        points.append(chosen)
        allowed.append(crop.allowed[chosen])
    bits = _padded(np.concatenate(allowed))[:, None] >> np.arange(len(CLASSES), dtype=np.uint16) & 1
    return join(blocks, points, device), torch.from_numpy(bits.astype(bool)).to(device)
