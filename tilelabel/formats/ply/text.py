"""The rows of an ASCII PLY file."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import chunk_spans, too_few_points, too_many_points
from tilelabel.formats.ply.header import MAX_QUOTED_LINE, Element, PlyHeader

ENCODING = "latin-1"  # in which any bytes can be read and written back
_MAX_ROW_MIB = 1
_MAX_ROW_BYTES = _MAX_ROW_MIB << 20
_MIN_NUMBER_BYTES = 2  # a digit and a space
_WINDOWS_NUMBER = re.compile(r"(?P<infinity>1\.#INF)0*|1\.#(?:[QS]NAN|IND)0*|nan\(\w*\)", re.IGNORECASE)


def respelled(text: str) -> str:
    """With NaN and infinity as Python reads them. Programs for Windows write `-nan(ind)`, `1.#QNAN` or `1.#INF`."""
    return _WINDOWS_NUMBER.sub(lambda found: "inf" if found["infinity"] else "nan", text)


class TextRows:
    def __init__(self, path: Path, name: str, header: PlyHeader, vertices: Element) -> None:
        self._path = path
        self._name = name
        self._header = header
        self._vertices = vertices
        # The rows of other elements, before and after the vertices.
        earlier_elements = takewhile(lambda element: element is not vertices, header.elements)
        self.rows_before = sum(element.count for element in earlier_elements)
        self._rows_after = sum(element.count for element in header.elements) - self.rows_before - vertices.count
        # Text often has more digits than its declared type holds.
        self.dtype = np.dtype([(scalar.name, np.float64) for scalar in vertices.scalars])
        least_bytes = self.rows_before + vertices.count * len(vertices.scalars) * _MIN_NUMBER_BYTES
        if least_bytes > path.stat().st_size:
            raise BadFileError(f"{name} is cut short: it is too small for its {vertices.count:,} points")

    def lines(self) -> Iterator[str]:
        """All lines after the header, with their line ends as they are."""
        with self._path.open(encoding=ENCODING, newline="") as stream:
            stream.read(len(self._header.raw))
            for line in iter(partial(stream.readline, _MAX_ROW_BYTES), ""):
                if len(line) == _MAX_ROW_BYTES:
                    raise BadFileError(f"{self._name} has a row longer than the limit of {_MAX_ROW_MIB} MiB")
                yield line

    def records(self) -> Iterator[np.ndarray]:
        """For each chunk, a structured array of the vertices' scalars, as float64."""
        count = self._vertices.count
        nonblank_lines = filter(str.strip, self.lines())
        rows = islice(nonblank_lines, self.rows_before, None)
        for span in chunk_spans(count):
            lines = list(islice(rows, span.stop - span.start))
            present = span.start + len(lines)
            if present < span.stop:
                raise too_few_points(self._name, count, present)
            try:
                records = self._parse(lines)
            except ValueError:
                raise self._bad_row_error(lines, span.start) from None
            yield records
        self._check_rows_after(sum(1 for _ in rows))

    def scalar_columns(self, words: list[str]) -> list[int]:
        """The indices of a row's scalars. Lists at its end may be left out, as some writers do. Raises ValueError."""
        columns = []
        column = 0
        for entry in self._vertices.properties:
            if entry.length_dtype is None:
                columns.append(column)
                column += 1
            elif column < len(words):
                list_length = abs(int(words[column]))
                column += 1 + list_length
        if column != len(words):
            raise ValueError
        return columns

    def _parse(self, lines: list[str]) -> np.ndarray:
        if self._vertices.has_lists:
            lines = [self._without_lists(line) for line in lines]
        parse = partial(np.loadtxt, dtype=self.dtype, ndmin=1, comments=None)
        try:
            return parse(lines)
        except ValueError:
            return parse([respelled(line) for line in lines])

    def _without_lists(self, line: str) -> str:
        words = line.split()
        return " ".join(words[column] for column in self.scalar_columns(words))

    def _check_rows_after(self, present: int) -> None:
        if present == self._rows_after:
            return
        if not self._rows_after:
            raise too_many_points(self._name, self._vertices.count)
        raise BadFileError(
            f"{self._name} is damaged or cut short: its header promises {self._vertices.count:,} points and then "
            f"{self._rows_after:,} other rows, but {present:,} follow"
        )

    def _bad_row_error(self, lines: list[str], first_index: int) -> BadFileError:
        """An error that quotes the first of the lines that does not parse, which is found by bisection."""
        while len(lines) > 1:
            half = len(lines) // 2
            try:
                self._parse(lines[:half])
            except ValueError:
                lines = lines[:half]
            else:
                lines = lines[half:]
                first_index += half
        lists = " and its lists" if self._vertices.has_lists else ""
        quoted = lines[0].strip()[:MAX_QUOTED_LINE]
        return BadFileError(
            f"{self._name} is damaged or cut short: vertex {first_index + 1:,} should be "
            f"{len(self._vertices.scalars)} numbers{lists} with spaces between them, but is {quoted!r}"
        )
