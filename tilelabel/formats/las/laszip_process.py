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

_PIECE_POINTS = 10_000  # decoded at a time
_MAX_UNREAD_BYTES = 1024  # past the last point: a damaged chunk table, or padding
_OFFSET_BYTES = 8


@contextmanager
def laszip_decoder(
    path: Path, point_count: int, point_size: int, bad_offset_at: int, points_end: int
) -> Iterator[Callable[[bytearray], None]]:
    """A function that fills a buffer with the next points. Raises ValueError.

    `bad_offset_at` is where the file has a useless offset to its chunk table, or 0.
    """
    numbers = map(str, (point_count, point_size, bad_offset_at, points_end))
    command = [sys.executable, "-P", __file__, str(path), *numbers]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
    ):

        def check_exit() -> None:
            status = process.wait()
            if status < 0:
                raise ValueError(f"its decoder crashed ({signal.strsignal(-status)})")
            if status:
                log.seek(0)
                log_text = log.read().decode(errors="replace").strip()
                last_line = log_text.rpartition("\n")[2]
                raise ValueError(last_line)

        def decode(buffer: bytearray) -> None:
            if process.stdout.readinto(buffer) < len(buffer):  # type: ignore[union-attr]
                check_exit()
                raise ValueError("its points end early")

        try:
            yield decode
            check_exit()
        finally:
            process.kill()


class _PatchedFile(io.FileIO):
    """A file in which a useless offset to the chunk table seems to point at itself.

    That is how an interrupted writer leaves it, and LASzip then reads without a table.
    """

    bad_offset_at = 0

    def read(self, size: int | None = -1) -> bytes:
        start = self.tell()
        data = bytearray(super().read(size))
        if self.bad_offset_at:
            patch = self.bad_offset_at.to_bytes(_OFFSET_BYTES, "little")
            for index, byte in enumerate(patch, self.bad_offset_at - start):
                if 0 <= index < len(data):
                    data[index] = byte
        return bytes(data)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _decode_to_stdout(path: str, point_count: int, point_size: int, bad_offset_at: int, points_end: int) -> None:
    with _PatchedFile(path) as source:
        source.bad_offset_at = bad_offset_at
        unzipper = laszip.LasUnZipper(source)
        for start in range(0, point_count, _PIECE_POINTS):
            piece = bytearray(min(point_count - start, _PIECE_POINTS) * point_size)
            unzipper.decompress_into(piece)
            sys.stdout.buffer.write(piece)
        if points_end - source.tell() > _MAX_UNREAD_BYTES:
            sys.exit(f"it holds more than the {point_count:,} points that its header counts")


if __name__ == "__main__":
    try:
        _decode_to_stdout(sys.argv[1], *map(int, sys.argv[2:]))
    except laszip.LaszipError as error:
        sys.exit(f"LASzip failed: {error}")
