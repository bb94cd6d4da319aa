"""The Muon optimizer (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

torch's own works in bfloat16. On a CPU without that type, it takes as long as a whole forward pass.
"""

from collections.abc import Callable

import torch
from torch import Tensor

MOMENTUM = 0.95
ADAM_UPDATE_SIZE = 0.2  # root mean square; matching it lets both optimizers share a learning rate
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # of a quintic that pushes singular values towards 1 quickly
_SMALLEST_NORM = 1e-7


class Muon(torch.optim.Optimizer):
    """Muon for 2D weights. The learning rate starts at 0: set it in `param_groups` before each step."""

    def __init__(self, matrices: list[torch.nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate = group["lr"]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            nesterov_momentum = weight.grad.lerp(momentum, MOMENTUM)
            step_size = rate * ADAM_UPDATE_SIZE * max(weight.shape) ** 0.5
            weight.mul_(1 - rate * group["weight_decay"])
            weight.sub_(orthogonalised(nesterov_momentum), alpha=step_size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all singular values near 1, by Newton-Schulz iteration."""
    rows, columns = matrix.shape
    if rows > columns:  # the transpose has the smaller Gram matrix
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    result = matrix / matrix.norm().clamp(min=_SMALLEST_NORM)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = result @ result.T
        result = linear * result + (cubic * gram + quintic * gram @ gram) @ result
    return result
