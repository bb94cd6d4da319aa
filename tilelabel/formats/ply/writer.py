"""PLY from PLY: the same file with its classes set. New properties follow the vertices' last scalar."""

import re
import shutil
from collections.abc import Sequence
from functools import lru_cache
from typing import BinaryIO

import numpy as np

from tilelabel.formats.cloud import PointLabels, chunk_spans, copy_until
from tilelabel.formats.extra_dimensions import Extra, free_name
from tilelabel.formats.ply.binary import BinaryRows
from tilelabel.formats.ply.reader import PlyCloud
from tilelabel.formats.ply.text import TextRows, respelled
from tilelabel.runtime.progress import Advance

# Any other value in the class property reads as 0, and stays as it is while its point keeps that class.
_CODES = frozenset(range(1, 256))


def relabel_ply(
    cloud: PlyCloud, extras: Sequence[Extra], out: BinaryIO, point_labels: PointLabels, advance: Advance
) -> None:
    names = [entry.name for entry in cloud.vertices.properties]
    added = [] if cloud.class_property else [f"uchar {free_name(cloud, names, 'classification')}"]
    added += [f"float {free_name(cloud, names, extra.name)}" for extra in extras]
    header, at = cloud.header.raw, cloud.vertices.declared_until
    line_end = header[len(header[:at].rstrip(b"\r\n")) : at]
    out.write(header[:at] + b"".join(f"property {each}".encode() + line_end for each in added) + header[at:])
    if isinstance(cloud.rows, TextRows):
        _relabel_text(cloud, cloud.rows, extras, out, point_labels, advance)
    else:
        _relabel_binary(cloud, cloud.rows, extras, out, point_labels, advance)


def _relabel_binary(
    cloud: PlyCloud,
    rows: BinaryRows,
    extras: Sequence[Extra],
    out: BinaryIO,
    point_labels: PointLabels,
    advance: Advance,
) -> None:
    with cloud.path.open("rb") as source:
        source.seek(len(cloud.header.raw))
        for span, chunk in zip(chunk_spans(cloud.point_count), rows.chunks(), strict=True):
            part, added = point_labels[span], [np.empty((len(chunk.records), 0), np.uint8)]
            if cloud.class_property:
                changed = part.classes != cloud.codes(chunk.records, "classification", 255)
                np.copyto(chunk.records[cloud.class_property], part.classes, "unsafe", changed)
            else:
                added.append(part.classes[:, None])
            for extra in extras:
                values = extra.as_floats(cloud, chunk.records, part)
                added.append(values[:, None].astype(f"{cloud.header.byte_order}f4").view(np.uint8))
            copy_until(source, chunk.start, out)
            out.write(chunk.rewritten(source, np.hstack(added)).data)
            source.seek(chunk.end)
            advance(len(chunk.records))
        shutil.copyfileobj(source, out)


@lru_cache(256)
def _row_parts(class_column: int | None, last_column: int) -> re.Pattern[str]:
    """Splits a row before its class, after its class, and after its last scalar."""
    if class_column is None:
        return re.compile(rf"(\s*(?:\S+\s+){{{last_column}}}\S+)()()(.*)", re.DOTALL)
    return re.compile(
        rf"(\s*(?:\S+\s+){{{class_column}}})(\S+)((?:\s+\S+){{{last_column - class_column}}})(.*)", re.DOTALL
    )


def _relabel_text(
    cloud: PlyCloud, rows: TextRows, extras: Sequence[Extra], out: BinaryIO, point_labels: PointLabels, advance: Advance
) -> None:
    """Rows are edited as text, so that every other number keeps its digits."""
    names, lines, has_lists = list(rows.dtype.names or ()), rows.lines(), cloud.vertices.has_lists
    column = names.index(cloud.class_property) if cloud.class_property else None
    parts, separator = _row_parts(column, len(names) - 1), " " if column is None else ""
    parsed = cloud.records()  # read only for heights

    def next_row() -> str:
        while (row := next(lines)).isspace():
            out.write(row.encode("latin-1"))
        return row

    for _ in range(rows.earlier):
        out.write(next_row().encode("latin-1"))
    for span in chunk_spans(cloud.point_count):
        part = point_labels[span]
        records, endings = next(parsed) if part.heights else np.empty(0), np.full(len(part.classes), "")
        for extra in extras:
            values, which = np.unique(extra.as_floats(cloud, records, part), return_inverse=True)
            endings = endings + np.array([f" {value:g}" for value in values.tolist()])[which]
        for code, ending in zip(part.classes.tolist(), endings.tolist(), strict=True):
            row = next_row()
            if has_lists:
                columns = rows.scalar_columns(row.split())
                parts = _row_parts(None if column is None else columns[column], columns[-1])
            _, before, old, after, rest, _ = parts.split(row, 1)
            new = old if old and not code and float(respelled(old)) not in _CODES else code
            out.write(f"{before}{separator}{new}{after}{ending}{rest}".encode("latin-1"))
        advance(span.stop - span.start)
    out.writelines(row.encode("latin-1") for row in lines)
