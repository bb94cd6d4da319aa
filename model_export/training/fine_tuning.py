"""Starting from a bundle's weights."""

import torch

from api_schemas.model_card import ModelClass, Training
from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from tilelabel.errors import BadOptionError
from tilelabel.inference.bundle import Bundle


def inherit_weights(network: Segmenter, recipe: Recipe, classes: list[ModelClass], parent: Bundle) -> None:
    """Classes that the parent has by name keep their outputs, and new attributes start with no effect."""
    earlier, card = Segmenter.load(parent).state_dict(), parent.card
    weights, names = network.state_dict(), [entry.name.lower() for entry in card.classes]
    known = {row: names.index(entry.name.lower()) for row, entry in enumerate(classes) if entry.name.lower() in names}
    outputs = (f"head.layers.{len(network.head.layers) - 1}.", "backbone.side_heads.")
    added = recipe.preprocessing.channels - card.preprocessing.channels
    misfit = BadOptionError(f"the model {card.name!r} has another network than the recipe")
    if added and card.preprocessing.channels:
        raise BadOptionError(f"the model {card.name!r} reads {' and '.join(card.preprocessing.attributes)}: keep those")
    if weights.keys() != earlier.keys():
        raise misfit
    for name, own in weights.items():
        theirs = earlier[name]
        if name.startswith(outputs) and own.shape[1:] == theirs.shape[1:]:
            own[list(known)] = theirs[list(known.values())]
        elif own.shape == theirs.shape:
            own.copy_(theirs)
        elif added and own.ndim == 2 and len(own) == len(theirs) and (own.shape[1] - theirs.shape[1]) % added == 0:
            groups = (own.shape[1] - theirs.shape[1]) // added  # one, or one for each kernel point
            own.copy_(torch.nn.functional.pad(theirs.unflatten(1, (groups, -1)), (0, added)).flatten(1))
        else:
            raise misfit


def inherit_history(training: Training, parent: Training) -> Training:
    """The weights still owe something to the parent's data."""
    credits = training.credits + [credit for credit in parent.credits if credit not in training.credits]
    return training.model_copy(update={"credits": credits, "earlier_steps": parent.earlier_steps + parent.steps})
