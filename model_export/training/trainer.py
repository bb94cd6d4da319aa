"""The training loop: seeded, checkpointed and resumable."""

import math
import os
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from api_schemas.model_card import Training
from api_schemas.options import Device
from model_export.data.corpus import Corpus
from model_export.data.crops import SPARSEST, THINNEST
from model_export.data.tiles import digest
from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from model_export.training.batches import Lesson, Lessons
from model_export.training.checkpoint import FILE_NAME, Checkpoint, Milestone
from model_export.training.fine_tuning import inherit_history, inherit_weights
from model_export.training.loss import SIDE_WEIGHT, class_weights, set_loss
from model_export.training.optimizers import learning_rate, make_optimizers
from model_export.training.validation import validate
from tilelabel.errors import BadOptionError, DeviceError, ModelError
from tilelabel.inference.bundle import CARD_FILE, WEIGHTS_FILE, Bundle
from tilelabel.inference.coverage import FEWEST_POINTS

MILESTONES = 10
CHECKPOINT_SECONDS = 120
MOST_LOADERS = 16


def choose_device(device: Device) -> str:
    """Return torch's name for it."""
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
    on_milestone: Callable[[list[Milestone]], None] = lambda history: None,
) -> Checkpoint:
    """Train into the folder `run`, going on from its checkpoint if it has one."""
    loaders = _share_cores(cores, recipe, device)
    state = _start(corpus, recipe, run, start_from)
    if state.training.steps:
        on_resume(state.training.steps)
    network = Segmenter(recipe.network, recipe.preprocessing, len(corpus.classes)).to(device)
    network.load_state_dict(state.weights)
    state.weights = network.state_dict()  # the live tensors
    state.average = {name: values.to(device) for name, values in state.average.items()}
    optimizers = make_optimizers(network, recipe)
    for optimizer, saved in zip(optimizers, state.optimizers, strict=False):
        optimizer.load_state_dict(saved)
    weights = class_weights(torch.tensor(corpus.class_points(), device=device)) if recipe.class_weights else None
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm1d)]

    steps, saved_at = range(state.training.steps, recipe.steps), time.monotonic()
    for step, lesson in zip(steps, Lessons(corpus, recipe).of(steps, loaders, device), strict=True):
        torch.manual_seed(recipe.seed * recipe.steps + step)  # a resumed run draws the same dropout
        for norm in norms:
            norm.training = step < recipe.frozen_from * recipe.steps
            norm.momentum = max(4 / (step + 4), 0.01)  # a few crops are a poor sample of all land
        loss = _loss(network, lesson, recipe, weights, device)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 100.0 if recipe.decay else 2.0, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate(recipe, step)
            optimizer.step()
        state.losses.append(loss.item())
        if not math.isfinite(state.losses[-1]):
            raise ModelError(f"the loss is not a number at step {step + 1:,}: start again with a lower learning rate")
        state.training.steps = done = step + 1
        if (count := done - int(recipe.averaged_from * recipe.steps)) > 0:
            state.average = state.average or {name: x.to(torch.float32, copy=True) for name, x in state.weights.items()}
            for name, values in state.weights.items():
                state.average[name].lerp_(values.float(), 1 / count)
        if is_milestone := done * MILESTONES // recipe.steps > step * MILESTONES // recipe.steps:
            state.history.append(_milestone(state, corpus, device))
            on_milestone(state.history)
        if is_milestone or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            state.optimizers = [optimizer.state_dict() for optimizer in optimizers]
            state.save(run)
            saved_at = time.monotonic()
        on_step(done, state.losses[-1])
    return state


def _share_cores(cores: int, recipe: Recipe, device: str) -> int:
    """Give torch its threads, and return how many processes are to prepare lessons for it."""
    loaders = min(cores - 1, MOST_LOADERS) if device == "cuda" else min(cores // 2, 2)
    if recipe.variety and loaders:  # each loader keeps to its own streams of scenes
        loaders = max(count for count in range(1, loaders + 1) if recipe.variety.streams % count == 0)
    torch.set_num_threads(1 if device == "cuda" else cores - loaders)
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")  # room for a kernel per layer and padded size
    return loaders


def _start(corpus: Corpus, recipe: Recipe, run: Path, parent: Bundle | None) -> Checkpoint:
    torch.manual_seed(recipe.seed)
    network, training = Segmenter(recipe.network, recipe.preprocessing, len(corpus.classes)), _describe(corpus, recipe)
    if parent:
        inherit_weights(network, recipe, corpus.classes, parent)
        training = inherit_history(training, parent.card.training)
    sources = {
        "training points or labels": digest(corpus.tiles),
        "validation points or labels": digest(corpus.validation),
        "starting weights": zlib.crc32((parent.folder / WEIGHTS_FILE).read_bytes()) if parent else 0,
    }
    run.mkdir(parents=True, exist_ok=True)
    if not (run / FILE_NAME).exists():
        if (run / CARD_FILE).exists():
            raise BadOptionError(f"{run} holds a model already: use a new folder")
        weights = network.state_dict()
        return Checkpoint(recipe=recipe, classes=corpus.classes, training=training, sources=sources, weights=weights)
    saved = Checkpoint.load(run)
    differs = {"settings": saved.recipe != recipe, "classes": saved.classes != corpus.classes}
    differs |= {name: saved.sources.get(name) != checksum for name, checksum in sources.items()}
    if others := [name for name in differs if differs[name]]:
        raise BadOptionError(f"{run} holds a run with other {others[0]}: repeat those, or use a new folder")
    return saved


def _describe(corpus: Corpus, recipe: Recipe) -> Training:
    coverage = [tile.coverage(recipe.preprocessing) for tile in corpus.tiles]
    coverage = [each for each in coverage if each.points >= FEWEST_POINTS] or coverage
    densities = [each.density for each in coverage]
    return Training(
        files=corpus.files,
        points=sum(len(tile.points.xyz) for tile in corpus.tiles),
        simulated_share=recipe.variety.simulated if recipe.variety else 0,
        densities=(SPARSEST if recipe.variety else round(THINNEST * min(densities), 2), math.ceil(max(densities))),
        unevenness=round(max(each.unevenness for each in coverage), 1),
        steps=0,
        seed=recipe.seed,
        credits=corpus.credits,
    )


def _loss(network: Segmenter, lesson: Lesson, recipe: Recipe, weights: Tensor | None, device: str) -> Tensor:
    batch = lesson.batch.to(device)
    is_bfloat16_fast = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with torch.autocast(device, torch.bfloat16, enabled=is_bfloat16_fast):
        logits, side_logits = batch.logits(network)
    loss = set_loss(logits, lesson.points.to(device), weights, recipe.overlap_weight, lesson.point_weights.to(device))
    if side_logits:
        allowed = [lesson.voxels.to(device)]
        for pool in batch.levels.pools:  # a coarse voxel has the label of the nearest fine one
            allowed.append(allowed[-1].index_select(0, pool[:, 0]))
        loss = loss + SIDE_WEIGHT * sum(set_loss(each, allowed[level], weights) for level, each in side_logits)
    return loss


def _milestone(state: Checkpoint, corpus: Corpus, device: str) -> Milestone:
    done, since = state.training.steps, state.history[-1].step if state.history else 0
    scores = None
    if corpus.validation:
        scores = validate(state.network(), state.card(""), corpus.validation, device, done == state.recipe.steps)
    return Milestone(step=done, loss=fmean(state.losses[since:]), validation=scores)
