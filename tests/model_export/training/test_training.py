import copy
import shutil
from dataclasses import replace

import pytest
import torch

import tilelabel
from api_schemas.model_card import ModelClass
from model_export.data.manifest import read_corpus
from model_export.networks.segmenter import Segmenter
from model_export.presets import PRESETS
from model_export.recipe import parse_settings
from model_export.training.checkpoint import Checkpoint
from model_export.training.fine_tuning import inherit_weights
from model_export.training.optimizers import learning_rate
from model_export.training.step_data import StepDataset
from model_export.training.trainer import train
from tests.support.corpora import tiny_recipe, write_manifest
from tests.support.servers import run_cli
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.inference.bundle import named_bundle

SETTINGS = tiny_recipe(1).preprocessing


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return read_corpus(write_manifest(tmp_path_factory.mktemp("corpus")), SETTINGS)


def same_weights(first, second):
    pairs = zip(*(Checkpoint.load(run).network().state_dict().values() for run in (first, second)), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


@pytest.mark.training
def test_train_export_and_label_from_the_command_line(tmp_path):
    (tmp_path / "recipe.json").write_text(tiny_recipe(1, variety={"hedges": 0.2}).model_dump_json())
    trained = run_cli(
        "train", write_manifest(tmp_path), tmp_path / "run", "--preset", tmp_path / "recipe.json", "--steps", 300
    )
    assert "step 300 of 300" in trained.stderr
    assert run_cli("export", tmp_path / "run", tmp_path / "mine").returncode == 0
    report = tilelabel.label(
        tmp_path / "train/a.laz", tmp_path / "out.las", model=tmp_path / "mine", evaluate=True, merge_vegetation=True
    )
    assert report.model == "mine"
    assert min(row.iou for row in report.evaluation.classes if row.code in (2, 5, 6)) > 0.5


def test_a_resumed_run_equals_an_unbroken_one_with_a_loader_and_the_seed_matters(corpus, tmp_path):
    recipe, steps_run = tiny_recipe(6, variety={"simulated": 0.5}, averaged_from=0.2), []

    def stop_at_three(step, loss):
        steps_run.append(step)
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(corpus, recipe, tmp_path / "resumed", on_step=stop_at_three)
    train(corpus, recipe, tmp_path / "resumed", on_step=stop_at_three)
    train(corpus, recipe, tmp_path / "unbroken", cores=2)
    train(corpus, recipe.changed({"seed": 1}), tmp_path / "reseeded")
    assert steps_run == [1, 2, 3, 4, 5, 6]
    assert same_weights(tmp_path / "resumed", tmp_path / "unbroken")
    assert Checkpoint.load(tmp_path / "resumed").history == Checkpoint.load(tmp_path / "unbroken").history
    assert not same_weights(tmp_path / "reseeded", tmp_path / "unbroken")


def test_training_goes_on_from_a_bundle(corpus, tmp_path, bundle):
    recipe = PRESETS["pointnest-small"].changed({"steps": 1, "preprocessing": bundle.card.preprocessing.model_dump()})
    losses = []
    for run, parent in (("fresh", None), ("warm", bundle)):
        train(corpus, recipe, tmp_path / run, start_from=parent, on_step=lambda _, loss: losses.append(loss))
    assert losses[1] < losses[0] / 2
    training = Checkpoint.load(tmp_path / "warm").training
    assert training.earlier_steps == bundle.card.training.earlier_steps + bundle.card.training.steps
    assert training.credits[1:] == bundle.card.training.credits
    with pytest.raises(BadOptionError, match="another network"):
        train(corpus, tiny_recipe(1), tmp_path / "other", start_from=bundle)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["pointnest", "pyramid-point"])
def test_fine_tuning_starts_with_the_parents_answers_for_the_classes_that_it_knows(corpus, architecture):
    parent = named_bundle(f"{architecture}-airborne")
    plain = PRESETS[f"{architecture}-small"].changed({"preprocessing": parent.card.preprocessing.model_dump()})
    recipe = plain.changed({"preprocessing.attributes": ["colour"]})
    classes = [ModelClass(name=name, code=code) for code, name in enumerate(["Building", "car", "ground"])]
    network = Segmenter(recipe.network, recipe.preprocessing, len(classes)).eval()
    inherit_weights(network, recipe, classes, parent)
    batch = StepDataset(corpus, plain)[0].batch
    coloured = {
        name: torch.cat([x := getattr(batch, name), torch.randn(len(x), 3)], 1)
        for name in ("voxel_features", "point_features")
    }
    with torch.no_grad():
        before, after = batch.logits(Segmenter.load(parent).eval())[0], batch._replace(**coloured).logits(network)[0]
    torch.testing.assert_close(after[:, [0, 2]], before[:, [3, 1]], atol=1e-3, rtol=1e-3)


