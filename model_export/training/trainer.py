"""The training loop: seeded, checkpointed and resumable."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from api_schemas.options import Device
from model_export.data.corpus import Corpus
from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from model_export.training.checkpoint import Checkpoint, HistoryEntry
from model_export.training.loss import SIDE_WEIGHT, class_weights, set_loss
from model_export.training.optimizers import gradient_limit, learning_rate, make_optimizers
from model_export.training.start import start_or_resume
from model_export.training.step_data import LabelledBatch, StepDataset
from model_export.training.validation import validate
from tilelabel.errors import DeviceError, ModelError
from tilelabel.inference.bundle import Bundle

HISTORY_ENTRIES = 10  # in a run, evenly spaced
CHECKPOINT_SECONDS = 120
MAX_GPU_LOADERS = 16  # processes that prepare batches
MAX_CPU_LOADERS = 2
CACHED_CPU_KERNELS = 8192  # room for one per layer and padded size
# A few crops are a poor sample of all land, so the batch norms' momentum soon falls to a small value.
NORM_MOMENTUM_HALVING_STEPS = 4
MIN_NORM_MOMENTUM = 0.01


def choose_device(device: Device) -> str:
    """torch's name for the device to train on: "cuda" or "cpu"."""
    if device == "cuda" and not torch.cuda.is_available():
        raise DeviceError("CUDA does not work here: torch finds no GPU")
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


def train(
    corpus: Corpus,
    recipe: Recipe,
    run: Path,
    *,
    start_from: Bundle | None = None,
    device: str = "cpu",
    cores: int = 1,
    on_resume: Callable[[int], None] = lambda step: None,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
    on_milestone: Callable[[list[HistoryEntry]], None] = lambda history: None,
) -> Checkpoint:
    """Train into the folder `run`, resuming from its checkpoint if it has one.

    `on_resume` and `on_step` are told the number of steps done. `on_milestone` is called when the history grows.
    """
    loaders = _share_cores(cores, recipe, device)
    state = start_or_resume(corpus, recipe, run, start_from)
    if state.training.steps:
        on_resume(state.training.steps)
    network, optimizers = _restore(state, device)
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm1d)]
    weights = class_weights(torch.tensor(corpus.class_points(), device=device)) if recipe.class_weights else None

    steps = range(state.training.steps, recipe.steps)
    saved_at = time.monotonic()
    batches = StepDataset(corpus, recipe).load(steps, loaders, device)
    for step, labelled in zip(steps, batches, strict=True):
        torch.manual_seed(recipe.seed * recipe.steps + step)  # a resumed run draws the same dropout
        _schedule_norms(norms, recipe, step)
        loss = _loss(network, labelled, recipe, weights, device)
        _update_weights(network, optimizers, loss, recipe, step)
        _record_step(state, loss.item())

        if _is_history_due(step, recipe):
            state.history.append(_history_entry(state, corpus, device))
            on_milestone(state.history)
        if _is_history_due(step, recipe) or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            state.optimizers = [optimizer.state_dict() for optimizer in optimizers]
            state.save(run)
            saved_at = time.monotonic()
        on_step(state.training.steps, state.losses[-1])
    return state


def _share_cores(cores: int, recipe: Recipe, device: str) -> int:
    """Give torch its threads, and return how many processes are to prepare batches for it."""
    is_gpu = device == "cuda"
    loaders = min(cores - 1, MAX_GPU_LOADERS) if is_gpu else min(cores // 2, MAX_CPU_LOADERS)
    if recipe.variety:
        while loaders and recipe.variety.streams % loaders:  # each loader must keep to its own streams of scenes
            loaders -= 1
    torch.set_num_threads(1 if is_gpu else cores - loaders)
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(CACHED_CPU_KERNELS))
    return loaders


