"""Running a command in a child process, so that a crash in native code is still one line of error."""

import atexit
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import BinaryIO

from tilelabel.errors import CrashError

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STDERR = 2


def continue_in_child(doing: str, tidy_up: Callable[[int], None] = lambda process_id: None) -> None:
    """Returns in the child. The parent exits as the child does, or else calls `tidy_up` and raises CrashError.

    Call it before any thread starts.
    """
    with tempfile.TemporaryFile() as native_log:
        lifeline, held = os.pipe()
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        if not (child := os.fork()):
            os.close(held)
            _become_child(lifeline, native_log)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
            return
        try:
            for number in _STOPS:
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    signal.signal(number, lambda received, _: sys.exit(128 + received))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except SystemExit:
            os.close(held)
            os.waitpid(child, 0)
            raise
        native_log.seek(0)
        said = native_log.read(200).decode(errors="replace").strip().partition("\n")[0]
    if status == 0 or (status > 0 and not said):
        sys.exit(status)
    tidy_up(child)
    cause = "it may have run out of memory" if status == -signal.SIGKILL else said or "the file may be damaged"
    raise CrashError(f"{doing} crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'}): {cause}")


def _become_child(lifeline: int, native_log: BinaryIO) -> None:
    # Rust prints a panic with its backtrace, even one that is caught and explained.
    sys.stderr = os.fdopen(os.dup(_STDERR), "w", 1, sys.stderr.encoding, sys.stderr.errors)
    os.dup2(native_log.fileno(), _STDERR)
    atexit.register(os.ftruncate, _STDERR, 0)  # a library that calls exit() skips this, so its last words stay
    for number in (signal.SIGINT, signal.SIGHUP):  # the parent hears these too, and answers for both
        signal.signal(number, signal.SIG_IGN)

    def stop_with_parent() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
