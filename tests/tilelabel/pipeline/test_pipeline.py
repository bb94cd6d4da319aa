import resource
import shutil

import laspy
import numpy as np
import pytest

import tilelabel
from api_schemas.options import LabelOptions
from model_export.simulation.simulator import ORIGIN, simulate
from tests.support.clouds import classes_of, make_las, write_las, write_ply, xyz_columns
from tilelabel.errors import BadFileError, BadOptionError, ModelError, OutputError
from tilelabel.formats.opening import open_cloud
from tilelabel.inference.onnx_backend import CPU
from tilelabel.pipeline.local import label_cloud
from tilelabel.runtime.resources import Resources


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "labelled.laz"


def test_a_simulated_village_is_labelled_right(village, out):
    before = village.read_bytes()
    report = tilelabel.label(village, out, evaluate=True, merge_vegetation=True, device="cpu")
    assert min(row.iou for row in report.evaluation.classes if row.code in (2, 5, 6)) > 0.85
    assert report.evaluation.overall_accuracy > 0.98
    assert report.evaluation == tilelabel.evaluate(out, village, merge_vegetation=True)
    codes, counts = np.unique(classes_of(out), return_counts=True)
    assert [(row.code, row.points) for row in report.classes] == list(zip(codes, counts, strict=True))
    assert all(0.1 < row.mean_confidence <= 1 for row in report.classes)
    assert (report.provider, report.warnings, village.read_bytes()) == (CPU, [], before)


def test_labels_depend_on_neither_order_nor_resources_nor_input_classes(tmp_path, bundle, monkeypatch):
    scan = simulate(size=120, density=3)
    xyz = scan.xyz - ORIGIN - [60, 60, 0]  # four blocks meet in the middle
    order = np.random.default_rng(0).permutation(len(xyz))
    plain = open_cloud(write_las(tmp_path / "plain.las", xyz))
    shuffled = open_cloud(write_las(tmp_path / "shuffled.laz", xyz[order], classes=scan.classes[order] % 7))
    label_cloud(plain, tmp_path / "a.las", [bundle], LabelOptions(votes=2), resources=Resources(threads=1, memory_mb=1))
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 7000)
    label_cloud(shuffled, tmp_path / "b.laz", [bundle], LabelOptions(votes=2), resources=Resources(threads=3))
    assert np.array_equal(classes_of(tmp_path / "a.las")[order], classes_of(tmp_path / "b.laz"))


def test_vegetation_is_split_by_height_above_ground(village, out):
    tilelabel.label(village, out, vegetation_heights=(6, 10))
    las = laspy.read(out)
    ground = las.xyz[las.classification == 2]
    for code, low, high in [(3, 0, 6), (4, 6, 10), (5, 10, 30)]:
        points = las.xyz[las.classification == code][::20]
        heights = np.array([z - ground[np.hypot(*(ground[:, :2] - (x, y)).T).argmin(), 2] for x, y, z in points])
        assert low - 0.4 < heights.min() < heights.max() < high + 0.4


def test_noise_is_low_or_high_by_its_side_of_the_ground(village, tmp_path, out):
    xyz = laspy.read(village).xyz.copy()
    xyz[:2, 2] += [-40, 300]
    tilelabel.label(write_las(tmp_path / "in.las", xyz), out)
    assert classes_of(out)[:2].tolist() == [7, 18]


def test_withheld_noise_and_overlap_points_keep_their_class(village, tmp_path, out):
    las = laspy.read(village)
    las.classification[:4], las.withheld[3] = [7, 12, 18, 40], True
    las.write(tmp_path / "in.las")
    report = tilelabel.label(tmp_path / "in.las", out, evaluate=True)
    assert classes_of(out)[:4].tolist() == [7, 12, 18, 40]
    assert report.evaluation.points == report.points - 4
    assert next(row for row in report.classes if row.code == 40).mean_confidence is None
    assert report.warnings[0].endswith("kept their class: 4")


