"""The worker process. Jobs run in a child of it, so a crash in native code costs one attempt at one job."""

import logging
import mmap
import os
import socket
import threading
import time
import warnings
from collections.abc import Callable

from celery import Celery, signals
from celery.exceptions import SecurityWarning
from celery.worker import state

from jobstore.files.scratch import remove_dead_scratch
from jobstore.logs import configure_logging
from jobstore.settings import Settings
from jobstore.store import JobStore, migrated_store
from worker.broker import RUN_JOBS, create_celery, wake_worker
from worker.children import STOP_SECONDS, start_child

SWEEP_SECONDS = 2

logger = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    """Work until stopped. One job runs at a time, on all cores, and small ones may run beside it."""
    configure_logging(settings)
    app = create_celery(settings)
    # One-byte flags that the forked child shares. They have no lock that a killed child could leave held.
    stopping = mmap.mmap(-1, 1)
    busy = mmap.mmap(-1, 1)

    def is_stopping() -> bool:
        return bool(stopping[0])

    def run_jobs() -> None:
        from worker import jobs  # in the child only: neither CUDA nor a pool of threads survives a fork

        try:
            busy[0] = True
            jobs.run_jobs(settings, is_stopping, lambda: wake_worker(app))
        finally:
            busy[0] = False

    def take_no_more_jobs(**_: object) -> None:
        stopping[0] = True

    def watch() -> None:
        _sweep(app, store, is_stopping)
        while busy[0]:
            time.sleep(0.2)
        time.sleep(STOP_SECONDS)
        os._exit(0)  # Celery's shutdown can hang if the child was signalled too, as systemd does by default

    def start_watching(**_: object) -> None:
        threading.Thread(target=watch, daemon=True).start()

    app.task(run_jobs, name=RUN_JOBS)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # any receiver keeps Celery from setting up its own
    signals.worker_ready.connect(start_watching, weak=False)
    signals.worker_shutting_down.connect(take_no_more_jobs, weak=False)
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about root and pickle; we accept only JSON
    name = f"tilelabel-{os.getpid()}@{socket.gethostname()}"
    flags = ["--concurrency=1", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    with migrated_store(settings) as store:
        store.engine.dispose()  # the child must not inherit a connection
        app.worker_main(["--quiet", "worker", f"--hostname={name}", *flags])


def _sweep(app: Celery, store: JobStore, is_stopping: Callable[[], bool]) -> None:
    """While idle, look for jobs whose message was lost or whose worker died. While busy, look for small ones."""
    wake_worker(app)  # so that the child warms up before the first job
    while True:
        time.sleep(SWEEP_SECONDS)
        if is_stopping():
            return
        try:
            remove_dead_scratch(store.settings)
            if not state.reserved_requests:
                if store.queue.has_work():
                    wake_worker(app)
            elif store.queue.has_work(small_only=True):
                with start_child("worker.small_jobs", store.settings) as child:
                    while child.poll() is None and not is_stopping():
                        time.sleep(0.2)
        except Exception as error:  # whatever is down may come back, and recovery depends on this thread
            logger.warning("Looking for jobs failed: %r", error)
