"""The training loop: seeded, checkpointed and resumable."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch

from api_schemas.model_card import Training
from api_schemas.options import Device
from model_export.networks.pointnest import PointNest
from model_export.presets import Recipe
from model_export.training.batches import training_batch
from model_export.training.checkpoint import FILE_NAME, Checkpoint
from model_export.training.corpus import CLASSES, Corpus
from model_export.training.loss import set_loss
from tilelabel.errors import BadOptionError, DeviceError

WEIGHT_DECAY = 0.03


def set_up_torch(device: Device, threads: int) -> str:
    """Return torch's name for the device."""
    torch.set_num_threads(threads)
    if device == "cuda" and not torch.cuda.is_available():
        raise DeviceError("CUDA does not work here: torch finds no GPU")
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


def train(
    corpus: Corpus,
    recipe: Recipe,
    run: Path,
    *,
    device: str = "cpu",
    checkpoint_seconds: float = 120,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
) -> None:
    """Train into the folder `run`, going on from its checkpoint if it has one."""
    torch.manual_seed(recipe.seed)
    network = PointNest(recipe.network, recipe.preprocessing, len(CLASSES)).to(device)
    optimizers = _optimizers(network)
    points = sum(len(tile.points.xyz) for tile in corpus.tiles)
    training = Training(files=len(corpus.tiles), points=points, steps=0, seed=recipe.seed, credits=corpus.credits)
    run.mkdir(parents=True, exist_ok=True)
    if (run / FILE_NAME).exists():
        saved = Checkpoint.load(run)
        training.steps = saved.training.steps
        if saved.recipe != recipe or saved.training != training:
            raise BadOptionError(f"{run} holds a run with other settings or data: repeat those, or use a new folder")
        network.load_state_dict(saved.weights)
        for optimizer, state in zip(optimizers, saved.optimizers, strict=True):
            optimizer.load_state_dict(state)

    saved_at = time.monotonic()
    for step in range(training.steps, recipe.steps):
        torch.manual_seed(recipe.seed * recipe.steps + step)  # a resumed run draws the same dropout
        batch, allowed = training_batch(corpus, recipe, step, device)
        loss = set_loss(batch.logits(network), allowed)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * _schedule(step, recipe.steps)
            optimizer.step()
        training.steps = step + 1
        if training.steps == recipe.steps or time.monotonic() - saved_at >= checkpoint_seconds:
            Checkpoint(recipe, training, network.state_dict(), [each.state_dict() for each in optimizers]).save(run)
            saved_at = time.monotonic()
        on_step(training.steps, loss.item())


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
