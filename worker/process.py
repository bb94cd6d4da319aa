"""The worker process. Jobs run in a child of it, so a crash in native code costs one attempt at one job."""

import logging
import mmap
import os
import socket
import threading
import time
import warnings
from contextlib import closing

from celery import Celery, signals
from celery.exceptions import SecurityWarning
from celery.worker import state
from sqlalchemy.exc import OperationalError

from jobstore.settings import Settings
from jobstore.table import JobTable
from tilelabel.errors import BadFileError
from worker.broker import RUN_JOBS, create_celery, wake_worker

SWEEP_SECONDS = 2

logger = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    """Work until stopped. One job runs at a time, on all cores."""
    JobTable(settings).close()  # a data folder that cannot be used should stop us here
    app = create_celery(settings)
    stopping = mmap.mmap(-1, 1)  # a flag that the forked child shares, with no lock to be left held

    def run_jobs() -> None:
        from worker import jobs  # in the child only: neither CUDA nor a pool of threads survives a fork

        jobs.run_jobs(settings, lambda: bool(stopping[0]))

    def take_no_more_jobs(**_: object) -> None:
        stopping[0] = True

    def start_sweeping(**_: object) -> None:
        threading.Thread(target=_sweep, args=(app, settings), daemon=True).start()

    app.task(run_jobs, name=RUN_JOBS)
    signals.worker_ready.connect(start_sweeping, weak=False)
    signals.worker_shutting_down.connect(take_no_more_jobs, weak=False)
    logging.getLogger("celery").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about root and pickle; we accept only JSON
    name = f"tilelabel-{os.getpid()}@{socket.gethostname()}"
    flags = ["--concurrency=1", "--loglevel=INFO", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.worker_main(["--quiet", "worker", f"--hostname={name}", *flags])


def _sweep(app: Celery, settings: Settings) -> None:
    """While idle, look for jobs whose message was lost or whose worker died."""
    wake_worker(app)  # so that the child warms up before the first job
    while True:
        time.sleep(SWEEP_SECONDS)
        try:
            if not state.reserved_requests:
                with closing(JobTable(settings)) as table:  # a connection must not stay open across a fork
                    if table.has_work():
                        wake_worker(app)
        except (BadFileError, OperationalError) as error:
            logger.warning("The job table cannot be read: %s", error)
