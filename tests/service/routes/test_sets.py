import io
import shutil
from contextlib import ExitStack

import laspy
import numpy as np
import pytest

from tests.support.clouds import assert_same, cut_up
from tests.support.servers import detail, run_cli, running, serving, wait_for
from tests.support.web_server import web_server


@pytest.fixture(scope="module")
def quarters(county, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quarters") / "in"
    return folder, cut_up(county, folder, 2)


def post_set(service, files=(), headers=None, **fields):
    with ExitStack() as stack:
        parts = [("file", (path.name, stack.enter_context(path.open("rb")))) for path in files]
        parts += [(name, (None, text)) for name, texts in fields.items() for text in np.atleast_1d(texts).tolist()]
        return service.http.post("/v1/sets", files=parts, headers=headers)


def test_a_set_of_files_and_urls_gets_the_labels_of_the_uncut_tile_and_a_bad_tile_fails_alone(
    production, quarters, labelled_county, tmp_path
):
    (folder, masks), whole = quarters, laspy.read(labelled_county)
    *sent, linked = masks
    (bad := tmp_path / "bad.las").write_text("no points")
    with web_server() as web:
        web.answers[f"/{linked}"] = [(200, (folder / linked).read_bytes()), (403, b"")]  # as a signed URL expires
        settings = {"outbound_hosts": web.url.removeprefix("http://"), "region_points": 40_000, **production}
        with serving(tmp_path, **settings) as service:
            files, fields = [bad, *(folder / name for name in sent)], {"url": f"{web.url}/{linked}", "confidence": "1"}
            job, again = (
                post_set(service, files, {"Idempotency-Key": "k"}, **fields).headers["location"] for _ in "12"
            )
            state = service.wait(job)
            assert (again, state["status"], state["tiles"]) == (job, "failed", 5)
            assert state["error"].startswith("1 of 5 tiles failed. The first: bad.las is not a point cloud")
            failed, *tiles = service.http.get(f"{job}/tiles").json()["jobs"]
            assert (failed["status"], [tile["filename"] for tile in tiles]) == ("failed", list(masks))
            for tile in tiles:
                result = laspy.read(io.BytesIO(service.result(f"/v1/jobs/{tile['id']}")))
                assert np.array_equal(result.confidence, whole.confidence[masks[tile["filename"]]])
            assert [each["id"] for each in service.http.get("/v1/jobs").json()["jobs"]] == [state["id"]]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("sets")) as started:
        yield started


def test_the_command_sends_a_folder_as_a_set_and_leaves_nothing_behind(service, quarters, labelled_county, tmp_path):
    folder, masks = quarters
    done = run_cli("label", folder, tmp_path / "out", "--confidence", "--server", service.http.base_url)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Tiles: 4 labelled")
    assert_same(tmp_path / "out", masks, laspy.read(labelled_county))
    wait_for(lambda: not list(service.data_dir.glob("jobs/*")))


def test_a_set_pools_its_metrics_and_is_deleted_as_a_whole(service, village, tmp_path):
    masks = cut_up(village, tmp_path / "in", 2)
    job = post_set(service, [tmp_path / "in" / name for name in masks], evaluate="true").headers["location"]
    assert {link["rel"] for link in service.wait(job)["links"]} == {"self", "metrics", "tiles"}
    metrics, page = service.http.get(f"{job}/metrics").json(), service.http.get(f"{job}/tiles?limit=3").json()
    assert metrics["points"] == metrics["evaluation"]["points"] == len(laspy.read(village))
    (last,) = service.http.get(page["links"][0]["href"]).json()["jobs"]
    assert "tiles have the results" in detail(service.http.get(f"{job}/result"), 404)
    assert "as a whole" in detail(service.http.delete(tile := f"/v1/jobs/{last['id']}"), 409)
    assert "it is a set" in detail(service.post_fields(job=job), 422)
    assert service.http.get(f"/ogc/jobs/{job[-32:]}/results").status_code == 200
    service.http.delete(job)
    assert service.http.get(tile).status_code == 404
    wait_for(lambda: not list(service.data_dir.glob("jobs/*")))


def test_a_set_without_tiles_or_with_a_url_that_is_not_allowed_is_refused(service):
    assert "1 to 10,000 tiles" in detail(post_set(service, votes="2"), 422)
    assert post_set(service, url="http://127.0.0.1:1/a.laz").status_code == 422


def test_a_tile_whose_input_is_lost_fails_alone(village, tmp_path):
    with serving(tmp_path, "--no-worker") as service:
        job = post_set(service, [village, village]).headers["location"]
        shutil.rmtree(service.data_dir / "jobs" / service.http.get(f"{job}/tiles").json()["jobs"][0]["id"])
        with running(tmp_path / "worker.log", "worker", data_dir=service.data_dir, lease_seconds=2, max_attempts=2):
            assert (
                service.wait(job)["error"] == "1 of 2 tiles failed. The first: its input is missing from the file store"
            )
