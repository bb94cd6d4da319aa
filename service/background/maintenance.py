"""What the service does between requests. Any number of API processes may do it at once."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jobstore.database.garbage import collect_garbage
from jobstore.files.scratch import remove_dead_scratch
from jobstore.logs import log_job
from jobstore.store import JobStore
from service.background.webhooks import deliver_next_webhook

WEBHOOK_SECONDS, WEBHOOK_THREADS, CLEAN_UP_SECONDS = 1, 4, 60

logger = logging.getLogger(__name__)


@contextmanager
def running_maintenance(store: JobStore) -> Iterator[None]:
    stopping = threading.Event()

    def repeat(routine: Callable[[JobStore], bool], seconds: float) -> None:
        while not stopping.is_set():
            try:
                has_more = routine(store)
            except Exception as error:  # whatever is down may come back
                logger.warning("%s failed: %r", routine.__name__, error)
                has_more = False
            stopping.wait(0 if has_more else seconds)

    senders = WEBHOOK_THREADS if store.settings.outbound_hosts else 1  # one, to give up those from before
    for routine in [(clean_up, CLEAN_UP_SECONDS), *[(deliver_next_webhook, WEBHOOK_SECONDS)] * senders]:
        threading.Thread(target=repeat, args=routine, daemon=True).start()  # each is safe to cut short
    try:
        yield
    finally:
        stopping.set()


def clean_up(store: JobStore) -> bool:
    """True if more may be waiting."""
    remove_dead_scratch(store.settings)
    store.steps.clear_up(store.files)
    for upload in store.uploads.remove_abandoned():
        store.files.remove(upload.id)
    days = store.settings.retention_days
    expired = store.jobs.remove_finished(days * 86400) if days else []
    for job in expired:
        store.files.remove(job.id)
        log_job(job.id, "expired")
    collect_garbage(store.sessions, store.files)
    return bool(expired)
