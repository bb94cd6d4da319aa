"""Running a command in a child process, so that a crash in native code is still one line of error."""

import atexit
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import BinaryIO, NoReturn

from tilelabel.errors import CrashError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STDERR_FD = 2
_MAX_NATIVE_MESSAGE_BYTES = 200


def continue_in_child(activity: str, clean_up: Callable[[int], None] = lambda process_id: None) -> None:
    """Fork, and return only in the child. Call it before any thread starts.

    The parent waits, and exits with the child's status. If the child crashed, the parent instead calls `clean_up`
    with the child's process id, and raises a CrashError that begins with `activity`.
    """
    with tempfile.TemporaryFile() as native_log:
        # Nothing is written to this pipe. The child stops when the parent's end closes, even by SIGKILL.
        child_end, parent_end = os.pipe()
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # until each process has its handlers
        child_id = os.fork()
        if child_id == 0:
            os.close(parent_end)
            _set_up_child(child_end, native_log)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
            return
        status = _wait_for_child(child_id, parent_end)
        native_message = _first_line(native_log)

    is_ordinary_error = status > 0 and not native_message
    if status == 0 or is_ordinary_error:
        sys.exit(status)
    clean_up(child_id)
    ending = signal.strsignal(-status) if status < 0 else f"status {status}"
    if status == -signal.SIGKILL:
        cause = "it may have run out of memory"
    else:
        cause = native_message or "the file may be damaged"
    raise CrashError(f"{activity} crashed ({ending}): {cause}")


def exit_for_signal(number: int, _frame: object = None) -> NoReturn:
    """Raise SystemExit with the status that a shell gives a process which this signal ended."""
    sys.exit(128 + number)


def _wait_for_child(child_id: int, parent_end: int) -> int:
    """The child's exit status, or minus the signal that killed it. A stop signal ends the child, then this process."""
    try:
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
                signal.signal(number, exit_for_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        _, wait_status = os.waitpid(child_id, 0)
    except SystemExit:
        os.close(parent_end)
        os.waitpid(child_id, 0)
        raise
    return os.waitstatus_to_exitcode(wait_status)


def _first_line(native_log: BinaryIO) -> str:
    native_log.seek(0)
    text = native_log.read(_MAX_NATIVE_MESSAGE_BYTES).decode(errors="replace")
    return text.strip().partition("\n")[0]


def _set_up_child(child_end: int, native_log: BinaryIO) -> None:
    # Python keeps the real standard error, while native code writes to the log.
    # Rust would otherwise print a backtrace for every panic, even one that is caught and explained.
    sys.stderr = os.fdopen(os.dup(_STDERR_FD), "w", buffering=1, encoding=sys.stderr.encoding, errors=sys.stderr.errors)
    os.dup2(native_log.fileno(), _STDERR_FD)
    # A normal exit empties the log. A library that calls exit() skips this, so its message stays.
    atexit.register(os.ftruncate, _STDERR_FD, 0)
    for number in (signal.SIGINT, signal.SIGHUP):  # the parent gets these too, and stops the child
        signal.signal(number, signal.SIG_IGN)

    def stop_with_parent() -> None:
        os.read(child_end, 1)  # returns when the parent's end closes
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
