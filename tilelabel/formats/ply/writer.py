"""PLY from PLY: the same file with its classes set. New properties follow the vertices' last scalar."""

import re
import shutil
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import BinaryIO

import numpy as np

from tilelabel.formats.cloud import PointLabels, chunk_spans, copy_until
from tilelabel.formats.extra_dimensions import ExtraDimension, free_name
from tilelabel.formats.named_fields import HIGHEST_CLASS, as_codes
from tilelabel.formats.ply.binary import BinaryRows
from tilelabel.formats.ply.reader import PlyCloud
from tilelabel.formats.ply.text import ENCODING, TextRows, respelled
from tilelabel.runtime.progress import Advance

# Any other value in the class property reads as 0, and stays as it is while its point keeps that class.
_NONZERO_CODES = frozenset(range(1, HIGHEST_CLASS + 1))


class PlyWriter:
    def __init__(self, cloud: PlyCloud, extras: Sequence[ExtraDimension]) -> None:
        self._cloud = cloud
        self._extras = extras

    def write(self, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        out.write(self._header())
        rows = self._cloud.rows
        if isinstance(rows, TextRows):
            self._write_text(rows, out, point_labels, advance)
        else:
            self._write_binary(rows, out, point_labels, advance)

    def _header(self) -> bytes:
        """The input's header, with a line for each new property."""
        cloud = self._cloud
        names = [entry.name for entry in cloud.vertices.properties]
        lines = []
        if not cloud.class_property:
            lines.append(f"property uchar {free_name(cloud, names, 'classification')}")
        for extra in self._extras:
            lines.append(f"property float {free_name(cloud, names, extra.name)}")
        before = cloud.header.raw[: cloud.vertices.declared_until]
        after = cloud.header.raw[cloud.vertices.declared_until :]
        line_end = before[len(before.rstrip(b"\r\n")) :]
        return before + b"".join(line.encode() + line_end for line in lines) + after

    def _extra_values(self, records: np.ndarray, point_labels: PointLabels) -> Iterator[np.ndarray]:
        """For each extra dimension, (N,) float32 values."""
        for extra in self._extras:
            yield extra.as_floats(extra.stored_values(self._cloud, records, point_labels))

    def _write_binary(self, rows: BinaryRows, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        cloud = self._cloud
        with cloud.path.open("rb") as source:
            source.seek(len(cloud.header.raw))
            for span, vertices in zip(chunk_spans(cloud.point_count), rows.chunks(), strict=True):
                added_bytes = self._relabel_records(vertices.records, point_labels[span])
                copy_until(source, vertices.start, out)
                out.write(vertices.rewritten(source, added_bytes).data)
                source.seek(vertices.end)
                advance(len(vertices.records))
            shutil.copyfileobj(source, out)

    def _relabel_records(self, records: np.ndarray, point_labels: PointLabels) -> np.ndarray:
        """Set the class property in place, and return the (N, bytes) values of the new properties."""
        cloud = self._cloud
        columns = [np.empty((len(records), 0), np.uint8)]
        if cloud.class_property:
            old_classes = records[cloud.class_property]
            is_changed = point_labels.classes != as_codes(old_classes, HIGHEST_CLASS)
            np.copyto(old_classes, point_labels.classes, casting="unsafe", where=is_changed)
        else:
            columns.append(point_labels.classes[:, None])
        for values in self._extra_values(records, point_labels):
            columns.append(values[:, None].astype(f"{cloud.header.byte_order}f4").view(np.uint8))
        return np.hstack(columns)

    def _write_text(self, rows: TextRows, out: BinaryIO, point_labels: PointLabels, advance: Advance) -> None:
        """Rows are edited as text, so that every other number keeps its digits."""
        cloud = self._cloud
        names = list(rows.dtype.names or ())
        class_index = names.index(cloud.class_property) if cloud.class_property else None
        separator = " " if class_index is None else ""  # before a class that is appended
        has_lists = cloud.vertices.has_lists
        pattern = _row_pattern(class_index, len(names) - 1)
        lines = rows.lines()
        parsed_chunks = cloud.records()  # read only for heights

        def next_row() -> str:
            """Blank lines before it are copied."""
            row = next(lines)
            while row.isspace():
                out.write(row.encode(ENCODING))
                row = next(lines)
            return row

        for _ in range(rows.rows_before):
            out.write(next_row().encode(ENCODING))
        for span in chunk_spans(cloud.point_count):
            labels = point_labels[span]
            records = next(parsed_chunks) if labels.heights else np.empty(0)
            for code, added in zip(labels.classes.tolist(), self._added_text(records, labels), strict=True):
                row = next_row()
                if has_lists:
                    columns = rows.scalar_columns(row.split())
                    class_column = None if class_index is None else columns[class_index]
                    pattern = _row_pattern(class_column, columns[-1])
                _, before, old_class, after, rest, _ = pattern.split(row, 1)
                keeps_text = old_class and not code and float(respelled(old_class)) not in _NONZERO_CODES
                new_class = old_class if keeps_text else code
                out.write(f"{before}{separator}{new_class}{after}{added}{rest}".encode(ENCODING))
            advance(span.stop - span.start)
        out.writelines(line.encode(ENCODING) for line in lines)

    def _added_text(self, records: np.ndarray, point_labels: PointLabels) -> list[str]:
        """For each point, the values of the extra dimensions, with a space before each."""
        texts = np.full(len(point_labels.classes), "")
        for values in self._extra_values(records, point_labels):
            distinct, which = np.unique(values, return_inverse=True)
            distinct_texts = np.array([f" {value:g}" for value in distinct.tolist()])
            texts = texts + distinct_texts[which]
        return texts.tolist()


@lru_cache(maxsize=256)
def _row_pattern(class_column: int | None, last_column: int) -> re.Pattern[str]:
    """A pattern with four groups: what precedes a row's class, the class, the scalars after it, and the rest."""
    if class_column is None:
        return re.compile(rf"(\s*(?:\S+\s+){{{last_column}}}\S+)()()(.*)", re.DOTALL)
    later_columns = last_column - class_column
    return re.compile(rf"(\s*(?:\S+\s+){{{class_column}}})(\S+)((?:\s+\S+){{{later_columns}}})(.*)", re.DOTALL)
