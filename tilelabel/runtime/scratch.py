"""Scratch files, in which tasks leave arrays for later tasks."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from tilelabel.errors import naming_write_errors

SHARED_FILE_BYTES = 64 << 20  # entries share a temporary file until it is this large

Reader = Callable[[int, np.ndarray], None]  # fills an array with the bytes from an offset


class Span(NamedTuple):
    """A range of a scratch file."""

    offset: int  # bytes
    size: int  # bytes


class ScratchStore(Protocol):
    """Named scratch files, each written once and then read in spans."""

    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A stream that writes a new file. It need not start at offset 0."""

    def reader(self, name: str, spans: Iterable[Span]) -> Reader:
        """A function that reads the file, within `spans` only. Threads may share it."""

    def discard(self, names: Collection[str]) -> None:
        """Delete these files."""


def put(out: BinaryIO, array: np.ndarray) -> Span:
    """Write the array's bytes, and return where they are."""
    offset = out.tell()
    size = out.write(array.reshape(-1).view(np.uint8).data)
    return Span(offset, size)


def get(read: Reader, span: Span, dtype: DTypeLike) -> np.ndarray:
    """The flat array that `put` wrote to the span."""
    array = np.empty(span.size // np.dtype(dtype).itemsize, dtype)
    read(span.offset, array)
    return array


def read_into(descriptor: int, offset: int, array: np.ndarray) -> None:
    """Fill the array from an open file, without moving the file's position."""
    rest = array.reshape(-1).view(np.uint8)
    while len(rest):
        count = os.preadv(descriptor, [rest.data], offset)
        if not count:
            raise OSError("a scratch file ends early")
        offset += count
        rest = rest[count:]


class LocalScratchStore:
    """A store in temporary files without names, which vanish however the run ends.

    Small entries share a file, to spare descriptors.
    """

    def __init__(self) -> None:
        self._files: dict[str, BinaryIO] = {}

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        with naming_write_errors("the scratch file in TMPDIR"):
            file = next(reversed(self._files.values()), None)
            if file is None or file.tell() > SHARED_FILE_BYTES:
                file = tempfile.TemporaryFile()  # noqa: SIM115
            self._files[name] = file
            try:
                yield file
                file.flush()
            except BaseException:
                self.discard([name])
                raise

    def reader(self, name: str, spans: Iterable[Span] = ()) -> Reader:
        return partial(read_into, self._files[name].fileno())

    def discard(self, names: Collection[str]) -> None:
        released = {self._files.pop(name) for name in names}
        still_in_use = set(self._files.values())
        for file in released - still_in_use:
            file.raw.close()  # type: ignore[attr-defined]  # without a flush, which would fail on a full disk

    def close(self) -> None:
        self.discard(list(self._files))
