"""The loss for labels that are sets of classes."""

import torch
from torch import Tensor

OVERLAP_WEIGHT = 0.5


def set_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Minus the log of the probability on the allowed classes, plus a soft IoU that lets rare classes count.

    Both arguments are (points, classes).
    """
    # Classes first: torch's CPU reductions are far faster along the long axis.
    probabilities, permitted = logits.T.contiguous().softmax(0), allowed.T.contiguous().float()
    likelihood = (probabilities * permitted).sum(0)
    certain = permitted * (permitted.sum(0) == 1)
    truths = certain.sum(1)
    overlap = (probabilities * certain).sum(1) / (truths + (probabilities * (1 - permitted)).sum(1) + 1)
    presence = truths / (truths + 30)  # a class with a handful of points would give a very noisy gradient
    missed = (presence * (1 - overlap)).sum() / presence.sum().clamp(min=1)
    return -torch.log(likelihood + 1e-6).mean() + OVERLAP_WEIGHT * missed
