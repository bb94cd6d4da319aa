"""Processes that end with the one that started them, even if that is killed."""

import os
import signal
import subprocess
import sys
import threading
import time

from jobstore.settings import Settings

STOP_SECONDS = 5


def start_child(module: str, settings: Settings) -> subprocess.Popen[bytes]:
    """Run a module as a child that stops when its standard input closes. Ctrl-C reaches only the parent."""
    command = [sys.executable, "-P", "-m", module]  # -P keeps a `worker.py` in the current folder from shadowing us
    environment = os.environ | settings.as_environment()
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)


def stop_with_parent() -> None:
    """Stop this child when its parent ends, by SIGQUIT: Celery's cold shutdown, which hands a running job back."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGQUIT)
        time.sleep(STOP_SECONDS)
        os.killpg(os.getpid(), signal.SIGKILL)  # Celery's shutdown can hang on a lock that the pool's child held

    for stop in (signal.SIGQUIT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit())  # until Celery installs its own
    threading.Thread(target=watch, daemon=True).start()
