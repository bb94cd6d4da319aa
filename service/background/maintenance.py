"""The threads that deliver webhooks and clean up. Any number of API processes may run them at once."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jobstore.database.garbage import collect_garbage
from jobstore.files.scratch import remove_dead_scratch
from jobstore.logs import log_job
from jobstore.store import JobStore
from service.background.webhooks import deliver_next_webhook

CLEAN_UP_INTERVAL_SECONDS = 60
WEBHOOK_INTERVAL_SECONDS = 1
WEBHOOK_THREADS = 4
_SECONDS_PER_DAY = 86_400

Routine = Callable[[JobStore], bool]  # returns True if more work may be waiting

logger = logging.getLogger(__name__)


@contextmanager
def running_maintenance(store: JobStore) -> Iterator[None]:
    """Run the background threads for the length of the block."""
    stopping = threading.Event()

    def start(routine: Routine, interval_seconds: float) -> None:
        # A daemon thread, since each routine is safe to interrupt.
        threading.Thread(target=_repeat, args=(routine, store, interval_seconds, stopping), daemon=True).start()

    start(clean_up, CLEAN_UP_INTERVAL_SECONDS)
    # Without outbound hosts, one thread still has to fail the webhooks that earlier settings allowed.
    webhook_threads = WEBHOOK_THREADS if store.settings.outbound_hosts else 1
    for _ in range(webhook_threads):
        start(deliver_next_webhook, WEBHOOK_INTERVAL_SECONDS)
    try:
        yield
    finally:
        stopping.set()


def clean_up(store: JobStore) -> bool:
    """Remove leftover files, abandoned uploads and a batch of expired jobs. Returns True if more may be waiting."""
    remove_dead_scratch(store.settings)
    store.tasks.clear_up(store.files)
    for upload in store.uploads.remove_abandoned():
        store.files.remove(upload.id)

    retention_days = store.settings.retention_days
    expired = store.jobs.remove_finished(retention_days * _SECONDS_PER_DAY) if retention_days else []
    for job in expired:
        store.files.remove(job.id)
        log_job(job.id, "expired")

    collect_garbage(store.sessions, store.files)
    return bool(expired)


def _repeat(routine: Routine, store: JobStore, interval_seconds: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            has_more = routine(store)
        except Exception as error:  # whatever is down may come back
            logger.warning("%s failed: %r", routine.__name__, error)
            has_more = False
        if not has_more:
            stopping.wait(interval_seconds)
