import json

import laspy
import numpy as np
import pytest
from matplotlib.image import imread

import tilelabel
from api_schemas.model_card import NO_LABEL
from api_schemas.options import LabelOptions
from model_export.data.class_map import ClassMap, read_class_map
from model_export.data.finding import split_clouds
from model_export.presets import PRESETS
from model_export.simulation.simulator import simulate
from model_export.training.plan import Request, plan
from tests.support.clouds import classes_of, make_las, write_las, write_ply, xyz_columns
from tests.support.corpora import TINY
from tests.support.servers import run_cli, serving
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats.opening import open_cloud
from tilelabel.geometry.attributes import as_channels
from tilelabel.labels.class_rules import ClassRules, reference_table

LAWN = np.random.default_rng(0).uniform(0, (60, 40, 0.2), (6000, 3))
TWO = {"lawn": [2], "path": [11]}
STRIPES = np.where(LAWN[:, 1] % 10 < 5, 2, 11)


def planned(data, classes=TWO, **options):
    warnings = []
    return *plan(Request(data, ClassMap.model_validate(classes), **options), warnings.append), warnings


def painted(seed):
    """Flat land whose classes show only in colour and intensity. Their codes mean other things in ASPRS."""
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(0, (60, 60, 0.1), (20_000, 3))
    kind = (xyz[:, 0] // 7 + xyz[:, 1] // 9 + seed).astype(int) % 3
    las = make_las(xyz, np.array([1, 5, 7])[kind], point_format=7)
    las.red, las.green = 257 * (60 + 150 * (kind == 1)), 257 * rng.integers(40, 200, len(kind))
    las.intensity = 300 + 400 * (kind == 2) + rng.integers(100, size=len(kind))
    return las


@pytest.fixture(scope="module")
def trained_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for seed, name in enumerate(["Train/a.LAZ", "Train/more/b.las", "val/c.laz"]):
        (folder / name).parent.mkdir(exist_ok=True)
        painted(seed).write(folder / name)
    (folder / "classes.json").write_text(json.dumps({"grass": 1, "brick $x^$": [5], "paint": [7]}), "utf-16")
    settings = [f"--set={name}={json.dumps(value)}" for name, value in TINY.items()]
    flags = ["--classes", folder / "classes.json", "--attributes", "Color, intensity", "--steps", 150, *settings]
    result = run_cli("train", folder, folder / "models/mine", *flags)
    assert result.returncode == 0, result.stderr
    return folder, result


def test_training_reports_progress_scores_and_curves(trained_model):
    folder, result = trained_model
    history = json.loads((folder / "models/mine/history.json").read_text())
    assert [each["step"] for each in history] == list(range(15, 151, 15))
    assert history[-1]["validation"]["points"] == 20_000
    assert history[0]["validation"]["mean_iou"] < 0.95 < history[-1]["validation"]["mean_iou"]
    assert "step 75 of 150" in result.stderr
    assert "7 paint" in result.stdout
    assert imread(folder / "models/mine/curves.png").std() > 0


def test_the_model_writes_the_users_codes_and_names(trained_model, tmp_path):
    folder, _ = trained_model
    report = tilelabel.label(folder / "val/c.laz", tmp_path / "out.laz", model=folder / "models/mine", evaluate=True)
    assert [(row.code, row.name) for row in report.classes] == [(1, "grass"), (5, "brick $x^$"), (7, "paint")]
    assert report.evaluation.points == 20_000  # 7 is not kept as noise
    assert report.evaluation.mean_iou > 0.95
    assert not report.warnings


def test_attributes_give_the_same_labels_in_any_order_and_format(trained_model, tmp_path):
    las, model, order = painted(5), trained_model[0] / "models/mine", np.random.default_rng(0).permutation(20_000)
    las.write(tmp_path / "in.las")
    columns = xyz_columns(las.xyz) | {
        name.title(): (las[name] // 257).astype("u1") for name in ("red", "green", "blue")
    }
    columns["scalar_Intensity"] = np.array(las.intensity, np.float32)
    write_ply(tmp_path / "in.ply", {name: values[order] for name, values in columns.items()})
    for name in ("las", "ply"):
        tilelabel.label(tmp_path / f"in.{name}", tmp_path / f"out.{name}", model=model)
    assert np.array_equal(classes_of(tmp_path / "out.las")[order], classes_of(tmp_path / "out.ply"))


def test_the_service_takes_the_model_and_refuses_a_file_without_its_attributes(trained_model, tmp_path):
    folder, _ = trained_model
    with serving(tmp_path, models_dir=folder / "models") as service:
        job = service.label(folder / "val/c.laz", tmp_path / "out.laz", model="mine", evaluate=True)
        assert service.http.get(f"{job}/metrics").json()["evaluation"]["mean_iou"] > 0.95
        refused = service.post(write_las(tmp_path / "grey.las", LAWN), model="mine")
        assert (refused.status_code, "has no colour" in refused.text) == (422, True)
    with pytest.raises(BadFileError, match=r"colour of .* is zero at every point"):
        tilelabel.label(
            write_las(tmp_path / "a.las", LAWN, point_format=7), tmp_path / "b.las", model=folder / "models/mine"
        )


@pytest.mark.parametrize(("dtype", "full"), [("u1", 255), ("u2", 255), ("u2", 65535), ("f4", 1), ("f4", 255)])
@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_colour_is_read_in_any_range(tmp_path, dtype, full, encoding):
    expected = np.array([[0, 0, 0], [255, 255, 255], [51, 0, 204]])
    colours = dict(zip(("red", "green", "blue"), (expected.T * full / 255).astype(dtype), strict=True))
    (chunk,) = open_cloud(write_ply(tmp_path / "a.ply", xyz_columns(LAWN[:3]) | colours, encoding)).chunks(["colour"])
    settings = PRESETS["pointnest-small"].changed({"preprocessing.attributes": ["colour"]}).preprocessing
    assert np.array_equal(as_channels(chunk.attributes, 3, settings), expected)


@pytest.mark.parametrize(
    ("classes", "written"),
    [
        ({"a": [9, 2], "b": 7, "ignore": [0]}, [(9, False), (7, False)]),
        (
            {"car": [1501], "Ground": [1200], "pole": [1103], "c": [64]},
            [(65, False), (2, False), (66, False), (64, False)],
        ),
        ({"plants": [3, 4, 5], "noise": [18, 7], "a": 0, "b": 2}, [(5, True), (7, True), (23, False), (2, False)]),
        ({"plants": [3, 4, 5], "a": 6}, [(3, False), (6, False)]),
        ({"plants": [3, 4, 5], "a": {"codes": [2], "write": 3}}, [(4, False), (3, False)]),
        ({"plants": {"codes": [3, 4, 5], "write": 20}, "a": [20]}, [(20, False), (23, False)]),
    ],
)
def test_the_codes_that_classes_are_written_as(classes, written):
    assert [(each.code, each.by_height) for each in ClassMap.model_validate(classes).classes()] == written


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": [1], "b": [1, 2]}', "code 1 stands for two classes"),
        ('{"a": [1], "a": [2], "b": [3]}', "'a' is listed twice"),
        ('{"a": [1], "A ": [2]}', "two classes are named 'a'"),
        ('{"a": [1], "ignore": [2]}', "2 to 64 classes"),
        ('{"a": [1], "b": [70000]}', "b.codes.0"),
        ('{"a": [1], "b": [2],}', "line 1"),
        ("[" * 100_000, "recursion"),
    ],
    ids=range(7),
)
def test_a_bad_class_map_is_named(tmp_path, text, cause):
    (tmp_path / "classes.json").write_text(text)
    with pytest.raises(BadFileError, match=cause):
        read_class_map(tmp_path / "classes.json")


