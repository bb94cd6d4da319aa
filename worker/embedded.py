"""The worker that `tilelabel serve` starts and supervises."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jobstore.settings import Settings
from worker.children import start_child, stop_with_parent

RESTART_SECONDS = 1

logger = logging.getLogger(__name__)


@contextmanager
def embedded_worker(settings: Settings) -> Iterator[None]:
    """Keep a worker process running for the length of the block."""
    stopping = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=(settings, stopping))
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def _supervise(settings: Settings, stopping: threading.Event) -> None:
    while not stopping.is_set():
        with start_child(__name__, settings) as process:
            while process.poll() is None and not stopping.wait(0.2):
                pass  # leaving the block closes the worker's standard input, and waits for it
        if not stopping.wait(RESTART_SECONDS):
            logger.warning("The worker exited with status %s, and is being restarted", process.returncode)


if __name__ == "__main__":
    from worker.process import run_worker

    stop_with_parent()
    run_worker(Settings())
