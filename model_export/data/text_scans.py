"""The two public data sets that come as rows of numbers."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from api_schemas.model_card import HIGHEST_SOURCE_CODE
from api_schemas.options import Attribute
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import CHUNK_POINTS, Chunk
from tilelabel.formats.named_fields import whole_numbers


def semantic3d_chunks(points: Path, attributes: Collection[Attribute]) -> Iterator[Chunk]:
    """Rows of x, y, z, intensity and colour, with a code for each in the .labels file beside them."""
    labels = points.with_suffix(".labels")
    for rows, codes in zip_longest(_rows(points, 7), _rows(labels, 1), fillvalue=np.empty((0, 0))):
        if len(rows) != len(codes) or not whole_numbers(codes, HIGHEST_SOURCE_CODE).all():
            raise BadFileError(f"{labels} must hold one code for each row of {points.name}")
        yield _chunk(rows, codes[:, 0], {"intensity": slice(3, 4), "colour": slice(4, 7)}, attributes)


def s3dis_chunks(room: Path, codes: dict[str, int], attributes: Collection[Attribute]) -> Iterator[Chunk]:
    """A file of x, y, z and colour for each object, named after its class."""
    if "intensity" in attributes:
        raise BadFileError(f"{room} has no intensity, which the model reads")
    for path in sorted(room.glob("[!.]*.txt")):
        if (name := path.stem.rpartition("_")[0].lower()) not in codes:
            raise BadFileError(f"{path} is named after no class: the classes are {', '.join(codes)}")
        for rows in _rows(path, 6, _is_undamaged):
            yield _chunk(rows, np.full(len(rows), codes[name]), {"colour": slice(3, 6)}, attributes)


def _is_undamaged(line: str) -> bool:
    """The published S3DIS has a few rows with a control character in place of a digit or a space."""
    return bool(text := line.strip().replace("\t", " ")) and text.isprintable()


def _rows(path: Path, columns: int, is_row: Callable[[str], object] = str.strip) -> Iterator[np.ndarray]:
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = filter(is_row, stream)
        while part := list(islice(lines, CHUNK_POINTS)):
            try:
                yield np.loadtxt(part, [("row", float, (columns,))], ndmin=1)["row"]
            except ValueError as error:
                raise BadFileError(f"{path} must hold {columns} numbers in each row: {error}") from None


def _chunk(
    rows: np.ndarray, codes: np.ndarray, columns: dict[Attribute, slice], wanted: Collection[Attribute]
) -> Chunk:
    attributes = {name: rows[:, columns[name]].T.astype(np.int32) for name in wanted}
    return Chunk(
        rows[:, :3].T,
        np.zeros(len(rows), np.uint8),
        codes.astype(np.uint8),
        codes.astype(np.uint16),
        np.zeros(len(rows), bool),
        attributes,
    )
