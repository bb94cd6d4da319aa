"""LASzip decodes what lazrs cannot. It is C++ that damaged input can crash, so it runs in a process of its own.

This file is that process's script too, and so imports nothing of ours.
"""

import io
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import laszip

_PIECE_POINTS = 10_000
_UNREAD_BYTES = 1024  # at most, past the last point: a damaged chunk table, or padding


@contextmanager
def decoding_apart(
    path: Path, point_count: int, point_size: int, lost_table_at: int, end: int
) -> Iterator[Callable[[bytearray], None]]:
    """A function that fills a buffer with the next points. Raises ValueError.

    `lost_table_at` is where a useless offset to the chunk table lies, or 0. The points reach up to `end`.
    """
    numbers = map(str, (point_count, point_size, lost_table_at, end))
    command = [sys.executable, "-P", __file__, str(path), *numbers]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
    ):

        def check_end() -> None:
            if process.wait() < 0:
                raise ValueError(f"its decoder crashed ({signal.strsignal(-process.returncode)})")
            if process.returncode:
                log.seek(0)
                raise ValueError(log.read().decode(errors="replace").strip().rpartition("\n")[2])

        def decode(buffer: bytearray) -> None:
            if process.stdout.readinto(buffer) < len(buffer):  # type: ignore[union-attr]
                check_end()
                raise ValueError("its points end early")

        try:
            yield decode
            check_end()
        finally:
            process.kill()


class _Source(io.FileIO):
    """LASzip does without a table if the offset to it points at itself, as an interrupted writer leaves it."""

    lost_table_at = 0

    def read(self, size: int | None = -1) -> bytes:
        start, data = self.tell(), bytearray(super().read(size))
        for at, byte in enumerate(self.lost_table_at.to_bytes(8, "little"), self.lost_table_at - start):
            if self.lost_table_at and 0 <= at < len(data):
                data[at] = byte
        return bytes(data)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _decode(path: str, point_count: int, point_size: int, lost_table_at: int, end: int) -> None:
    with _Source(path) as source:
        source.lost_table_at = lost_table_at
        unzipper = laszip.LasUnZipper(source)
        for start in range(0, point_count, _PIECE_POINTS):
            piece = bytearray(min(point_count - start, _PIECE_POINTS) * point_size)
            unzipper.decompress_into(piece)
            sys.stdout.buffer.write(piece)
        if end - source.tell() > _UNREAD_BYTES:
            sys.exit(f"it holds more than the {point_count:,} points that its header counts")


if __name__ == "__main__":
    try:
        _decode(sys.argv[1], *map(int, sys.argv[2:]))
    except laszip.LaszipError as error:
        sys.exit(f"LASzip failed: {error}")