@pytest.mark.parametrize(
    "xyz",
    [
        np.zeros((1, 3)),
        np.full((5000, 3), 7.0),
        np.outer(np.arange(2000), [0.5, 0, 0]),
        np.outer(np.arange(2000), [0, 0, 1]),
        np.array([[0, 0, 0], [1, 1, 0], [1e6, 1e6, 9e4]]),
    ],
    ids=["one point", "duplicates", "line", "mast", "stray"],
)
def test_hard_geometry_is_labelled(tmp_path, out, xyz):
    report = tilelabel.label(write_las(tmp_path / "in.las", xyz), out)
    assert sum(row.points for row in report.classes if row.mean_confidence) == len(xyz)


@pytest.mark.parametrize("name", ["in.las", "in.laz", "in.ply"])
def test_an_empty_file_gives_an_empty_result(tmp_path, out, name):
    source, nothing = tmp_path / name, np.zeros((0, 3))
    write_ply(source, xyz_columns(nothing)) if name.endswith("ply") else make_las(nothing).write(source)
    assert tilelabel.label(source, out).warnings == ["the file holds no points"]
    assert len(laspy.read(out).points) == 0


def test_points_that_are_not_numbers_are_left_unclassified(tmp_path):
    source = write_ply(tmp_path / "in.ply", xyz_columns([[0, 0, 0], [np.nan, 0, 0], [0, 0, np.inf]]))
    assert tilelabel.label(source, tmp_path / "out.ply").warnings[0].endswith("were left as class 1: 2")
    assert classes_of(tmp_path / "out.ply")[1:].tolist() == [1, 1]


def test_progress_rises_through_the_stages_to_100(village, out):
    seen = []
    tilelabel.label(village, out, on_progress=lambda stage, percent: seen.append((stage, percent)))
    stages, percents = zip(*seen, strict=True)
    assert list(dict.fromkeys(stages)) == ["inspect", "tile", "infer", "stitch"]
    assert (np.diff(percents) > -1e-9).all()
    assert (percents[0], percents[-1]) == (0, pytest.approx(100))


def test_an_interrupted_write_leaves_an_older_output_as_it_was(village, out):
    def interrupt(stage, percent):
        if percent > 99:
            raise TimeoutError

    out.write_bytes(b"older")
    with pytest.raises(TimeoutError):
        tilelabel.label(village, out, on_progress=interrupt)
    assert [path.read_bytes() for path in out.parent.iterdir()] == [b"older"]


@pytest.mark.parametrize("stage_that_fails", ["tile", "stitch"])
def test_a_full_disk_is_named_and_leaves_nothing(village, out, stage_that_fails):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(stage, percent):
        if stage == stage_that_fails:
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))

    try:
        with pytest.raises(OutputError, match="cannot be written: File too large"):
            tilelabel.label(village, out, on_progress=fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(out.parent.iterdir())


def test_the_input_is_never_the_output(village, out):
    out.symlink_to(village)
    with pytest.raises(OutputError, match="also an input"):
        tilelabel.label(village, out)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"model": "nest"}, ModelError, "unknown model 'nest'.*pointnest-airborne"),
        ({"votes": 0}, BadOptionError, "votes"),
        ({"vote": 2}, BadOptionError, "vote: unknown"),
        ({"vegetation_heights": "2,1"}, BadOptionError, "LOW,HIGH"),
        ({"reference": "absent.laz"}, BadFileError, r"absent\.laz cannot be read"),
    ],
)
def test_bad_options_are_named(village, out, options, error, cause):
    with pytest.raises(error, match=cause):
        tilelabel.label(village, out, **options)
    assert not list(out.parent.iterdir())


def test_a_damaged_bundle_is_named(village, tmp_path, out, bundle):
    broken = shutil.copytree(bundle.folder, tmp_path / "broken")
    (broken / "head.onnx").write_bytes(b"not a graph")
    with pytest.raises(ModelError, match="does not run"):
        tilelabel.label(village, out, model=broken, device="cpu")


@pytest.mark.slow
@pytest.mark.parametrize(("size", "density", "said"), [(1000, 0.02, "about 0.0"), (20, 400, "points per m², and")])
def test_a_density_unlike_the_training_datas_gets_a_warning(tmp_path, out, size, density, said):
    (warning,) = tilelabel.label(write_las(tmp_path / "in.las", simulate(size, density).xyz), out).warnings
    assert said in warning
