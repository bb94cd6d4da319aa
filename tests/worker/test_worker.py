import shutil
import signal

import pytest
import redis

from tests.support.servers import alive, running, serving, wait_for

SLOW = {"votes": 6}


def inferring(job):
    return job["stage"] == "infer"


def test_progress_follows_the_work_and_delete_cancels_it(county, village, tmp_path):
    with serving(tmp_path) as service:
        job = service.submit(county, votes=32)
        first = service.wait(job, inferring)["progress"]
        assert service.http.get(f"{job}/result").status_code == 409
        assert service.wait(job, lambda state: state["progress"] > first)["progress"] < 100
        cancelled = service.http.delete(job).json()["id"]
        following = service.label(village, tmp_path / "out")
        assert [path.name for path in service.data_dir.glob("jobs/*")] == [following.split("/")[-1]]
    assert f"Job {cancelled} was removed" in (tmp_path / "serve.log").read_text()


def test_a_crash_fails_one_job_and_the_next_one_runs(county, village, tmp_path):
    with serving(tmp_path, lease_seconds=3, max_attempts=1, small_job_points=0) as service:
        job = service.submit(county, **SLOW)
        service.wait(job, inferring)
        (worker,) = service.process.children()
        worker.children()[0].kill()
        service.label(village, tmp_path / "out")
        assert "worker died" in service.wait(job)["error"]


def test_a_killed_worker_is_replaced_and_its_job_finished(county, tmp_path):
    with serving(tmp_path, lease_seconds=3) as service:
        job = service.submit(county, **SLOW)
        service.wait(job, inferring)
        service.process.children()[0].kill()
        assert service.wait(job)["status"] == "successful"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_stopping_the_service_stops_its_worker_and_loses_no_job(county, tmp_path, stop):
    with serving(tmp_path, threads=1) as service:
        job = service.submit(county, votes=20)  # must outlast the shutdown
        service.wait(job, inferring)
        workers = service.process.children(recursive=True)
        service.process.send_signal(stop)
        service.process.wait(60)
        wait_for(lambda: not alive(workers))
    with serving(tmp_path, "--no-worker") as service:
        assert service.http.get(job).json()["status"] == "accepted"
        with running(tmp_path / "worker.log", "worker", "--data-dir", service.data_dir):
            assert service.wait(job)["status"] == "successful"


def test_a_worker_that_is_asked_to_stop_finishes_its_job_and_takes_no_other(county, tmp_path):
    with serving(tmp_path, "--no-worker") as service:
        jobs = [service.submit(county, **SLOW) for _ in range(2)]
        with running(tmp_path / "worker.log", "worker", data_dir=service.data_dir, small_job_points=0) as worker:
            service.wait(jobs[0], inferring)
            worker.terminate()
            worker.wait(120)
        assert [service.http.get(job).json()["status"] for job in jobs] == ["successful", "accepted"]


def test_a_worker_ends_when_all_of_its_processes_are_asked_to(village, tmp_path):
    with (
        serving(tmp_path, "--no-worker") as service,
        running(tmp_path / "worker.log", "worker", data_dir=service.data_dir, small_job_points=0) as worker,
    ):
        service.label(village, tmp_path / "out")
        for process in [worker, *worker.children()]:
            process.terminate()
        assert worker.wait(60) == 0


def test_a_small_job_runs_beside_a_large_one(county, village, labelled_village, tmp_path):
    with serving(tmp_path, threads=1) as service:
        large = service.submit(county, votes=32)
        service.wait(large, inferring)
        assert service.result(service.submit(village)) == labelled_village
        assert service.http.get(large).json()["status"] == "running"


def test_workers_share_nothing_with_the_api_but_postgresql_redis_and_s3(
    production, village, labelled_village, tmp_path
):
    queue = redis.Redis.from_url(production["redis_url"])
    with serving(tmp_path, "--no-worker", **production) as service:
        job = service.submit(village, reference=village)
        wait_for(lambda: queue.llen("tilelabel") == 1)
        with running(tmp_path / "worker.log", "worker", data_dir=tmp_path / "elsewhere", **production):
            assert service.result(job) == labelled_village
            wait_for(lambda: queue.llen("tilelabel") == 0)
        assert service.http.get(f"{job}/metrics").json()["evaluation"]["overall_accuracy"] > 0.95
        assert service.http.get(f"{job}/result", headers={"Range": "bytes=1-3"}).content == b"ASF"
    assert [path for path in tmp_path.glob("*/**/*") if path.is_file()] == []


def test_a_job_waits_while_its_file_is_out_of_reach(village, labelled_village, tmp_path):
    with serving(tmp_path, "--no-worker") as service:
        job = service.submit(village)
        (service.data_dir / "jobs").rename(tmp_path / "unmounted")
        with running(tmp_path / "worker.log", "worker", data_dir=service.data_dir, lease_seconds=2, max_attempts=1):
            waiting = service.wait(job, lambda state: state["warnings"])
            assert (waiting["status"], waiting["error"]) == ("accepted", None)
            (tmp_path / "unmounted").rename(service.data_dir / "jobs")
            assert service.result(job) == labelled_village


def test_a_broken_model_fails_its_job_without_showing_a_path(bundle, village, tmp_path):
    broken = shutil.copytree(bundle.folder, tmp_path / "secret models" / "broken")
    (broken / "backbone.onnx").write_bytes(b"nonsense")
    with serving(tmp_path, models_dir=broken.parent, backend="onnx") as service:
        error = service.wait(service.submit(village, model="broken"))["error"]
    assert error.startswith("the model 'broken' does not run")
    assert not any(part in error for part in ("/", "secret", "models"))
