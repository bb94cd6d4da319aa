"""The optimizers, the schedule of their learning rate, and the limit on gradients."""

import math

import torch

from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from model_export.training.muon import Muon

MUON_WEIGHT_DECAY = 0.03
MUON_MIN_CHANNELS = 16  # on both sides of a matrix
SGD_WEIGHT_DECAY = 0.001
SGD_MOMENTUM = 0.98
WARM_UP_STEPS = 100  # of the cosine schedule
COSINE_GRADIENT_LIMIT = 2.0
DECAY_GRADIENT_LIMIT = 100.0  # the papers' schedule


def make_optimizers(network: Segmenter, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Optimizers that together cover all weights. Muon takes the backbone's matrices, and leaves the rest to AdamW."""
    if recipe.optimizer == "adam":
        return [torch.optim.Adam(network.parameters(), fused=True)]
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(network.parameters(), momentum=SGD_MOMENTUM, weight_decay=SGD_WEIGHT_DECAY, fused=True)]
    matrices = [weight for weight in network.backbone.parameters() if _suits_muon(weight)]
    matrix_ids = {id(matrix) for matrix in matrices}
    others = [weight for weight in network.parameters() if id(weight) not in matrix_ids]
    adam = torch.optim.AdamW(others, weight_decay=0, fused=True)
    return [Muon(matrices, MUON_WEIGHT_DECAY), adam] if matrices else [adam]


def _suits_muon(weight: torch.Tensor) -> bool:
    return weight.ndim == 2 and min(weight.shape) >= MUON_MIN_CHANNELS


def learning_rate(recipe: Recipe, step: int) -> float:
    """The rate at a step, counted from 0: a decay per epoch if the recipe has one, or else a warm-up and a cosine."""
    if recipe.decay:
        epoch = step * recipe.epochs // recipe.steps
        return recipe.learning_rate * recipe.decay**epoch
    warm_up = min((step + 1) / WARM_UP_STEPS, 1)
    cosine = (1 + math.cos(math.pi * step / recipe.steps)) / 2
    return recipe.learning_rate * warm_up * cosine


def gradient_limit(recipe: Recipe) -> float:
    """The norm that the gradient of all weights together is clipped to."""
    return DECAY_GRADIENT_LIMIT if recipe.decay else COSINE_GRADIENT_LIMIT
