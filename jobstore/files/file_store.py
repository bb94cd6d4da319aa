"""Where jobs' files are kept, and the default: a folder. No name holds any text of the user's."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

# The names of a job's input files. A result or a product is stored under its key.
UPLOAD = "upload"
REFERENCE = "reference"

PIECE_BYTES = 1 << 20


class StorageError(Exception):
    """The file store is down, full, or lacks a file. The message is for the log, as it may name paths and hosts."""

    @property
    def is_missing(self) -> bool:
        return isinstance(self.__cause__, FileNotFoundError)


class FileStore(Protocol):
    def put(self, job_id: str, name: str, source: Path) -> None:
        """Store a scratch file, whole and durably. It may be gone afterwards."""

    def copy(self, job_id: str, name: str, to_job_id: str) -> None:
        """Give another job the same file, which then outlives the first."""

    def size(self, job_id: str, name: str) -> int: ...

    def read(self, job_id: str, name: str, span: range | None = None) -> Iterator[bytes]:
        """Opens the file at once, and gives its bytes as they are asked for."""

    def local_path(self, job_id: str, name: str) -> Path | None:
        """Where the file can be read without a copy, if anywhere."""

    def remove(self, job_id: str) -> None: ...

    def check(self) -> None:
        """Raise StorageError unless the store answers."""


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, job_id: str, name: str, source: Path) -> None:
        folder = self._root / job_id
        with _as_storage_errors():
            folder.mkdir(parents=True, exist_ok=True)
            _sync(source)
            source.replace(folder / name)
            _sync(folder)
            _sync(self._root)

    def copy(self, job_id: str, name: str, to_job_id: str) -> None:
        folder = self._root / to_job_id
        with _as_storage_errors(), suppress(FileExistsError):  # a repeated request has made it
            folder.mkdir(exist_ok=True)
            (folder / name).hardlink_to(self._root / job_id / name)  # stored files never change
            _sync(folder)
            _sync(self._root)

    def size(self, job_id: str, name: str) -> int:
        with _as_storage_errors():
            return (self._root / job_id / name).stat().st_size

    def read(self, job_id: str, name: str, span: range | None = None) -> Iterator[bytes]:
        with _as_storage_errors():
            return _pieces((self._root / job_id / name).open("rb"), span or range(self.size(job_id, name)))

    def local_path(self, job_id: str, name: str) -> Path:
        with _as_storage_errors():
            return (self._root / job_id / name).resolve(strict=True)

    def remove(self, job_id: str) -> None:
        shutil.rmtree(self._root / job_id, ignore_errors=True)

    def check(self) -> None:
        with _as_storage_errors():
            self._root.mkdir(exist_ok=True)
            self._root.touch()


def _pieces(stream: BinaryIO, span: range) -> Iterator[bytes]:
    with stream:
        stream.seek(span.start)
        while piece := stream.read(min(PIECE_BYTES, span.stop - stream.tell())):
            yield piece


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _as_storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(str(error)) from error
