"""Where steps leave files for later ones."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from tilelabel.errors import naming_write_errors

SHARED_FILE_BYTES = 1 << 26

Reader = Callable[[int, np.ndarray], None]  # fills an array with the bytes from an offset


class Span(NamedTuple):
    offset: int
    size: int  # bytes


class ScratchStore(Protocol):
    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """The stream need not start at offset 0."""

    def reader(self, name: str, spans: Iterable[Span]) -> Reader:
        """It may be asked only for bytes within `spans`, but by several threads."""

    def discard(self, names: Collection[str]) -> None: ...


def put(out: BinaryIO, array: np.ndarray) -> Span:
    return Span(out.tell(), out.write(array.reshape(-1).view(np.uint8).data))


def get(read: Reader, span: Span, dtype: DTypeLike) -> np.ndarray:
    read(span.offset, array := np.empty(span.size // np.dtype(dtype).itemsize, dtype))
    return array


def read_into(descriptor: int, offset: int, array: np.ndarray) -> None:
    rest = array.reshape(-1).view(np.uint8)
    while len(rest):
        if not (count := os.preadv(descriptor, [rest.data], offset)):
            raise OSError("a scratch file ends early")
        offset, rest = offset + count, rest[count:]


class LocalScratchStore:
    """Files without names, which vanish however the run ends. Small entries share one, to spare descriptors."""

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
        for file in {self._files.pop(name) for name in names} - set(self._files.values()):
            file.raw.close()  # type: ignore[attr-defined]  # with no flush, which a full disk would fail

    def close(self) -> None:
        self.discard(list(self._files))
