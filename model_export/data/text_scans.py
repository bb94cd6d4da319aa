"""Readers for Semantic3D and S3DIS, the two public data sets that come as text files of numbers."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from api_schemas.model_card import HIGHEST_SOURCE_CODE
from api_schemas.options import Attribute
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import CHUNK_POINTS, Chunk
from tilelabel.formats.named_fields import whole_numbers

# Each row starts with x, y and z, and the attributes follow.
_SEMANTIC3D_COLUMNS = 7
_SEMANTIC3D_ATTRIBUTES: dict[Attribute, slice] = {"intensity": slice(3, 4), "colour": slice(4, 7)}
_S3DIS_COLUMNS = 6
_S3DIS_ATTRIBUTES: dict[Attribute, slice] = {"colour": slice(3, 6)}


def semantic3d_chunks(points_file: Path, attributes: Collection[Attribute]) -> Iterator[Chunk]:
    """The chunks of a Semantic3D scan, with the codes from the .labels file beside it."""
    labels_file = points_file.with_suffix(".labels")
    point_rows = _read_rows(points_file, _SEMANTIC3D_COLUMNS)
    label_rows = _read_rows(labels_file, 1)
    for rows, codes in zip_longest(point_rows, label_rows, fillvalue=np.empty((0, 0))):
        if len(rows) != len(codes) or not whole_numbers(codes, HIGHEST_SOURCE_CODE).all():
            raise BadFileError(f"{labels_file} must hold one code for each row of {points_file.name}")
        yield _as_chunk(rows, codes[:, 0], _SEMANTIC3D_ATTRIBUTES, attributes)


def s3dis_chunks(room: Path, code_by_name: dict[str, int], attributes: Collection[Attribute]) -> Iterator[Chunk]:
    """The chunks of an S3DIS room: a folder with a file for each object, named after its class, as chair_1.txt is."""
    if "intensity" in attributes:
        raise BadFileError(f"{room} has no intensity, which the model reads")
    for path in sorted(room.glob("[!.]*.txt")):
        class_name = path.stem.rpartition("_")[0].lower()
        if class_name not in code_by_name:
            raise BadFileError(f"{path} is named after no class: the classes are {', '.join(code_by_name)}")
        for rows in _read_rows(path, _S3DIS_COLUMNS, _is_undamaged):
            codes = np.full(len(rows), code_by_name[class_name])
            yield _as_chunk(rows, codes, _S3DIS_ATTRIBUTES, attributes)


def _is_undamaged(line: str) -> bool:
    """Whether a line is a row. The published S3DIS has a few with a control character in place of a digit or space."""
    text = line.strip().replace("\t", " ")
    return bool(text) and text.isprintable()


def _read_rows(path: Path, columns: int, is_row: Callable[[str], object] = str.strip) -> Iterator[np.ndarray]:
    """The lines that `is_row` accepts, as (up to CHUNK_POINTS, columns) arrays of floats."""
    row_type = [("row", float, (columns,))]  # makes NumPy refuse any other number of columns
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = filter(is_row, stream)
        while chunk_lines := list(islice(lines, CHUNK_POINTS)):
            try:
                yield np.loadtxt(chunk_lines, row_type, ndmin=1)["row"]
            except ValueError as error:
                raise BadFileError(f"{path} must hold {columns} numbers in each row: {error}") from None


def _as_chunk(
    rows: np.ndarray, codes: np.ndarray, columns: dict[Attribute, slice], wanted: Collection[Attribute]
) -> Chunk:
    return Chunk(
        xyz=rows[:, :3].T,
        returns=np.zeros(len(rows), np.uint8),
        classes=codes.astype(np.uint8),
        labels=codes.astype(np.uint16),
        withheld=np.zeros(len(rows), bool),
        attributes={name: rows[:, columns[name]].T.astype(np.int32) for name in wanted},
    )