@pytest.mark.parametrize(
    ("classes", "options", "cause"),
    [
        (TWO | {"pond": [9]}, {}, r"no training point is of the class 'pond'.*2 \([\d,]+ points\), 11"),
        ({"lawn": [2], "gate": [40], "ignore": []}, {}, r"a\.las has codes that the class map does not know: 11 "),
        (TWO, {"attributes": ("colour",)}, r"a\.las has no colour"),
        (TWO, {"attributes": ("intensity",)}, r"a\.las has no intensity: it is zero"),
        (TWO | {"gate": [40]}, {}, "'gate' lie in the held-out strips"),
        (TWO, {"preset": "pointnest-airborne"}, "needs a corpus manifest"),
    ],
)
def test_what_is_wrong_with_the_data_is_named_before_training(tmp_path, classes, options, cause):
    write_las(tmp_path / "a.las", LAWN, classes=np.where(LAWN[:, 0] > 59, 40, STRIPES))
    with pytest.raises((BadFileError, BadOptionError), match=cause):
        planned(tmp_path, classes, **options)


def test_unknown_and_absent_codes_are_named_and_a_strip_is_held_out(tmp_path):
    write_las(tmp_path / "a.las", LAWN, classes=np.where(np.arange(6000) < 25, 40, STRIPES))
    _, corpus, (unknown, absent) = planned(tmp_path, {"lawn": [2, 22], "path": [11]})
    assert unknown.endswith("40 (25 points)")
    assert absent.endswith("22")
    assert len(corpus.validation[0].points.xyz) == 600
    assert np.count_nonzero(corpus.validation[0].points.allowed) + sum(corpus.class_points()) == 6000 - 25


