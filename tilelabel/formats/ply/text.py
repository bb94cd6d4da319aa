"""The rows of an ASCII PLY file."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import chunk_spans, cut_short, overfull
from tilelabel.formats.ply.header import Element, PlyHeader

MAX_ROW_BYTES = 1 << 20
_WINDOWS_NUMBER = re.compile(r"(1\.#INF)0*|1\.#(?:[QS]NAN|IND)0*|nan\(\w*\)", re.IGNORECASE)


def respelled(text: str) -> str:
    """With NaN and infinity as Python reads them. Programs for Windows write `-nan(ind)`, `1.#QNAN` or `1.#INF`."""
    return _WINDOWS_NUMBER.sub(lambda found: "inf" if found[1] else "nan", text)


class TextRows:
    def __init__(self, path: Path, name: str, header: PlyHeader, vertices: Element) -> None:
        self._path, self._name, self._header, self._vertices = path, name, header, vertices
        self.earlier = sum(each.count for each in takewhile(lambda each: each is not vertices, header.elements))
        self._later = sum(each.count for each in header.elements) - self.earlier - vertices.count
        # Text often has more digits than its declared type holds.
        self.dtype = np.dtype([(entry.name, np.float64) for entry in vertices.scalars])
        if self.earlier + vertices.count * 2 * len(vertices.scalars) > path.stat().st_size:
            raise BadFileError(f"{name} is cut short: it is too small for its {vertices.count:,} points")

    def lines(self) -> Iterator[str]:
        """All after the header, with their line ends as they are."""
        with self._path.open(encoding="latin-1", newline="") as stream:
            stream.read(len(self._header.raw))
            for line in iter(partial(stream.readline, MAX_ROW_BYTES), ""):
                if len(line) == MAX_ROW_BYTES:
                    raise BadFileError(f"{self._name} has a row longer than the limit of {MAX_ROW_BYTES >> 20} MiB")
                yield line

    def records(self) -> Iterator[np.ndarray]:
        count, rows = self._vertices.count, islice(filter(str.strip, self.lines()), self.earlier, None)
        for span in chunk_spans(count):
            lines = list(islice(rows, span.stop - span.start))
            if span.start + len(lines) < span.stop:
                raise cut_short(self._name, count, span.start + len(lines))
            try:
                records = self._parse(lines)
            except ValueError:
                raise self._bad_row(lines, span.start) from None
            yield records
        if (later := sum(1 for _ in rows)) != self._later:
            if not self._later:
                raise overfull(self._name, count)
            raise BadFileError(
                f"{self._name} is damaged or cut short: its header promises {count:,} points and then "
                f"{self._later:,} other rows, but {later:,} follow"
            )

    def scalar_columns(self, words: list[str]) -> list[int]:
        """Where a row's scalars are. Lists at its end may be left out, as some writers do. Raises ValueError."""
        columns, at = [], 0
        for entry in self._vertices.properties:
            if entry.length_dtype is None:
                columns.append(at)
                at += 1
            elif at < len(words):
                at += 1 + abs(int(words[at]))
        if at != len(words):
            raise ValueError
        return columns

    def _parse(self, lines: list[str]) -> np.ndarray:
        if self._vertices.has_lists:
            lines = [" ".join(words[at] for at in self.scalar_columns(words)) for words in map(str.split, lines)]
        parse = partial(np.loadtxt, dtype=self.dtype, ndmin=1, comments=None)
        try:
            return parse(lines)
        except ValueError:
            return parse(list(map(respelled, lines)))

    def _bad_row(self, lines: list[str], first: int) -> BadFileError:
        """Halve the rows until the first that does not parse is left."""
        while len(lines) > 1:
            half = len(lines) // 2
            try:
                self._parse(lines[:half])
                lines, first = lines[half:], first + half
            except ValueError:
                lines = lines[:half]
        lists = " and its lists" if self._vertices.has_lists else ""
        return BadFileError(
            f"{self._name} is damaged or cut short: vertex {first + 1:,} should be "
            f"{len(self._vertices.scalars)} numbers{lists} with spaces between them, but is {lines[0].strip()[:80]!r}"
        )
