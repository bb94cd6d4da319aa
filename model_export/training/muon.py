"""The Muon optimizer (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

torch's own works in bfloat16. On a CPU without that type, it takes as long as a whole forward pass.
"""

from collections.abc import Callable

import torch
from torch import Tensor

MOMENTUM = 0.95
ADAM_UPDATE_SIZE = 0.2  # root mean square; matching it lets both optimizers share a learning rate
_ITERATIONS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)  # pushes singular values towards 1 quickly


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[torch.nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM))  # Nesterov's look ahead
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update, alpha=group["lr"] * ADAM_UPDATE_SIZE * max(weight.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    result = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = result @ result.T
        result = linear * result + (cubic * gram + quintic * gram @ gram) @ result
    return result
