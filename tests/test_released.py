"""What release 0.1.0 stored still opens: a service's data folder, a user's bundles and a labelled folder.

The files are in `released/` of the test data, whose README states these promises. Each test works on its own copy.
"""

import hashlib
import json
import shutil
import stat

import pytest

import tilelabel
from tests.support.clouds import classes_of, merged
from tests.support.servers import DATA_FOLDER, run_cli, serving

API_KEY = "tl_example"
MODELS = ["own", "own-pyramid"]
MIN_AGREEMENT = 0.99  # share of the points
REGION_POINTS = 12_000  # as when the running job was split
# By their names in expected.json.
STATUS_OF_FINISHED_JOBS = {"successful": "successful", "set": "successful", "failed": "failed"}


@pytest.fixture
def released(test_data, tmp_path):
    """A writable copy. It keeps the files' times, which the resume notes record."""
    if not (test_data / "released").is_dir():
        pytest.skip("TILELABEL_TEST_DATA has no folder released/")
    copy = shutil.copytree(test_data / "released", tmp_path / "released")
    for path in [copy, *copy.rglob("*")]:
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    return copy


def read_json(path):
    return json.loads(path.read_text())


def agreement(released, model, expected_file):
    """The share of wide.laz on which a model agrees with a stored result, with all vegetation as one class."""
    result = released / "result.laz"
    tilelabel.label(released / "wide.laz", result, model=model)
    return (merged(classes_of(result)) == merged(classes_of(released / expected_file))).mean()


@pytest.mark.parametrize("settings", [{}, {"region_points": REGION_POINTS}], ids=["whole", "split"])
def test_a_data_folder_keeps_its_jobs_and_files_and_finishes_its_unfinished_jobs(released, settings):
    expected = read_json(released / "expected.json")
    job_urls = {name: f"/v1/jobs/{job_id}" for name, job_id in expected["jobs"].items()}
    (released / "service").rename(released / DATA_FOLDER)
    with serving(released, models_dir=released / "models", **settings) as without_key:
        assert without_key.http.get("/v1/jobs").status_code == 401
        service = without_key.with_key(API_KEY)
        for name in ("running", "accepted"):
            assert service.result(job_urls[name]).startswith(b"LASF"), name
        for name, status in STATUS_OF_FINISHED_JOBS.items():
            assert service.http.get(job_urls[name]).json()["status"] == status, name
        for url, digest in expected["sha256"].items():
            assert hashlib.sha256(service.http.get(url).content).hexdigest() == digest, url


@pytest.mark.parametrize("name", MODELS)
def test_a_bundle_chooses_the_classes_that_it_chose_then(released, name):
    assert agreement(released, released / "models" / name, f"{name}.laz") >= MIN_AGREEMENT


@pytest.mark.training
@pytest.mark.parametrize("name", MODELS)
def test_training_starts_from_a_bundle(released, name):
    parent = released / "models" / name
    run = released / "run"
    flags = ["--classes", released / "classes.json", "--start-from", parent, "--steps", 2]
    done = run_cli("train", released / "tiles", run, *flags)
    assert done.returncode == 0, done.stderr
    before = read_json(parent / "card.json")["training"]
    after = read_json(run / "card.json")["training"]
    assert after["earlier_steps"] == before["earlier_steps"] + before["steps"]
    assert tilelabel.label(released / "tiles/a.laz", released / "result.laz", model=run).model == "run"


@pytest.mark.training
def test_a_checkpoint_is_exported_as_the_same_model(released):
    done = run_cli("export", released / "models/own", released / "exported")
    assert done.returncode == 0, done.stderr
    assert agreement(released, released / "exported", "own.laz") >= MIN_AGREEMENT


def test_a_labelled_folder_with_its_notes_is_labelled_again(released):
    summary = tilelabel.label_folder(released / "tiles", released / "labelled", model=released / "models/own")
    assert not summary.failed
    assert sorted(tile.name for tile in summary.tiles) == ["a.laz", "b.laz"]
    for tile in summary.tiles:
        assert len(classes_of(released / "labelled" / tile.name)) == tile.report.points
