"""The worker that `tilelabel serve` starts and supervises."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jobstore.settings import Settings

RESTART_SECONDS = 1
STOP_SECONDS = 5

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
    # -P keeps a `worker.py` in the current folder from shadowing our package.
    command, environment = [sys.executable, "-P", "-m", __name__], os.environ | settings.as_environment()
    while not stopping.is_set():
        # In a session of its own, so that Ctrl-C reaches only us.
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as process:
            while process.poll() is None and not stopping.wait(0.2):
                pass  # leaving the block closes the worker's standard input, and waits for it
        if not stopping.wait(RESTART_SECONDS):
            logger.warning("The worker exited with status %s, and is being restarted", process.returncode)


def _stop_when_input_closes() -> None:
    """The supervisor holds the other end, so this also happens if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGQUIT)  # Celery's cold shutdown: the running job is handed back
    time.sleep(STOP_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)  # that shutdown can hang on a lock that the pool's child held


if __name__ == "__main__":
    from worker.process import run_worker

    signal.signal(signal.SIGQUIT, lambda *_: sys.exit())  # until Celery installs its own
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    run_worker(Settings())
