"""The training loop: seeded, checkpointed and resumable."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from api_schemas.model_card import Training
from api_schemas.options import Device
from model_export.networks.pointnest import PointNest
from model_export.presets import Recipe
from model_export.training.batches import training_batch
from model_export.training.checkpoint import FILE_NAME, Checkpoint
from model_export.training.corpus import Corpus
from model_export.training.crops import SPARSEST
from model_export.training.loss import set_loss
from model_export.training.tiles import CLASSES
from tilelabel.bundle import WEIGHTS_FILE, Bundle
from tilelabel.errors import BadOptionError, DeviceError, ModelError

WEIGHT_DECAY = 0.03


def set_up_torch(device: Device, threads: int) -> str:
    """Return torch's name for the device."""
    torch.set_num_threads(threads)
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")  # room for a kernel per layer and padded size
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
    checkpoint_seconds: float = 120,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
) -> None:
    """Train into the folder `run`, going on from its checkpoint if it has one."""
    torch.manual_seed(recipe.seed)
    network = PointNest(recipe.network, recipe.preprocessing, len(CLASSES)).to(device)
    optimizers = _optimizers(network)
    training = _describe(corpus, recipe)
    if start_from:
        training = _inherit(network, training, start_from, recipe)
    average: dict[str, torch.Tensor] = {}
    run.mkdir(parents=True, exist_ok=True)
    if (run / FILE_NAME).exists():
        saved = Checkpoint.load(run)
        training.steps = saved.training.steps
        if saved.recipe != recipe or saved.training != training:
            raise BadOptionError(f"{run} holds a run with other settings or data: repeat those, or use a new folder")
        network.load_state_dict(saved.weights)
        average = saved.average
        for optimizer, state in zip(optimizers, saved.optimizers, strict=True):
            optimizer.load_state_dict(state)

    is_bfloat16_fast = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm1d)]
    saved_at = time.monotonic()
    for step in range(training.steps, recipe.steps):
        torch.manual_seed(recipe.seed * recipe.steps + step)  # a resumed run draws the same dropout
        for norm in norms:
            norm.train(step < recipe.frozen_from * recipe.steps)
            norm.momentum = max(4 / (step + 4), 0.01)  # a few crops are a poor sample of all land
        batch, allowed = training_batch(corpus, recipe, step, device)
        with torch.autocast(device, torch.bfloat16, enabled=is_bfloat16_fast):
            logits = batch.logits(network)
        loss = set_loss(logits.float(), allowed)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * _schedule(step, recipe.steps)
            optimizer.step()
        training.steps = step + 1
        if (count := training.steps - int(recipe.averaged_from * recipe.steps)) > 0:
            for name, values in network.state_dict().items():
                latest = values.to("cpu", torch.float32, copy=True)
                average[name] = average.get(name, latest).lerp(latest, 1 / count)
        if training.steps == recipe.steps or time.monotonic() - saved_at >= checkpoint_seconds:
            states = [optimizer.state_dict() for optimizer in optimizers]
            Checkpoint(recipe, training, network.state_dict(), states, average).save(run)
            saved_at = time.monotonic()
        on_step(training.steps, loss.item())


def _describe(corpus: Corpus, recipe: Recipe) -> Training:
    coverage = [tile.coverage(recipe.preprocessing) for tile in corpus.tiles]
    return Training(
        files=len(corpus.tiles),
        points=sum(len(tile.points.xyz) for tile in corpus.tiles),
        simulated_share=recipe.simulated,
        densities=(SPARSEST, math.ceil(max(each.density for each in coverage))),
        unevenness=round(max(each.unevenness for each in coverage), 1),
        steps=0,
        seed=recipe.seed,
        credits=corpus.credits,
    )


def _inherit(network: PointNest, training: Training, bundle: Bundle, recipe: Recipe) -> Training:
    """Take the bundle's weights, and with them its credits and the range of scans that it knows."""
    card = bundle.card
    wanted = (recipe.network.model_dump(mode="json"), recipe.preprocessing.voxel_mm, CLASSES)
    if (card.network, card.preprocessing.voxel_mm, card.classes) != wanted:
        raise BadOptionError(f"the model {card.name!r} has another network, voxel or set of classes than the preset")
    try:
        network.load_state_dict(load_file(bundle.folder / WEIGHTS_FILE))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(f"the {WEIGHTS_FILE} of model {card.name!r} is missing or damaged") from error
    earlier, densities = card.training, training.densities + card.training.densities
    inherited = {
        "credits": training.credits + [credit for credit in earlier.credits if credit not in training.credits],
        "earlier_steps": earlier.earlier_steps + earlier.steps,
        "densities": (min(densities), max(densities)),
        "unevenness": max(training.unevenness, earlier.unevenness),
    }
    return training.model_copy(update=inherited)


def _optimizers(network: PointNest) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices, and AdamW for the rest."""
    hidden = [weight for weight in network.backbone.parameters() if weight.ndim == 2 and min(weight.shape) >= 16]
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in hidden)]
    return [
        torch.optim.Muon(hidden, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0, fused=True),
    ]


def _schedule(step: int, steps: int) -> float:
    """A short warm-up, then half a cosine."""
    return min((step + 1) / 100, 1) * (1 + math.cos(math.pi * step / steps)) / 2
