"""The loss for labels that are sets of classes."""

import torch
from torch import Tensor

SIDE_WEIGHT = 0.1  # of the loss of each deeply supervised node
_SHARE_OFFSET = 0.02  # keeps the rarest class's weight under 50
_LOG_EPSILON = 1e-6
_HALF_WEIGHT_POINTS = 30  # a class with this many points in a batch counts half in the soft IoU


def class_weights(class_points: Tensor) -> Tensor:
    """(classes,) weights that favour rare classes, from the number of points of each."""
    shares = class_points / class_points.sum()
    return 1 / (shares + _SHARE_OFFSET)


def set_loss(
    logits: Tensor,
    allowed: Tensor,
    weights: Tensor | None = None,
    overlap_weight: float = 0,
    point_weights: Tensor | float = 1,
) -> Tensor:
    """Minus the log of the probability on the allowed classes, plus a soft IoU loss that lets rare classes count.

    `logits` and the mask `allowed` are (points, classes). With one class allowed, the first term is the
    cross-entropy. A point with no class allowed is ignored, and one with several has the mean of their `weights`.
    """
    # As (classes, points): torch's CPU reductions are far faster along the long axis.
    probabilities = logits.T.contiguous().float().softmax(dim=0)
    is_allowed = allowed.T.contiguous().float()
    allowed_count = is_allowed.sum(dim=0)
    is_labelled = allowed_count.clamp(max=1)

    class_weight = is_labelled if weights is None else weights @ is_allowed / allowed_count.clamp(min=1)
    point_losses = -torch.log((probabilities * is_allowed).sum(dim=0) + _LOG_EPSILON)
    total_weight = (is_labelled * point_weights).sum().clamp(min=1)
    loss = (point_losses * class_weight * point_weights).sum() / total_weight
    if not overlap_weight:
        return loss

    is_certain = is_allowed * (allowed_count == 1)
    is_ruled_out = is_labelled - is_allowed
    true_points = is_certain.sum(dim=1)
    true_positives = (probabilities * is_certain).sum(dim=1)
    false_positives = (probabilities * is_ruled_out).sum(dim=1)
    soft_iou = true_positives / (true_points + false_positives + 1)
    # A class with a handful of points would give a very noisy gradient.
    presence = true_points / (true_points + _HALF_WEIGHT_POINTS)
    return loss + overlap_weight * (presence * (1 - soft_iou)).sum() / presence.sum().clamp(min=1)
