"""The rows of a binary PLY file."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import chunk_spans, too_few_points, too_many_points
from tilelabel.formats.ply.header import Element, PlyHeader

_NO_OFFSETS = np.empty((0, 0), np.int64)


class Vertices(NamedTuple):
    """Consecutive rows of the vertex element."""

    start: int  # offset in the file
    end: int
    records: np.ndarray  # (rows,) structured, with the scalars
    scalar_offsets: np.ndarray | None  # if the rows have lists: (rows, scalars) bytes from `start`

    def rewritten(self, source: BinaryIO, added: np.ndarray) -> np.ndarray:
        """The rows as bytes, with `records` as they now are, and the (rows, bytes) `added` after the last scalar."""
        if self.scalar_offsets is None:
            return np.hstack([self.records.view(np.uint8).reshape(len(added), -1), added])
        data = np.fromfile(source, np.uint8, self.end - self.start, offset=self.start - source.tell())
        for name, byte_indices in _bytes_of_scalars(self.records.dtype, self.scalar_offsets):
            data[byte_indices] = self.records[name].copy().view(np.uint8).reshape(byte_indices.shape)
        last_scalar_ends = self.scalar_offsets[:, -1] + self.records.dtype[-1].itemsize
        return np.insert(data, np.repeat(last_scalar_ends, added.shape[1]), added.ravel())


class BinaryRows:
    def __init__(self, path: Path, name: str, header: PlyHeader, vertices: Element) -> None:
        self._path = path
        self._name = name
        self._header = header
        self._vertices = vertices
        self._file_size = path.stat().st_size
        most_rows = (self._file_size - len(header.raw)) // vertices.min_row_bytes
        if most_rows < vertices.count:
            raise too_few_points(name, vertices.count, most_rows)

    def records(self) -> Iterator[np.ndarray]:
        """For each chunk, a structured array of the vertices' scalars."""
        for vertices in self.chunks():
            yield vertices.records

    def chunks(self) -> Iterator[Vertices]:
        """The vertices. Other elements are measured too, since a wrong count shows only at the end of the file."""
        offset = len(self._header.raw)
        for element in self._header.elements:
            if element is not self._vertices:
                offset = self._end_of_rows(element, offset, element.count)
                continue
            for span in chunk_spans(element.count):
                vertices = self._read_vertices(offset, span.stop - span.start)
                offset = vertices.end
                yield vertices
        if self._file_size - offset >= self._vertices.min_row_bytes:
            raise too_many_points(self._name, self._vertices.count)

    def _read_vertices(self, start: int, count: int) -> Vertices:
        element = self._vertices
        if not element.has_lists:
            end = self._end_of_rows(element, start, count)
            return Vertices(start, end, np.fromfile(self._path, element.dtype, count, offset=start), None)
        scalar_offsets = np.empty((count, len(element.scalars)), np.int64)
        end = self._end_of_rows(element, start, count, scalar_offsets)
        scalar_offsets -= start
        data = np.fromfile(self._path, np.uint8, end - start, offset=start)
        records = np.empty(count, element.dtype)
        for name, byte_indices in _bytes_of_scalars(element.dtype, scalar_offsets):
            records[name] = data[byte_indices].view(records.dtype[name])[:, 0]
        return Vertices(start, end, records, scalar_offsets)

    def _end_of_rows(self, element: Element, start: int, rows: int, scalar_offsets: np.ndarray = _NO_OFFSETS) -> int:
        """The offset past `rows` rows. If they have lists, `scalar_offsets` is filled as in `lists.scan_rows`."""
        try:
            earliest_end = start + rows * element.min_row_bytes
            if earliest_end > self._file_size:
                raise EOFError
            if not (element.has_lists and rows):
                return earliest_end
            from tilelabel.formats.ply.lists import scan_rows  # keeps numba out of the API, which reads only headers

            is_big_endian = self._header.byte_order == ">"
            return scan_rows(self._path, element, start, rows, is_big_endian, scalar_offsets)
        except EOFError:
            raise BadFileError(
                f"{self._name} is damaged or cut short: it ends within its {element.count:,} rows of {element.name!r}"
            ) from None


def _bytes_of_scalars(dtype: np.dtype, scalar_offsets: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """For each scalar, its name and the (rows, size) indices of its bytes."""
    for name, offsets in zip(dtype.names or (), scalar_offsets.T, strict=True):
        yield name, offsets[:, None] + np.arange(dtype[name].itemsize)
