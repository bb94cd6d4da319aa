"""The scratch store of a split job, kept in the file store so that all workers can read it."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jobstore.database.tasks import tasks_folder
from jobstore.files.file_store import FileStore, StorageError
from tilelabel.errors import naming_write_errors
from tilelabel.runtime.scratch import Reader, Span, read_into

GAP_BYTES = 1 << 20  # cheaper to download than to skip with another request
_FILE = "file"  # each in a folder of its own, which is what the store removes


class TaskFilesLostError(Exception):
    """A finished task's file is gone, as after restoring a backup."""


class SharedScratchStore:
    def __init__(self, files: FileStore, job_id: str, scratch: Path) -> None:
        self._files = files
        self._folder = tasks_folder(job_id)
        self._scratch = scratch
        self._copies: list[Path] = []

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        path = self._scratch / name
        self._copies.append(path)
        with naming_write_errors("the worker's scratch file"), path.open("wb") as out:
            yield out
        self._files.put(f"{self._folder}/{name}", _FILE, path)

    def reader(self, name: str, spans: Iterable[Span]) -> Reader:
        folder = f"{self._folder}/{name}"
        with _missing_as_lost():
            return partial(_read, self._files.local_path(folder, _FILE) or self._download(folder, spans))

    def discard(self, names: Collection[str]) -> None:
        for name in names:
            self._files.remove(f"{self._folder}/{name}")

    def drop_copies(self) -> None:
        while self._copies:
            self._copies.pop().unlink(missing_ok=True)

    def _download(self, folder: str, spans: Iterable[Span]) -> Path:
        """Download the spans to their own offsets in a sparse local file, and return its path."""
        runs: list[range] = []
        for offset, size in sorted(span for span in spans if span.size):
            start = runs.pop().start if runs and offset - runs[-1].stop < GAP_BYTES else offset
            runs.append(range(start, offset + size))
        with (
            naming_write_errors("the worker's scratch file"),
            tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as copy,
        ):
            self._copies.append(Path(copy.name))
            for run in runs:
                copy.seek(run.start)
                copy.writelines(self._files.read(folder, _FILE, run))
        return Path(copy.name)


def _read(path: Path, offset: int, array: np.ndarray) -> None:
    """Opens the file for each read, since a region of small tiles has more files than a process may keep open."""
    with _missing_as_lost():
        descriptor = os.open(path, os.O_RDONLY)
    try:
        read_into(descriptor, offset, array)
    finally:
        os.close(descriptor)


@contextmanager
def _missing_as_lost() -> Iterator[None]:
    try:
        yield
    except (StorageError, FileNotFoundError) as error:
        if isinstance(error, StorageError) and not error.is_missing:
            raise
        raise TaskFilesLostError from error
