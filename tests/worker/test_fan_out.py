import re
import shutil
from collections import Counter

import laspy
import pytest

import tilelabel
from tests.support.servers import running, serving, wait_for

REGIONS = {"region_points": 20_000}


def finished_tasks(*logs):
    return [int(task) for log in logs for task in re.findall(r"finished a task task=(\d+)", log.read_text())]


@pytest.mark.parametrize("kind", ["layers", "legacy", "copc", "las", "ply"])
def test_a_file_in_runs_and_regions_gives_the_same_bytes(county, tmp_path, monkeypatch, kind):
    source = tmp_path / {"las": "in.las", "ply": "in.ply", "copc": "in.copc.laz"}.get(kind, "in.laz")
    las = laspy.read(county)[::4]
    las.classification[::50] = 7
    laspy.convert(las, point_format_id=3 if kind == "legacy" else 6).write(plain := tmp_path / "plain.laz")
    tilelabel.label(plain, source, only_classes="2")
    options = {"reference": source, "only_classes": "2,5,6", "confidence": kind != "layers"}
    whole = tilelabel.label(source, one := tmp_path / f"one.{source.name}", **options)
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 1500)
    monkeypatch.setattr("tilelabel.pipeline.executor.LocalExecutor.region_points", 2000)
    split = tilelabel.label(source, many := tmp_path / f"many.{source.name}", **options)
    assert many.read_bytes() == one.read_bytes()
    assert split.model_dump(exclude={"seconds"}) == whole.model_dump(exclude={"seconds"})


def test_workers_on_other_machines_share_a_file(production, county, labelled_county, tmp_path):
    logs, settings = [tmp_path / "a.log", tmp_path / "b.log"], production | REGIONS | {"threads": 1}
    with (
        serving(tmp_path, "--no-worker", **production) as service,
        running(logs[0], "worker", data_dir=tmp_path / "a", **settings),
        running(logs[1], "worker", data_dir=tmp_path / "b", **settings),
    ):
        for _ in range(10):  # one worker may still be starting
            job = service.submit(county, confidence=True)
            assert service.result(job) == labelled_county.read_bytes()
            if shared := all(f"{job[-32:]} finished a task" in log.read_text() for log in logs):
                break
    assert shared


def test_finished_regions_are_not_computed_again_after_a_crash(county, labelled_county, tmp_path):
    logs = [tmp_path / "before.log", tmp_path / "after.log"]
    with serving(tmp_path, "--no-worker") as service:
        job, settings = service.submit(county, confidence=True), {"data_dir": service.data_dir, **REGIONS}
        with running(logs[0], "worker", lease_seconds=2, threads=1, **settings) as worker:
            wait_for(lambda: len(finished_tasks(logs[0])) >= 5)
            for process in [worker, *worker.children()]:
                process.kill()
        assert service.http.get(job).json()["status"] == "running"
        with running(logs[1], "worker", **settings):
            assert service.result(job) == labelled_county.read_bytes()
            wait_for(lambda: not list(service.data_dir.glob("jobs/*/steps")))
    assert {task for task, times in Counter(finished_tasks(*logs)).items() if times > 1} <= {
        finished_tasks(logs[0])[-1]
    }
    assert min(finished_tasks(logs[1])) >= 5


def test_a_worker_that_is_asked_to_stop_hands_on_the_rest_even_if_its_files_get_lost(county, labelled_county, tmp_path):
    with serving(tmp_path, "--no-worker") as service:
        job, settings = service.submit(county, confidence=True), {"data_dir": service.data_dir, "region_points": 5000}
        with running(log := tmp_path / "worker.log", "worker", threads=1, **settings) as worker:
            wait_for(lambda: len(finished_tasks(log)) >= 3)
            worker.terminate()
            worker.wait(60)
        assert (service.http.get(job).json()["status"], service.http.get(job).json()["attempts"]) == ("accepted", 0)
        shutil.rmtree(next(service.data_dir.glob("jobs/*/steps")))
        with running(log, "worker", **settings):
            assert service.result(job) == labelled_county.read_bytes()
    assert "starts over" in log.read_text()


def test_progress_adds_up_the_tasks_and_delete_leaves_nothing(county, village, tmp_path):
    with serving(tmp_path, region_points=500_000) as service:
        job = service.submit(county, votes=32)
        assert service.wait(job, lambda state: state["progress"] > 15)["stage"] == "infer"
        service.http.delete(job)
        following = service.label(village, tmp_path / "out")
        wait_for(lambda: [path.name for path in service.data_dir.glob("jobs/*")] == [following.split("/")[-1]])


def test_one_task_that_kills_its_workers_ends_the_job(county, tmp_path):
    with serving(tmp_path, region_points=200_000, lease_seconds=2, max_attempts=1) as service:
        job = service.submit(county, votes=32)
        wait_for(lambda: "stage='infer'" in (tmp_path / "serve.log").read_text())
        service.process.children()[0].children()[0].kill()
        assert "worker died" in service.wait(job)["error"]
    assert (tmp_path / "serve.log").read_text().count("stage='infer'") < 15  # of 25 or more
