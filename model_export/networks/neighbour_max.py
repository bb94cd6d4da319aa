"""The maximum of each channel over a voxel's neighbours.

Training on a CPU is several times faster in kernels that need neither the (Q, K, C) tensor nor its gradient.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tilelabel.runtime.kernel import kernel


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]`, for (V, C) values and indices of any shape."""
    if torch.compiler.is_exporting():
        return torch.nn.functional.embedding(indices, values)  # exports as a single Gather
    # In this form, and with 64-bit indices, the gradient is several times faster.
    rows = values.index_select(0, indices.flatten().long())
    return rows.unflatten(0, indices.shape)


def neighbour_max(values: Tensor, neighbours: Tensor) -> Tensor:
    """The (Q, C) maxima of (V, C) values over (Q, K) neighbour indices."""
    if _trains_on_cpu(values):
        maxima = _FusedMax.apply(values.float(), neighbours, False)  # type: ignore[no-untyped-call]
        return maxima.to(values.dtype)
    if values.requires_grad and values.is_cuda:
        return max_by_argmax(values, neighbours)
    return gather(values, neighbours).amax(dim=1)


def max_by_argmax(values: Tensor, neighbours: Tensor) -> Tensor:
    """`neighbour_max`, with the search outside autograd, so that the (Q, K, C) tensor needs no gradient."""
    best_ranks = gather(values.detach(), neighbours).argmax(dim=1)
    best_neighbours = neighbours.long().gather(1, best_ranks)
    return values.gather(0, best_neighbours)


def max_difference(values: Tensor, positions: Tensor, per_metre: Tensor, neighbours: Tensor) -> Tensor:
    """(V, C): the maximum over neighbours j of u[j] - u[i], where u = values + positions @ per_metre."""
    with torch.autocast(values.device.type, enabled=False):  # bfloat16 is too coarse for differences of positions
        projected = torch.addmm(values.float(), positions, per_metre)
    if _trains_on_cpu(values):
        return _FusedMax.apply(projected, neighbours, True)  # type: ignore[no-untyped-call]
    return neighbour_max(projected, neighbours) - projected


def _trains_on_cpu(values: Tensor) -> bool:
    return values.requires_grad and values.device.type == "cpu" and not torch.compiler.is_exporting()


class _FusedMax(torch.autograd.Function):
    """`neighbour_max` on the kernels below. With `subtract_own`, each voxel's own values are subtracted from it."""

    @staticmethod
    def forward(context: Any, values: Tensor, neighbours: Tensor, subtract_own: bool) -> Tensor:
        maxima, argmax = _max_and_argmax(values.detach().contiguous().numpy(), neighbours.numpy(), subtract_own)
        context.argmax = argmax
        context.values_shape = tuple(values.shape)
        context.subtract_own = subtract_own
        return torch.from_numpy(maxima)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        gradient = gradients[0].contiguous().numpy()
        values_gradient = -gradient if context.subtract_own else np.zeros(context.values_shape, np.float32)
        _scatter_add(gradient, context.argmax, values_gradient)
        return torch.from_numpy(values_gradient), None, None


@kernel
def _max_and_argmax(values: np.ndarray, neighbours: np.ndarray, subtract_own: bool) -> tuple[np.ndarray, np.ndarray]:
    """The (Q, C) maxima, and the row of `values` that gave each."""
    channels = values.shape[1]
    last_rank = neighbours.shape[1] - 1
    maxima = np.empty((len(neighbours), channels), np.float32)
    argmax = np.empty((len(neighbours), channels), np.int32)
    for query in range(len(neighbours)):
        for channel in range(channels):
            maxima[query, channel] = -np.inf
            argmax[query, channel] = 0
        # Four neighbours at a time: one at a time compiles to masked stores, which are slow on many CPUs.
        for rank in range(0, last_rank + 1, 4):
            rows = (
                np.uint32(neighbours[query, rank]),
                np.uint32(neighbours[query, min(rank + 1, last_rank)]),
                np.uint32(neighbours[query, min(rank + 2, last_rank)]),
                np.uint32(neighbours[query, min(rank + 3, last_rank)]),
            )
            for channel in range(channels):
                best = maxima[query, channel]
                best_row = argmax[query, channel]
                for row in rows:
                    value = values[row, channel]
                    best_row = np.int32(row) if value > best else best_row
                    best = value if value > best else best
                maxima[query, channel] = best
                argmax[query, channel] = best_row
        if subtract_own:
            for channel in range(channels):
                maxima[query, channel] -= values[query, channel]
    return maxima, argmax


@kernel
def _scatter_add(gradient: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> None:
    """Add each entry of the (Q, C) gradient to the (V, C) totals, in the row that the (Q, C) `rows` give."""
    for query in range(len(gradient)):
        for channel in range(gradient.shape[1]):
            totals[np.uint32(rows[query, channel]), channel] += gradient[query, channel]
