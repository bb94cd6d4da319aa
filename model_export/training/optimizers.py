"""The optimizers, and the schedule of their learning rate."""

import math

import torch

from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from model_export.training.muon import Muon

MUON_DECAY, SGD_DECAY, SGD_MOMENTUM = 0.03, 0.001, 0.98
WARM_UP = 100  # steps


def make_optimizers(network: Segmenter, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Muon takes the hidden matrices, and leaves the rest to AdamW."""
    if recipe.optimizer == "adam":
        return [torch.optim.Adam(network.parameters(), fused=True)]
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(network.parameters(), momentum=SGD_MOMENTUM, weight_decay=SGD_DECAY, fused=True)]
    hidden = [weight for weight in network.backbone.parameters() if weight.ndim == 2 and min(weight.shape) >= 16]
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in hidden)]
    adam = torch.optim.AdamW(others, weight_decay=0, fused=True)
    return [Muon(hidden, MUON_DECAY), adam] if hidden else [adam]


def learning_rate(recipe: Recipe, step: int) -> float:
    if recipe.decay:
        return recipe.learning_rate * recipe.decay ** (step * recipe.epochs // recipe.steps)
    return recipe.learning_rate * min((step + 1) / WARM_UP, 1) * (1 + math.cos(math.pi * step / recipe.steps)) / 2
