"""The loss for labels that are sets of classes."""

import torch
from torch import Tensor

SIDE_WEIGHT = 0.1  # of each deeply supervised node
_EVENING = 0.02  # keeps the rarest class's weight under 50


def class_weights(points: Tensor) -> Tensor:
    return 1 / (points / points.sum() + _EVENING)


def set_loss(
    logits: Tensor,
    allowed: Tensor,
    weights: Tensor | None = None,
    overlap_weight: float = 0,
    point_weights: Tensor | float = 1,
) -> Tensor:
    """Minus the log of the probability on the allowed classes, plus a soft IoU that lets rare classes count.

    With one class allowed, the first is the cross-entropy. Both arguments are (points, classes). A point with no
    class allowed is ignored, and one with several has the mean of their `weights`.
    """
    # Classes first: torch's CPU reductions are far faster along the long axis.
    probabilities, permitted = logits.T.contiguous().float().softmax(0), allowed.T.contiguous().float()
    choices = permitted.sum(0)
    is_labelled = choices.clamp(max=1)
    by_class = is_labelled if weights is None else weights @ permitted / choices.clamp(min=1)
    surprise = -torch.log((probabilities * permitted).sum(0) + 1e-6)
    loss = (surprise * by_class * point_weights).sum() / (is_labelled * point_weights).sum().clamp(min=1)
    if not overlap_weight:
        return loss
    certain = permitted * (choices == 1)
    truths = certain.sum(1)
    overlap = (probabilities * certain).sum(1) / (truths + (probabilities * (is_labelled - permitted)).sum(1) + 1)
    presence = truths / (truths + 30)  # a class with a handful of points would give a very noisy gradient
    return loss + overlap_weight * (presence * (1 - overlap)).sum() / presence.sum().clamp(min=1)
