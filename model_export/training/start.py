"""The state that a run starts from: new weights, a parent's, or its own checkpoint."""

import math
import zlib
from pathlib import Path

import torch

from api_schemas.model_card import Training
from model_export.data.corpus import Corpus
from model_export.data.crops import SPARSEST, THINNEST
from model_export.data.tiles import checksum
from model_export.networks.segmenter import Segmenter
from model_export.recipe import Recipe
from model_export.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from model_export.training.fine_tuning import inherit_history, inherit_weights
from tilelabel.errors import BadOptionError
from tilelabel.inference.bundle import CARD_FILE, WEIGHTS_FILE, Bundle
from tilelabel.inference.coverage import FEWEST_POINTS


def start_or_resume(corpus: Corpus, recipe: Recipe, run: Path, parent: Bundle | None) -> Checkpoint:
    """The checkpoint in the folder `run`, which must be of the same run, or else the state before the first step."""
    initial = _initial_state(corpus, recipe, parent)
    run.mkdir(parents=True, exist_ok=True)
    if (run / CHECKPOINT_FILE).exists():
        saved = Checkpoint.load(run)
        difference = _first_difference(saved, initial)
        if difference:
            raise BadOptionError(f"{run} holds a run with other {difference}: repeat those, or use a new folder")
        return saved
    if (run / CARD_FILE).exists():
        raise BadOptionError(f"{run} holds a model already: use a new folder")
    return initial


def _initial_state(corpus: Corpus, recipe: Recipe, parent: Bundle | None) -> Checkpoint:
    torch.manual_seed(recipe.seed)
    network = Segmenter(recipe.network, recipe.preprocessing, len(corpus.classes))
    training = _describe_training(corpus, recipe)
    if parent:
        inherit_weights(network, recipe, corpus.classes, parent)
        training = inherit_history(training, parent.card.training)
    sources = {
        "training points or labels": checksum(corpus.tiles),
        "validation points or labels": checksum(corpus.validation),
        "starting weights": zlib.crc32((parent.folder / WEIGHTS_FILE).read_bytes()) if parent else 0,
    }
    weights = network.state_dict()
    return Checkpoint(recipe=recipe, classes=corpus.classes, training=training, sources=sources, weights=weights)


def _first_difference(saved: Checkpoint, wanted: Checkpoint) -> str | None:
    """The name of an input in which two runs differ, if there is one."""
    if saved.recipe != wanted.recipe:
        return "settings"
    if saved.classes != wanted.classes:
        return "classes"
    for name, wanted_checksum in wanted.sources.items():
        if saved.sources.get(name) != wanted_checksum:
            return name
    return None


def _describe_training(corpus: Corpus, recipe: Recipe) -> Training:
    """What the model card says of the training data, with no steps done yet."""
    coverages = [tile.coverage(recipe.preprocessing) for tile in corpus.tiles]
    reliable = [coverage for coverage in coverages if coverage.points >= FEWEST_POINTS]
    coverages = reliable or coverages
    densities = [coverage.density for coverage in coverages]
    lowest_density = SPARSEST if recipe.variety else round(THINNEST * min(densities), 2)  # crops are thinned
    return Training(
        files=corpus.files,
        points=sum(len(tile.points.xyz) for tile in corpus.tiles),
        simulated_share=recipe.simulated_share,
        densities=(lowest_density, math.ceil(max(densities))),
        unevenness=round(max(coverage.unevenness for coverage in coverages), 1),
        steps=0,
        seed=recipe.seed,
        credits=corpus.credits,
    )
