import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from jobstore.database.deliveries import MAX_DELIVERIES, claim_delivery, record_delivery
from jobstore.database.jobs import MAX_YIELD_SECONDS
from jobstore.database.rows import Base, JobRow
from jobstore.settings import Settings
from jobstore.store import JobStore
from tests.support.job_table import add_job, change_all
from tests.support.servers import run_cli
from tilelabel.errors import BadOptionError

BRIEF = 0.002  # seconds


def test_the_migrations_give_the_schema_that_the_code_declares(open_store):
    with open_store().engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_processes_that_start_together_migrate_once(open_store):
    where = Settings().model_dump(include={"data_dir", "database_url"}, exclude_none=True)
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda name: run_cli("keys", "create", name, **where), "abc"))
    assert [run.stderr for run in runs] == [""] * 3
    with closing(JobStore(Settings())) as store:
        assert [key.name for key in store.keys.all()] == ["a", "b", "c"]


def test_a_later_version_s_database_is_refused(open_store):
    with open_store().engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(BadOptionError, match="later version"):
        open_store()


def test_each_job_is_claimed_once_and_equal_ones_oldest_first(open_store):
    store, ids = open_store(), [f"job{number:02}" for number in range(40)]
    for job_id in ids:
        add_job(store, job_id)
    with ThreadPoolExecutor(4) as pool:
        claims = list(pool.map(lambda _: [job.id for job in iter(store.queue.claim, None)], range(4)))
    assert sorted(job for each in claims for job in each) == ids
    assert all(each == sorted(each) for each in claims)


def test_a_small_job_passes_a_large_one_until_that_has_waited_an_hour(open_store):
    store = open_store()
    add_job(store, "old and large", 10**10)
    change_all(store, JobRow, rank=JobRow.rank - MAX_YIELD_SECONDS)
    add_job(store, "large", 10**8)
    add_job(store, "small", 10**5)
    assert [job.id for job in iter(store.queue.claim, None)] == ["old and large", "small", "large"]


def test_a_claim_for_small_jobs_takes_only_jobs_that_are_known_to_be_small(open_store):
    store = open_store(small_job_points=100)
    for job_id, work in {"large": 100, "unknown": None, "small": 99}.items():
        add_job(store, job_id, work)
    assert store.queue.claim(small_only=True).id == "small"
    assert not store.queue.has_work(small_only=True)


def test_a_silent_worker_loses_its_job(open_store):
    add_job(store := open_store(lease_seconds=BRIEF))
    silent = store.queue.claim()
    time.sleep(10 * BRIEF)
    successor = store.queue.claim()
    assert not store.queue.fail(silent, "too late")
    assert not store.queue.heartbeat(silent, "infer", 50)
    assert store.queue.heartbeat(successor, "tile", 10)


def test_a_job_that_outlives_its_workers_fails(open_store):
    add_job(store := open_store(lease_seconds=BRIEF, max_attempts=2))
    for _ in range(2):
        assert store.queue.claim()
        time.sleep(10 * BRIEF)
    assert store.queue.claim() is None
    assert "worker died" in store.jobs.get("", "job").error


def test_a_released_job_costs_no_attempt_and_waits_out_its_pause(open_store):
    add_job(store := open_store())
    store.queue.release(first := store.queue.claim())
    second = store.queue.claim()
    assert second.attempts == 1
    assert not store.queue.heartbeat(first, "infer", 50)
    store.queue.release(second, pause=600)
    assert store.queue.claim() is None


def test_an_idempotency_key_is_taken_once_for_each_owner(open_store):
    store = open_store()
    assert [add_job(store, str(n), owner=owner, idempotency_key="k") for n, owner in enumerate("aab")] == [1, 0, 1]


def test_a_webhook_is_due_when_its_job_ends_and_is_given_up_at_last(open_store):
    add_job(store := open_store(), webhook="pending", webhook_secret="secret")
    assert claim_delivery(store.sessions) is None
    store.queue.fail(store.queue.claim(), "bad file")
    for _ in range(MAX_DELIVERIES):
        job = claim_delivery(store.sessions)
        assert claim_delivery(store.sessions) is None
        record_delivery(store.sessions, job, was_delivered=False)
        change_all(store, JobRow, webhook_due=0)
    assert claim_delivery(store.sessions) is None
    job = store.jobs.get("", "job")
    assert (job.webhook, job.webhook_secret) == ("failed", None)