def test_no_validation_file_is_trained_on(tmp_path):
    for name in ("a1.las", "a2.las", "b.las"):
        write_las(tmp_path / name, LAWN, classes=STRIPES)
    corpus = planned(tmp_path, validation=tmp_path / "a*")[1]
    assert [[tile.site[-5] for tile in tiles] for tiles in (corpus.tiles, corpus.validation)] == [["b"], ["1", "2"]]
    with pytest.raises(BadFileError, match="none is left"):
        planned(tmp_path, validation=tmp_path)


def test_voxels_and_blocks_are_fitted_to_the_density(tmp_path):
    scan, fitted = simulate(size=60, density=3), []
    for scale in (1, 0.25):
        write_las(tmp_path / "a.las", scan.xyz * scale, classes=np.where(scan.classes == 2, 2, 11))
        settings = planned(tmp_path)[0].preprocessing
        fitted.append((settings.voxel_width, settings.block_size))
    assert fitted == [(1.2, 192), (0.3, 48)]
    assert planned(tmp_path, voxel=0.5)[0].preprocessing.voxel_width == 0.5


@pytest.mark.training
def test_a_reference_is_read_through_the_class_map(test_data, tmp_path):
    street = test_data / "street"
    flags = ["--classes", street / "classes.json", "--start-from", "pointnest-airborne", "--steps", 60]
    assert run_cli("train", street / "oakland_part2_a[c-h].ply", tmp_path / "run", *flags).returncode == 0
    report = tilelabel.label(
        street / "oakland_part3_ak.ply", tmp_path / "out.las", model=tmp_path / "run", evaluate=True
    )
    assert {row.name for row in report.evaluation.classes} == json.loads((street / "classes.json").read_text()).keys()
    assert report.evaluation.overall_accuracy > 0.85
    assert set(laspy.read(tmp_path / "out.las").classification) <= {2, 5, 6, 14, 64, 65}


def test_a_long_scan_is_cut_into_tiles_and_loses_its_stray_point(tmp_path):
    xyz = np.vstack([*(LAWN + np.array([step, step, 0]) for step in (300_000, 303_000, 306_000)), [0, 0, 0]])
    write_las(tmp_path / "a.las", xyz, classes=np.append(np.tile(STRIPES, 3), 2))
    corpus = planned(tmp_path, voxel=0.3)[1]
    assert (corpus.files, [round(tile.extent[1]) for tile in corpus.tiles]) == (1, [40, 40, 40])
    write_las(tmp_path / "a.las", xyz[:-1] * [4, 1, 1], classes=np.tile(STRIPES, 3))
    with pytest.raises(BadFileError, match="over 8 km from its middle"):
        planned(tmp_path)


@pytest.mark.parametrize(
    ("names", "data", "expected"),
    [
        ("a.las val/b.las test/c.las .Trash/d.las", "", ("a", "b")),
        ("Training/a.las testing/b.las c.las", "", ("a", "b")),
        ("a.las x/b.las x/y/c.LAZ", "**/*.las", ("ab", "")),
        ("survey[2024]/a.las survey2/b.las", "survey[2024]/*.las", ("a", "")),
    ],
)
def test_which_files_are_trained_on(tmp_path, names, data, expected):
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert tuple("".join(path.stem for path in paths) for paths in split_clouds(tmp_path / data, None)) == expected


@pytest.mark.parametrize("field", ["label", "classification"])
def test_a_plys_missing_and_invalid_labels_are_not_class_0(tmp_path, field):
    classes, codes = {"ground": [0], "tree": [1200]}, np.array([0, 1200, -1, 0.5])[np.arange(6000) % 4]
    for name in ("a.ply", "b.ply"):
        write_ply(tmp_path / name, xyz_columns(LAWN) | {field: codes})
    _, corpus, (warning,) = planned(tmp_path, classes, validation=tmp_path / "b.ply")
    assert corpus.class_points() == [1500, 1500]
    assert warning.endswith("negative, fractional or too large (6,000 points)")
    write_ply(tmp_path / "c.ply", xyz_columns(LAWN))
    with pytest.raises(BadFileError, match=r"c\.ply has no labels"):
        planned(tmp_path, classes)


def test_a_reference_counts_only_the_codes_of_the_class_map():
    classes = ClassMap.model_validate({"ground": [0, 2], "other": {"codes": [9], "write": 1}, "ignore": [1]}).classes()
    assert reference_table(ClassRules(classes, LabelOptions()))[[0, 1, 2, 9, 10, NO_LABEL]].tolist() == [
        2,
        0,
        2,
        1,
        0,
        0,
    ]
