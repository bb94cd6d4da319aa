"""Starting a run from the weights of an existing model, its parent."""

import torch
from torch import Tensor

from api_schemas.model_card import ModelClass, Training
from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from tilelabel.errors import BadOptionError
from tilelabel.inference.bundle import Bundle


def inherit_weights(network: Segmenter, recipe: Recipe, classes: list[ModelClass], parent: Bundle) -> None:
    """Copy the parent's weights into `network`.

    Classes that the parent has by name keep their outputs. New features and attributes start with no effect.
    """
    card = parent.card
    settings = recipe.preprocessing
    parent_channels = card.preprocessing.channels
    if parent_channels and parent_channels != settings.channels:
        attributes = " and ".join(card.preprocessing.attributes)
        raise BadOptionError(f"the model {card.name!r} reads {attributes}: keep those")

    parent_network = Segmenter.load(parent)
    parent_weights = parent_network.state_dict()
    weights = network.state_dict()
    mismatch = BadOptionError(f"the model {card.name!r} has another network than the recipe")
    if weights.keys() != parent_weights.keys():
        raise mismatch

    rows, parent_rows = _shared_classes(classes, card.classes)
    output_layers = (f"head.layers.{len(network.head.layers) - 1}.", "backbone.side_heads.")
    for name, target in weights.items():
        source = parent_weights[name]
        if name.startswith(output_layers) and target.shape[1:] == source.shape[1:]:
            target[rows] = source[parent_rows]
            continue
        if target.shape != source.shape and target.ndim == 2:  # perhaps an input layer with more inputs
            if name.startswith("head.detail."):
                old_width = source.shape[1]
                new_width = settings.point_features + settings.channels
            else:
                old_width = parent_network.backbone.input_width
                new_width = network.backbone.input_width
            source = _widened(source, old_width, new_width, parent_channels)
        if target.shape != source.shape:
            raise mismatch
        target.copy_(source)


def _shared_classes(classes: list[ModelClass], parent_classes: list[ModelClass]) -> tuple[list[int], list[int]]:
    """The indices, in each of the two lists, of the classes that both have by name."""
    parent_index = {entry.name.lower(): index for index, entry in enumerate(parent_classes)}
    indices = []
    parent_indices = []
    for index, entry in enumerate(classes):
        name = entry.name.lower()
        if name in parent_index:
            indices.append(index)
            parent_indices.append(parent_index[name])
    return indices, parent_indices


def _widened(weights: Tensor, old_width: int, new_width: int, attribute_channels: int) -> Tensor:
    """An input layer's weights with zeros for the new inputs, which come before the last `attribute_channels`.

    Weights that cannot be those of a layer with `old_width` inputs are returned as they are.
    """
    if new_width < old_width or weights.shape[1] % old_width:
        return weights
    groups = weights.unflatten(1, (-1, old_width))  # one group, or one for each kernel point
    of_features, of_attributes = groups.split([old_width - attribute_channels, attribute_channels], dim=2)
    of_features = torch.nn.functional.pad(of_features, (0, new_width - old_width))
    return torch.cat([of_features, of_attributes], dim=2).flatten(1)


def inherit_history(training: Training, parent: Training) -> Training:
    """`training` with the parent's steps and credits added, since the weights have learned from its data too."""
    parent_credits = [credit for credit in parent.credits if credit not in training.credits]
    earlier_steps = parent.earlier_steps + parent.steps
    return training.model_copy(update={"credits": training.credits + parent_credits, "earlier_steps": earlier_steps})
