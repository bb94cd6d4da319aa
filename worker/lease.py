"""Renewing the lease on a job or a task while it runs."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from api_schemas.report import Stage
from jobstore.database.queue import JobQueue
from jobstore.database.rows import JobRow, TaskRow
from jobstore.logs import log_job
from tilelabel.runtime.progress import OnProgress

HEARTBEAT_SECONDS = 0.25


class JobLostError(Exception):
    """The job was removed, or another worker took it over."""


@contextmanager
def hold(queue: JobQueue, row: JobRow | TaskRow) -> Iterator[OnProgress]:
    """Renew the lease from a thread. The progress callback raises JobLostError once the job is no longer ours."""
    finished = threading.Event()
    lost = threading.Event()
    latest: tuple[Stage, int] = (row.stage or "inspect", 0)

    def send_heartbeats() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            try:
                if not queue.heartbeat(row, *latest):
                    lost.set()
            except OperationalError as error:
                log_job(row.job_id, "missed a heartbeat", logging.WARNING, cause=str(error.orig))

    def on_progress(stage: Stage, percent: float) -> None:
        nonlocal latest
        if lost.is_set():
            raise JobLostError
        latest = stage, int(percent)

    thread = threading.Thread(target=send_heartbeats, daemon=True)
    thread.start()
    try:
        yield on_progress
    finally:
        finished.set()
        thread.join()
