"""The rows of a binary PLY file."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import chunk_spans, cut_short, overfull
from tilelabel.formats.ply.header import Element, PlyHeader

_NO_PLACES = np.empty((0, 0), np.int64)


class Vertices(NamedTuple):
    """Consecutive rows."""

    start: int  # in the file
    end: int
    records: np.ndarray  # their scalars
    places: np.ndarray | None  # if there are lists: (rows, scalars) offsets from `start`

    def rewritten(self, source: BinaryIO, added: np.ndarray) -> np.ndarray:
        """The rows as bytes, with `records` as they now are, and the (rows, bytes) `added` after the last scalar."""
        if self.places is None:
            return np.hstack([self.records.view(np.uint8).reshape(len(added), -1), added])
        data = np.fromfile(source, np.uint8, self.end - self.start, offset=self.start - source.tell())
        for name, places in _bytes_of_scalars(self.records.dtype, self.places):
            data[places] = self.records[name].copy().view(np.uint8).reshape(places.shape)
        return np.insert(data, np.repeat(places[:, -1] + 1, added.shape[1]), added.ravel())


class BinaryRows:
    def __init__(self, path: Path, name: str, header: PlyHeader, vertices: Element) -> None:
        self._path, self._name, self._header, self._vertices = path, name, header, vertices
        self._size = path.stat().st_size
        present = (self._size - len(header.raw)) // vertices.shortest_row
        if present < vertices.count:
            raise cut_short(name, vertices.count, present)

    def chunks(self) -> Iterator[Vertices]:
        """Every element is walked, since a wrong count shows only at the end of the file."""
        at = len(self._header.raw)
        for element in self._header.elements:
            if element is not self._vertices:
                at = self._pass(element, at, element.count)
                continue
            for span in chunk_spans(element.count):
                chunk = self._read(at, span.stop - span.start)
                at = chunk.end
                yield chunk
        if self._size - at >= self._vertices.shortest_row:
            raise overfull(self._name, self._vertices.count)

    def _read(self, start: int, count: int) -> Vertices:
        element = self._vertices
        if not element.has_lists:
            end = self._pass(element, start, count)
            return Vertices(start, end, np.fromfile(self._path, element.dtype, count, offset=start), None)
        places, records = np.empty((count, len(element.scalars)), np.int64), np.empty(count, element.dtype)
        end = self._pass(element, start, count, places)
        data = np.fromfile(self._path, np.uint8, end - start, offset=start)
        for name, own in _bytes_of_scalars(element.dtype, places - start):
            records[name] = data[own].view(records.dtype[name])[:, 0]
        return Vertices(start, end, records, places - start)

    def _pass(self, element: Element, start: int, rows: int, places: np.ndarray = _NO_PLACES) -> int:
        """The offset past these rows."""
        try:
            if (end := start + rows * element.shortest_row) > self._size:
                raise EOFError
            if not (element.has_lists and rows):
                return end
            from tilelabel.formats.ply.lists import walk  # keeps numba out of the API, which reads only headers

            return walk(self._path, element, start, rows, self._header.byte_order == ">", places)
        except EOFError:
            raise BadFileError(
                f"{self._name} is damaged or cut short: it ends within its {element.count:,} rows of {element.name!r}"
            ) from None


def _bytes_of_scalars(dtype: np.dtype, places: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for name, column in zip(dtype.names or (), places.T, strict=True):
        yield name, column[:, None] + np.arange(dtype[name].itemsize)
