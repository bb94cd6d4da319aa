"""The data of each training step: a batch of random crops, with their labels and loss weights."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from model_export.data.corpus import Corpus
from model_export.data.crops import random_crop
from model_export.recipe import Recipe
from model_export.training.batches import Batch, join, padded
from tilelabel.geometry.attributes import pack_readings
from tilelabel.geometry.features import ABOVE_FLOORS
from tilelabel.geometry.preprocess import preprocess

POINTS_PER_VOXEL = 1.5  # on average, that reach the head and the loss; further points of the same voxel add little
NEAR_FLOOR = 1.7  # a height in the units of a point's features: about 1.5 m
MAX_FLOOR_WEIGHT = 12


class LabelledBatch(NamedTuple):
    """A batch and its targets. A label is a mask of the classes that a point or a voxel may be."""

    batch: Batch
    point_labels: Tensor  # (N, classes) bool
    voxel_labels: Tensor  # (V, classes) bool, at the finest level
    point_weights: Tensor  # (N,) in the loss


class StepDataset(Dataset[LabelledBatch]):
    """The labelled batch of each step. It depends only on the seed and the step, whichever process makes it."""

    def __init__(self, corpus: Corpus, recipe: Recipe) -> None:
        self._corpus = corpus
        self._recipe = recipe

    def __getitem__(self, step: int) -> LabelledBatch:
        recipe = self._recipe
        rng = np.random.default_rng([recipe.seed, step])
        # Every step has nearly the same mix of real and simulated crops, which steadies the batch norms.
        simulated_crops = int(recipe.simulated_share * recipe.crops_per_step + rng.random())

        blocks = []
        sampled_points = []
        point_labels = []
        voxel_labels = []
        for index in range(recipe.crops_per_step):
            is_simulated = index < simulated_crops
            crop, wide_context = random_crop(self._corpus, recipe, step, is_simulated, rng)
            readings = pack_readings(crop.returns, crop.channels)
            block = preprocess(crop.millimetres(), readings, wide_context, recipe.preprocessing)
            sampled = _sample_labelled(crop.allowed, int(POINTS_PER_VOXEL * len(block.voxel_features)), rng)
            first_point_of_voxel = block.grid.members[block.grid.member_start[:-1]]
            blocks.append(block)
            sampled_points.append(sampled)
            point_labels.append(crop.allowed[sampled])
            voxel_labels.append(crop.allowed[first_point_of_voxel])

        batch = join(blocks, sampled_points)
        crop_sizes = [len(sampled) for sampled in sampled_points]
        weights = _point_weights(batch.point_features.numpy(), crop_sizes, recipe.floor_share)
        return LabelledBatch(batch, self._as_mask(point_labels), self._as_mask(voxel_labels), padded(weights))

    def _as_mask(self, class_bits: list[np.ndarray]) -> Tensor:
        """Each crop's sets of classes, as one padded (rows, classes) mask."""
        octets = np.concatenate(class_bits)[:, None].view(np.uint8)
        mask = np.unpackbits(octets, axis=1, count=len(self._corpus.classes), bitorder="little")
        return padded(mask.view(bool))

    def load(self, steps: range, loaders: int, device: str) -> Iterable[LabelledBatch]:
        """The batches of these steps. `loaders` processes work ahead; with none, each is made when it is due."""
        if not loaders or not steps:
            return (self[step] for step in steps)
        self[steps[0]]  # compiles the kernels once, and not in every process
        return DataLoader(self, batch_size=None, sampler=steps, num_workers=loaders, pin_memory=device == "cuda")


def _sample_labelled(class_bits: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """The sorted indices of the labelled points, or of a random `limit` of them."""
    labelled = np.flatnonzero(class_bits)
    if len(labelled) <= limit:
        return labelled
    return np.sort(rng.choice(labelled, limit, replace=False, shuffle=False))


def _point_weights(features: np.ndarray, crop_sizes: list[int], floor_share: float) -> np.ndarray:
    """(N,) weights in the loss, which give the points near each crop's floor at least `floor_share` of it.

    Under a canopy, those few points decide the whole terrain. The weights follow from the features and not from
    the labels, so the probabilities stay calibrated.
    """
    weights = np.ones(sum(crop_sizes), np.float32)
    is_near_floor = (np.abs(features[:, ABOVE_FLOORS]) < NEAR_FLOOR).any(axis=1)
    start = 0
    for size in crop_sizes:
        near_floor = start + np.flatnonzero(is_near_floor[start : start + size])
        other_points = size - len(near_floor)
        wanted_total = other_points * floor_share / (1 - floor_share)
        weights[near_floor] = np.clip(wanted_total / max(len(near_floor), 1), 1, MAX_FLOOR_WEIGHT)
        start += size
    return weights
