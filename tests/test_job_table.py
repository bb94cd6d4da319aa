import time
from concurrent.futures import ThreadPoolExecutor

from api_schemas.job import JobOptions
from jobstore.settings import Settings
from jobstore.table import JobTable

BRIEF = 0.001  # seconds


def table_with_jobs(folder, count, **settings):
    table = JobTable(Settings(data_dir=folder, **settings))
    for number in range(count):
        table.add(f"job{number:02}", "tile.laz", None, JobOptions(), "laz")
    return table


def test_each_job_is_claimed_once_and_oldest_first(tmp_path):
    table = table_with_jobs(tmp_path, 40)
    with ThreadPoolExecutor(4) as pool:
        claims = list(pool.map(lambda _: [job.id for job in iter(table.claim, None)], range(4)))
    assert sorted(job for ids in claims for job in ids) == [f"job{number:02}" for number in range(40)]
    assert all(ids == sorted(ids) for ids in claims)


def test_a_silent_worker_loses_its_job(tmp_path):
    table = table_with_jobs(tmp_path, 1, lease_seconds=BRIEF)
    silent = table.claim()
    time.sleep(10 * BRIEF)
    successor = table.claim()
    table.fail(silent, "too late")
    assert not table.heartbeat(silent, "infer", 50)
    assert table.heartbeat(successor, "tile", 10)


def test_a_job_that_outlives_its_workers_fails(tmp_path):
    table = table_with_jobs(tmp_path, 1, lease_seconds=BRIEF, max_attempts=2)
    for _ in range(2):
        assert table.claim()
        time.sleep(10 * BRIEF)
    assert table.claim() is None
    assert "worker died" in table.get("job00").error


def test_a_released_job_costs_no_attempt(tmp_path):
    table = table_with_jobs(tmp_path, 1)
    table.release(table.claim())
    assert table.claim().attempts == 1
