"""Crops, preprocessed and joined into one graph with no edges between them."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from model_export.data.corpus import Corpus
from model_export.data.crops import random_crop
from model_export.networks.layers import Levels, SideLogits
from model_export.networks.neighbour_max import gather
from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from tilelabel.geometry.attributes import pack_readings
from tilelabel.geometry.features import ABOVE_FLOORS
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.pyramid import join_pyramids

POINTS_PER_VOXEL = 1.5  # that reach the head and the loss; further points of the same voxel add little
NEAR_FLOOR = 1.7  # in the units of a point's features: about 1.5 m
MOST_FLOOR_WEIGHT = 12


class Batch(NamedTuple):
    voxel_features: Tensor
    levels: Levels
    voxel_of_point: Tensor
    point_features: Tensor

    def to(self, device: str) -> "Batch":
        def move(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=True)

        levels = Levels(*(list(map(move, tensors)) for tensors in self.levels))
        return Batch(move(self.voxel_features), levels, move(self.voxel_of_point), move(self.point_features))

    def logits(self, network: Segmenter) -> tuple[Tensor, SideLogits]:
        embeddings, side_logits = network.backbone(self.voxel_features, self.levels)
        return network.head(gather(embeddings, self.voxel_of_point), self.point_features), side_logits


class Lesson(NamedTuple):
    """A batch, with the classes that its points and its finest voxels may be, as (rows, classes) masks."""

    batch: Batch
    points: Tensor
    voxels: Tensor
    point_weights: Tensor


def _padded(rows: np.ndarray) -> Tensor:
    """Repeat the first rows up to one of eight sizes per doubling: torch compiles a CPU kernel for each new shape."""
    step = 1 << max(len(rows).bit_length() - 4, 0)
    return torch.from_numpy(np.concatenate([rows, rows[: -len(rows) % step]]))


def join(blocks: list[NetworkInputs], points: list[np.ndarray]) -> Batch:
    """One batch of several blocks, in which the head labels `points[i]` of block i, and then the first few again."""
    pyramid = join_pyramids([block.pyramid for block in blocks])
    starts = accumulate((len(block.voxel_features) for block in blocks), initial=0)
    parts = list(zip(blocks, points, starts, strict=False))
    return Batch(
        _padded(np.concatenate([block.voxel_features for block in blocks])),
        Levels(**{kind: list(map(_padded, arrays)) for kind, arrays in vars(pyramid).items()}),
        _padded(np.concatenate([block.grid.voxel_of_point[own] + start for block, own, start in parts])),
        _padded(np.concatenate([block.point_features(own) for block, own, _ in parts])),
    )


def _point_weights(features: np.ndarray, crop_sizes: list[int], floor_share: float) -> np.ndarray:
    """Each point's weight in the loss. Under a canopy, the few points near the floor decide the whole terrain.

    The weights follow from the features and not from the labels, so the probabilities stay calibrated.
    """
    weights = np.ones(sum(crop_sizes), np.float32)
    is_near = (np.abs(features[:, ABOVE_FLOORS]) < NEAR_FLOOR).any(1)
    for start, end in pairwise(accumulate(crop_sizes, initial=0)):
        near = start + np.flatnonzero(is_near[start:end])
        others = end - start - len(near)
        wanted = others * floor_share / (1 - floor_share)
        weights[near] = np.clip(wanted / max(len(near), 1), 1, MOST_FLOOR_WEIGHT)
    return weights


class Lessons(Dataset[Lesson]):
    """The lesson of each step. It follows from the seed and the step alone, whichever process makes it."""

    def __init__(self, corpus: Corpus, recipe: Recipe) -> None:
        self._corpus, self._recipe = corpus, recipe

    def __getitem__(self, step: int) -> Lesson:
        recipe, rng = self._recipe, np.random.default_rng([self._recipe.seed, step])
        blocks, points, of_points, of_voxels = [], [], [], []
        share = recipe.variety.simulated if recipe.variety else 0
        simulated = int(share * recipe.crops_per_step + rng.random())  # an even mix steadies the batch norms
        for index in range(recipe.crops_per_step):
            crop, wide_context = random_crop(self._corpus, recipe, step, index < simulated, rng)
            readings = pack_readings(crop.returns, crop.channels)
            block = preprocess(crop.millimetres(), readings, wide_context, recipe.preprocessing)
            chosen = np.flatnonzero(crop.allowed)
            wanted = int(POINTS_PER_VOXEL * len(block.voxel_features))
            if len(chosen) > wanted:
                chosen = np.sort(rng.choice(chosen, wanted, replace=False, shuffle=False))
            blocks.append(block)
            points.append(chosen)
            of_points.append(crop.allowed[chosen])
            of_voxels.append(crop.allowed[block.grid.members[block.grid.member_start[:-1]]])
        batch = join(blocks, points)
        weights = _point_weights(batch.point_features.numpy(), list(map(len, points)), recipe.floor_share)
        return Lesson(batch, self._mask(of_points), self._mask(of_voxels), _padded(weights))

    def _mask(self, sets: list[np.ndarray]) -> Tensor:
        octets = np.concatenate(sets)[:, None].view(np.uint8)
        return _padded(np.unpackbits(octets, axis=1, count=len(self._corpus.classes), bitorder="little").view(bool))

    def of(self, steps: range, loaders: int, device: str) -> Iterable[Lesson]:
        """`loaders` processes work ahead. With none, each lesson is made when it is due."""
        if not loaders or not steps:
            return map(self.__getitem__, steps)
        self[steps[0]]  # compiles the kernels once, and not in every process
        return DataLoader(self, batch_size=None, sampler=steps, num_workers=loaders, pin_memory=device == "cuda")
