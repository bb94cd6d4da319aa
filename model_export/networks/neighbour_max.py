"""The maximum of each channel over a voxel's neighbours."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tilelabel.geometry.kernel import kernel


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """values[indices] for (V, C) values, in the form that exports as a single Gather."""
    return torch.nn.functional.embedding(indices, values)


def neighbour_max(values: Tensor, neighbours: Tensor) -> Tensor:
    """(V, C) values and (Q, K) indices give (Q, C)."""
    if values.requires_grad and values.device.type == "cpu" and not torch.compiler.is_exporting():
        return _FusedMax.apply(values, neighbours)  # type: ignore[no-untyped-call]
    return gather(values, neighbours).amax(dim=1)


@kernel
def _max_and_winners(values: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    channels = values.shape[1]
    maxima = np.empty((len(neighbours), channels), np.float32)
    winners = np.empty((len(neighbours), channels), np.int32)
    for query in range(len(neighbours)):
        best, winner = maxima[query], winners[query]
        best[:], winner[:] = -np.inf, neighbours[query, 0]
        for other in neighbours[query]:
            row = values[other]
            for channel in range(channels):
                value, held, holder = row[channel], best[channel], winner[channel]
                best[channel] = value if value > held else held
                winner[channel] = other if value > held else holder
    return maxima, winners


class _FusedMax(torch.autograd.Function):
    """Training on a CPU is several times faster without the (Q, K, C) tensor and its gradient."""

    @staticmethod
    def forward(context: Any, values: Tensor, neighbours: Tensor) -> Tensor:
        maxima, context.winners = _max_and_winners(values.detach().contiguous().numpy(), neighbours.numpy())
        context.rows = len(values)
        return torch.from_numpy(maxima)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(_route(gradients[0].contiguous().numpy(), context.winners, context.rows)), None


@kernel
def _route(gradient: np.ndarray, winners: np.ndarray, rows: int) -> np.ndarray:
    result = np.zeros((rows, gradient.shape[1]), np.float32)
    for query in range(len(gradient)):
        for channel in range(gradient.shape[1]):
            result[np.uint32(winners[query, channel]), channel] += gradient[query, channel]
    return result