def _restore(state: Checkpoint, device: str) -> tuple[Segmenter, list[torch.optim.Optimizer]]:
    """The state's network and optimizers on the device. From here on, `state.weights` are that network's tensors."""
    recipe = state.recipe
    network = Segmenter(recipe.network, recipe.preprocessing, len(state.classes)).to(device)
    network.load_state_dict(state.weights)
    state.weights = network.state_dict()
    state.average = {name: values.to(device) for name, values in state.average.items()}
    optimizers = make_optimizers(network, recipe)
    for optimizer, saved in zip(optimizers, state.optimizers, strict=False):  # a new run has saved none
        optimizer.load_state_dict(saved)
    return network, optimizers


def _schedule_norms(norms: list[torch.nn.BatchNorm1d], recipe: Recipe, step: int) -> None:
    """Set how fast the batch norms' statistics change at this step, or freeze them."""
    is_frozen = step >= recipe.frozen_from * recipe.steps
    momentum = NORM_MOMENTUM_HALVING_STEPS / (step + NORM_MOMENTUM_HALVING_STEPS)
    for norm in norms:
        norm.training = not is_frozen
        norm.momentum = max(momentum, MIN_NORM_MOMENTUM)


def _loss(network: Segmenter, labelled: LabelledBatch, recipe: Recipe, weights: Tensor | None, device: str) -> Tensor:
    """The loss of the points, plus that of any deeply supervised nodes. `weights` are those of the classes."""
    batch = labelled.batch.to(device)
    is_bfloat16_fast = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with torch.autocast(device, torch.bfloat16, enabled=is_bfloat16_fast):
        logits, side_logits = batch.logits(network)
    point_labels = labelled.point_labels.to(device)
    point_weights = labelled.point_weights.to(device)
    loss = set_loss(logits, point_labels, weights, recipe.overlap_weight, point_weights)
    if not side_logits:
        return loss

    labels_by_level = [labelled.voxel_labels.to(device)]
    for pool in batch.levels.pools:  # a coarse voxel has the label of the nearest fine one
        labels_by_level.append(labels_by_level[-1].index_select(0, pool[:, 0]))
    side_losses = [set_loss(node_logits, labels_by_level[level], weights) for level, node_logits in side_logits]
    return loss + SIDE_WEIGHT * sum(side_losses)


def _update_weights(
    network: Segmenter, optimizers: list[torch.optim.Optimizer], loss: Tensor, recipe: Recipe, step: int
) -> None:
    network.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), gradient_limit(recipe), foreach=True)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = learning_rate(recipe, step)
        optimizer.step()


def _record_step(state: Checkpoint, loss: float) -> None:
    """Count one more step, and add its weights to the running mean once that has begun."""
    steps_done = state.training.steps + 1
    if not math.isfinite(loss):
        raise ModelError(f"the loss is not a number at step {steps_done:,}: start again with a lower learning rate")
    state.training.steps = steps_done
    state.losses.append(loss)

    averaged_steps = steps_done - int(state.recipe.averaged_from * state.recipe.steps)
    if averaged_steps <= 0:
        return
    if not state.average:
        state.average = {name: values.to(torch.float32, copy=True) for name, values in state.weights.items()}
    for name, values in state.weights.items():
        state.average[name].lerp_(values.float(), 1 / averaged_steps)


def _is_history_due(step: int, recipe: Recipe) -> bool:
    """Whether this step, counted from 0, completes one of HISTORY_ENTRIES equal parts of the run."""
    parts_before = step * HISTORY_ENTRIES // recipe.steps
    parts_after = (step + 1) * HISTORY_ENTRIES // recipe.steps
    return parts_after > parts_before


def _history_entry(state: Checkpoint, corpus: Corpus, device: str) -> HistoryEntry:
    steps_done = state.training.steps
    previous_step = state.history[-1].step if state.history else 0
    scores = None
    if corpus.validation:
        is_last = steps_done == state.recipe.steps
        scores = validate(state.network(), state.card(""), corpus.validation, device, whole=is_last)
    return HistoryEntry(step=steps_done, loss=fmean(state.losses[previous_step:]), validation=scores)