def test_the_average_is_the_mean_of_the_last_steps(corpus, tmp_path):
    biases = []
    train(
        corpus,
        tiny_recipe(6, averaged_from=0.5, learning_rate=1.0),
        tmp_path,
        on_step=lambda *_: biases.append(Checkpoint.load(tmp_path).weights["head.detail.bias"]),
    )
    torch.testing.assert_close(Checkpoint.load(tmp_path).average["head.detail.bias"], sum(biases[3:]) / 3)


def test_neither_another_run_nor_a_model_is_overwritten(corpus, tmp_path, bundle):
    train(corpus, tiny_recipe(1), tmp_path / "run")
    with pytest.raises(BadOptionError, match="other settings"):
        train(corpus, tiny_recipe(2), tmp_path / "run")
    relabelled = copy.deepcopy(corpus)
    relabelled.tiles[0].points.allowed[:10] = 0
    for other, cause in ((relabelled, "training"), (replace(corpus, validation=corpus.tiles), "validation")):
        with pytest.raises(BadOptionError, match=f"other {cause} points or labels"):
            train(other, tiny_recipe(1), tmp_path / "run")
    with pytest.raises(BadOptionError, match="holds a model"):
        train(corpus, tiny_recipe(2), shutil.copytree(bundle.folder, tmp_path / "model"))


def test_the_papers_loss_weighs_classes_and_adds_a_tenth_of_each_nested_nodes(corpus, tmp_path, monkeypatch):
    small = {"network.widths": (8, 8, 8), "network.dropout": 0, "preprocessing.crop_voxels": 256, "steps": 1}
    recipe, losses = PRESETS["pointnest-paper"].with_voxels(1).changed(small), []
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # so that both sides use float32
    train(corpus, recipe, tmp_path, on_step=lambda _, loss: losses.append(loss))
    torch.manual_seed(recipe.seed)
    batch, of_points, of_voxels, _ = StepDataset(corpus, recipe)[0]
    logits, side_logits = batch.logits(Segmenter(recipe.network, recipe.preprocessing, len(corpus.classes)))
    weights = [1 / (points / sum(corpus.class_points()) + 0.02) for points in corpus.class_points()]

    def weighted(rows, masks):
        labelled = [(row, int(mask.int().argmax())) for row, mask in zip(rows, masks, strict=True) if mask.any()]
        return sum(-weights[label] * row.log_softmax(0)[label].item() for row, label in labelled) / len(labelled)

    def own_labels(level):  # a survivor is one of the finest voxels
        return of_voxels[torch.cdist(batch.levels.positions[level], batch.levels.positions[0], p=1).argmin(1)]

    assert [level for level, _ in side_logits] == [0, 1, 0]
    expected = weighted(logits, of_points) + 0.1 * sum(weighted(rows, own_labels(level)) for level, rows in side_logits)
    assert losses == [pytest.approx(expected, rel=1e-3)]


def test_the_papers_schedules():
    nest, pyramid = PRESETS["pointnest-paper"], PRESETS["pyramid-point-paper"]
    assert [learning_rate(nest, step) for step in (0, 499, 500, 1000)] == pytest.approx([0.01, 0.01, 0.0095, 0.009025])
    assert learning_rate(pyramid, 100 * 500) == pytest.approx(0.001)


def test_settings_are_read_as_typed_and_checked():
    recipe = tiny_recipe(1).changed(
        parse_settings(["Network.Nested = False", "optimizer=SGD", "network.widths=[8, 8]"])
    )
    assert (recipe.network.nested, recipe.optimizer, recipe.preprocessing.levels) == (False, "sgd", 2)
    for setting, cause in (("network.nest=false", "nest: unknown name"), ("a.b=1", "no setting 'a.b'"), ("x", "NAME=")):
        with pytest.raises(BadOptionError, match=cause):
            recipe.changed(parse_settings([setting]))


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
        read_corpus(write_manifest(tmp_path, **change), SETTINGS)
