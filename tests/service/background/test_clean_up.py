import os

import pytest

from jobstore.database.garbage import remove_unless_claimed
from jobstore.database.rows import GarbageRow, JobRow, UploadRow
from jobstore.files.file_store import StorageError
from jobstore.files.scratch import remove_dead_scratch, scratch_folder
from jobstore.settings import Settings
from service.background.maintenance import clean_up
from tests.support.job_table import add_job, change_all

DAY = 86400


def put_files(store, *ids):
    for job_id in ids:
        with scratch_folder(store.settings) as scratch:
            (scratch / "file").write_bytes(b"points")
            store.files.put(job_id, "upload", scratch / "file")


def kept_after_clean_up(store, *ids):
    def is_kept(job_id):
        try:
            return b"".join(store.files.read(job_id, "upload")) == b"points"
        except StorageError:
            return False

    clean_up(store)
    return list(filter(is_kept, ids))


@pytest.mark.parametrize(("days", "kept"), [(None, ["old", "recent", "waiting"]), (7, ["recent", "waiting"])])
def test_results_go_only_under_a_retention_period(open_store, days, kept):
    store, ids = open_store(retention_days=days), ("old", "recent", "waiting")
    put_files(store, *ids)
    for job_id in ids[:2]:
        add_job(store, job_id)
        store.queue.fail(store.queue.claim(), "ended")
        change_all(store, JobRow, finished=JobRow.finished - 6 * DAY)
    add_job(store, "waiting", created=0)
    assert kept_after_clean_up(store, *ids) == kept
    assert sorted(job.id for job in store.jobs.newest("", 9)) == kept


def test_an_abandoned_upload_goes_and_a_live_one_stays(open_store):
    put_files(store := open_store(), "up", "up2")
    for upload_id in ("up", "up2"):
        store.uploads.add(UploadRow(id=upload_id, owner="", filename="", tus_metadata="", length=9))
        change_all(store, UploadRow, expires=UploadRow.expires - 0.6 * DAY)
    assert kept_after_clean_up(store, "up", "up2") == ["up2"]
    assert store.uploads.count("") == 1


def test_files_that_a_crash_left_go_but_none_that_the_database_never_knew(open_store):
    store, ids = open_store(), ("never queued", "queued", "deleted", "unknown")
    put_files(store, *ids)
    for job_id in ids[:3]:
        remove_unless_claimed(store.sessions, job_id)
    for job_id in ("queued", "deleted"):
        add_job(store, job_id)
    store.jobs.remove(store.jobs.get("", "deleted"))
    assert kept_after_clean_up(store, *ids) == list(ids)
    change_all(store, GarbageRow, due=0)
    assert kept_after_clean_up(store, *ids) == ["queued", "unknown"]


def test_scratch_goes_once_no_process_holds_it(tmp_path):
    with scratch_folder(settings := Settings(data_dir=tmp_path)) as held:
        (dead := held.with_name("dead")).mkdir()
        for folder in (held, dead):
            os.utime(folder, (0, 0))
        remove_dead_scratch(settings)
        assert list(held.parent.iterdir()) == [held]
