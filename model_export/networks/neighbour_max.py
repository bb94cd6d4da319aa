"""The maximum of each channel over a voxel's neighbours.

Training on a CPU is several times faster in kernels that need neither the (Q, K, C) tensor nor its gradient.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tilelabel.runtime.kernel import kernel


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """values[indices] for (V, C) values, in the form that exports as a single Gather."""
    if torch.compiler.is_exporting():
        return torch.nn.functional.embedding(indices, values)
    # In this form, and with 64-bit indices, the gradient is several times faster.
    return values.index_select(0, indices.flatten().long()).unflatten(0, indices.shape)


def neighbour_max(values: Tensor, neighbours: Tensor) -> Tensor:
    """(V, C) values and (Q, K) indices give (Q, C)."""
    if _trains_on_cpu(values):
        return _FusedMax.apply(values.float(), neighbours, False).to(values.dtype)  # type: ignore[no-untyped-call]
    if values.requires_grad and values.is_cuda:
        return max_of_winners(values, neighbours)
    return gather(values, neighbours).amax(dim=1)


def max_of_winners(values: Tensor, neighbours: Tensor) -> Tensor:
    """The same, with only the winners in the graph, so that the (Q, K, C) tensor needs no gradient."""
    return values.gather(0, neighbours.long().gather(1, gather(values.detach(), neighbours).argmax(1)))


def largest_rise(values: Tensor, positions: Tensor, per_metre: Tensor, neighbours: Tensor) -> Tensor:
    """How far `values + positions @ per_metre` rises from each voxel to the highest of its neighbours."""
    with torch.autocast(values.device.type, enabled=False):  # bfloat16 would drown the differences of positions
        projected = torch.addmm(values.float(), positions, per_metre)
    if _trains_on_cpu(values):
        return _FusedMax.apply(projected, neighbours, True)  # type: ignore[no-untyped-call]
    return neighbour_max(projected, neighbours) - projected


def _trains_on_cpu(values: Tensor) -> bool:
    return values.requires_grad and values.device.type == "cpu" and not torch.compiler.is_exporting()


@kernel
def _max_and_winners(values: np.ndarray, neighbours: np.ndarray, less_own: bool) -> tuple[np.ndarray, np.ndarray]:
    """The (Q, C) maxima, and the neighbour that gave each."""
    channels = values.shape[1]
    last = neighbours.shape[1] - 1
    maxima = np.empty((len(neighbours), channels), np.float32)
    winners = np.empty((len(neighbours), channels), np.int32)
    for query in range(len(neighbours)):
        for channel in range(channels):
            maxima[query, channel] = -np.inf
            winners[query, channel] = 0
        # Four neighbours at a time: one at a time compiles to masked stores, which are slow on many CPUs.
        for rank in range(0, last + 1, 4):
            four = (
                np.uint32(neighbours[query, rank]),
                np.uint32(neighbours[query, min(rank + 1, last)]),
                np.uint32(neighbours[query, min(rank + 2, last)]),
                np.uint32(neighbours[query, min(rank + 3, last)]),
            )
            for channel in range(channels):
                best = maxima[query, channel]
                winner = winners[query, channel]
                for other in four:
                    value = values[other, channel]
                    winner = np.int32(other) if value > best else winner
                    best = value if value > best else best
                maxima[query, channel] = best
                winners[query, channel] = winner
        for channel in range(channels * less_own):
            maxima[query, channel] -= values[query, channel]
    return maxima, winners


class _FusedMax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, neighbours: Tensor, less_own: bool) -> Tensor:
        maxima, context.winners = _max_and_winners(values.detach().contiguous().numpy(), neighbours.numpy(), less_own)
        context.rows, context.less_own = len(values), less_own
        return torch.from_numpy(maxima)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        gradient = gradients[0].contiguous().numpy()
        result = -gradient if context.less_own else np.zeros((context.rows, gradient.shape[1]), np.float32)
        _route(gradient, context.winners, result)
        return torch.from_numpy(result), None, None


@kernel
def _route(gradient: np.ndarray, winners: np.ndarray, result: np.ndarray) -> None:
    for query in range(len(gradient)):
        for channel in range(gradient.shape[1]):
            result[np.uint32(winners[query, channel]), channel] += gradient[query, channel]
