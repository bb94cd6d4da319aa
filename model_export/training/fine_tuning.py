"""Starting from a bundle's weights."""

import torch

from api_schemas.model_card import ModelClass, Training
from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from tilelabel.errors import BadOptionError
from tilelabel.inference.bundle import Bundle


def inherit_weights(network: Segmenter, recipe: Recipe, classes: list[ModelClass], parent: Bundle) -> None:
    """Classes that the parent has by name keep their outputs. New features and attributes start with no effect."""
    card = parent.card
    before, now = card.preprocessing, recipe.preprocessing
    if before.channels and before.channels != now.channels:
        raise BadOptionError(f"the model {card.name!r} reads {' and '.join(before.attributes)}: keep those")
    earlier = Segmenter.load(parent)
    inherited = earlier.state_dict()
    weights = network.state_dict()
    misfit = BadOptionError(f"the model {card.name!r} has another network than the recipe")
    if weights.keys() != inherited.keys():
        raise misfit

    parent_rows = {entry.name.lower(): row for row, entry in enumerate(card.classes)}
    names = [entry.name.lower() for entry in classes]
    shared_rows = [row for row, name in enumerate(names) if name in parent_rows]
    outputs = (f"head.layers.{len(network.head.layers) - 1}.", "backbone.side_heads.")
    for name, own in weights.items():
        theirs = inherited[name]
        if name.startswith(outputs) and own.shape[1:] == theirs.shape[1:]:
            own[shared_rows] = theirs[[parent_rows[names[row]] for row in shared_rows]]
            continue
        if own.shape != theirs.shape and own.ndim == 2:
            if name.startswith("head.detail."):
                theirs = _widened(theirs, theirs.shape[1], now.point_features + now.channels, before.channels)
            else:
                theirs = _widened(theirs, earlier.backbone.input_width, network.backbone.input_width, before.channels)
        if own.shape != theirs.shape:
            raise misfit
        own.copy_(theirs)


def _widened(weights: torch.Tensor, width: int, new_width: int, channels: int) -> torch.Tensor:
    """An input layer's weights with zeros for the new inputs, which come before the last `channels`."""
    if new_width < width or weights.shape[1] % width:
        return weights
    groups = weights.unflatten(1, (-1, width))  # one, or one for each kernel point
    features, attributes = groups.split([width - channels, channels], 2)
    return torch.cat([torch.nn.functional.pad(features, (0, new_width - width)), attributes], 2).flatten(1)


def inherit_history(training: Training, parent: Training) -> Training:
    """The weights still owe something to the parent's data."""
    credits = training.credits + [credit for credit in parent.credits if credit not in training.credits]
    return training.model_copy(update={"credits": credits, "earlier_steps": parent.earlier_steps + parent.steps})
