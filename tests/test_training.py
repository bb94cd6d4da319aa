import json
import math

import pytest
import torch

import tilelabel
from model_export.presets import PRESETS, Recipe
from model_export.simulation import simulate, write_scan
from model_export.training.checkpoint import Checkpoint
from model_export.training.corpus import Corpus
from model_export.training.loss import set_loss
from model_export.training.trainer import train
from tests.servers import run_cli
from tilelabel.errors import BadFileError, BadOptionError

SCHEME = {"1": ["other"], "2": ["ground"], "4": ["vegetation"], "5": ["vegetation"], "6": ["building"]}


def small_recipe(steps, seed=0, simulated=0):
    recipe = PRESETS["airborne"].model_dump()
    recipe["network"] |= {"widths": (16, 16, 16), "dropout": 0.1}
    recipe["preprocessing"]["levels"] = 3
    return Recipe(
        **recipe | {"steps": steps, "seed": seed, "simulated": simulated, "crops_per_step": 2, "crop_columns": 700}
    )


def write_manifest(folder, scheme=SCHEME, files=("train/a.laz", "val/never-opened.laz")):
    entries = [{"file": name, "site": "a", "scheme": "s", "producer": "simulated", "licence": "CC0"} for name in files]
    (folder / "corpus.json").write_text(json.dumps({"schemes": {"s": scheme}, "files": entries}))
    return folder / "corpus.json"


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "train").mkdir()
    write_scan(simulate(size=150, density=4, seed=1), tmp_path / "train/a.laz")
    return write_manifest(tmp_path)


def same_weights(first, second):
    pairs = zip(Checkpoint.load(first).weights.values(), Checkpoint.load(second).weights.values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


def test_train_export_and_label_from_the_command_line(manifest, tmp_path):
    (tmp_path / "recipe.json").write_text(small_recipe(1).model_dump_json())
    trained = run_cli("train", manifest, tmp_path / "run", "--preset", tmp_path / "recipe.json", "--steps", 300)
    assert "step 300 of 300" in trained.stderr
    assert run_cli("export", tmp_path / "run", tmp_path / "mine").returncode == 0
    report = tilelabel.label(
        tmp_path / "train/a.laz", tmp_path / "out.las", model=tmp_path / "mine", evaluate=True, merge_vegetation=True
    )
    assert report.model == "mine"
    assert min(row.iou for row in report.evaluation.classes if row.code in (2, 5, 6)) > 0.5


def test_a_resumed_run_equals_an_unbroken_one_and_the_seed_matters(manifest, tmp_path):
    corpus, steps_run = Corpus(manifest), []

    def stop_at_three(step, loss):
        steps_run.append(step)
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(corpus, small_recipe(6, simulated=0.5), tmp_path / "resumed", checkpoint_seconds=0, on_step=stop_at_three)
    train(corpus, small_recipe(6, simulated=0.5), tmp_path / "resumed", on_step=stop_at_three)
    train(corpus, small_recipe(6, simulated=0.5), tmp_path / "unbroken")
    train(corpus, small_recipe(6, seed=1, simulated=0.5), tmp_path / "reseeded")
    assert steps_run == [1, 2, 3, 4, 5, 6]
    assert same_weights(tmp_path / "resumed", tmp_path / "unbroken")
    assert not same_weights(tmp_path / "reseeded", tmp_path / "unbroken")


def test_training_goes_on_from_a_bundle(manifest, tmp_path, bundle):
    recipe, losses = PRESETS["airborne"].model_copy(update={"steps": 1, "simulated": 0}), []
    for run, parent in (("fresh", None), ("warm", bundle)):
        train(Corpus(manifest), recipe, tmp_path / run, start_from=parent, on_step=lambda _, loss: losses.append(loss))
    assert losses[1] < losses[0] / 2
    training = Checkpoint.load(tmp_path / "warm").training
    assert training.earlier_steps == bundle.card.training.earlier_steps + bundle.card.training.steps
    assert training.credits[1:] == bundle.card.training.credits
    with pytest.raises(BadOptionError, match="another network"):
        train(Corpus(manifest), small_recipe(1), tmp_path / "other", start_from=bundle)


def test_the_average_is_the_mean_of_the_last_steps(manifest, tmp_path):
    biases = []
    train(
        Corpus(manifest),
        small_recipe(6).model_copy(update={"averaged_from": 0.5, "learning_rate": 1.0}),
        tmp_path,
        checkpoint_seconds=0,
        on_step=lambda *_: biases.append(Checkpoint.load(tmp_path).weights["head.detail.bias"]),
    )
    torch.testing.assert_close(Checkpoint.load(tmp_path).average["head.detail.bias"], sum(biases[3:]) / 3)


def test_another_run_is_not_overwritten(manifest, tmp_path):
    train(Corpus(manifest), small_recipe(1), tmp_path / "run")
    with pytest.raises(BadOptionError, match="other settings"):
        train(Corpus(manifest), small_recipe(2), tmp_path / "run")


def test_the_paper_preset_trains(manifest, tmp_path):
    losses = []
    train(
        Corpus(manifest),
        PRESETS["paper"].model_copy(update={"steps": 2}),
        tmp_path,
        on_step=lambda _, x: losses.append(x),
    )
    assert [0 < loss < 10 for loss in losses] == [True, True]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scheme": {"2": ["soil"]}}, "unknown class 'soil'"),
        ({"files": ["val/a.laz"]}, "no file under train/"),
        ({"files": ["train/b.laz"]}, r"b\.laz cannot be read"),
    ],
)
def test_a_bad_manifest_is_named(tmp_path, change, cause):
    with pytest.raises(BadFileError, match=cause):
        Corpus(write_manifest(tmp_path, **change))


def test_the_loss_accepts_any_class_of_a_set():
    allowed = torch.tensor([[True, True, False]])
    losses = [set_loss(torch.tensor([logits]), allowed).item() for logits in ([20.0, 0, 0], [20.0, 20, 0], [0.0, 0, 0])]
    assert losses == pytest.approx([0, 0, math.log(3 / 2)], abs=1e-4)
