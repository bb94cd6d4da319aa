"""Local folders for files on their way into or out of the file store."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jobstore.settings import Settings

_YOUNG_SECONDS = 10  # a folder this new may not be locked yet


@contextmanager
def scratch_folder(settings: Settings) -> Iterator[Path]:
    root = settings.make_data_dir() / "scratch"
    root.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root) as name, _locked(Path(name)):
        yield Path(name)


def remove_dead_scratch(settings: Settings) -> None:
    """Remove the folders of killed processes, which are those that nothing has locked."""
    for folder in settings.data_dir.glob("scratch/*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _YOUNG_SECONDS:
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
