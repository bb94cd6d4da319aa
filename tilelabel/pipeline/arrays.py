"""Labelling points that are in memory. They pass through scratch files, so all that holds for files holds for them."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import laspy
import numpy as np
from numpy.typing import ArrayLike

from api_schemas.options import PLY_ROLES
from api_schemas.report import Report
from tilelabel.errors import BadFileError, naming_write_errors
from tilelabel.formats.cloud import chunk_spans
from tilelabel.formats.opening import Cloud, open_cloud
from tilelabel.formats.ply.reader import PlyCloud, too_large_for_float32

FIELDS = (*PLY_ROLES[3:], "withheld")
_CRS_WRITERS = ("LASF_Projection", "liblas")
_PLY_TYPES = {"u1": "uchar", "u2": "ushort", "f8": "double"}


@dataclass
class Labelled:
    """One value for each point, in the order given. What no option asked for is None."""

    report: Report
    classes: np.ndarray = field(repr=False)  # uint8
    confidence: np.ndarray | None = field(repr=False)  # float32
    height_above_ground: np.ndarray | None = field(repr=False)  # float32


def label_in_memory(
    points: object, fields: Mapping[str, ArrayLike], label: Callable[[Cloud, Path], Report]
) -> Labelled:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "points"), Path(folder, "labelled.ply")
        with naming_write_errors("the scratch file in TMPDIR"):
            if not isinstance(points, laspy.LasData | laspy.ScaleAwarePointRecord):
                _write_ply(source, _columns(points, fields))
            elif fields:
                raise BadFileError(f"laspy's points bring their own {min(fields)}")
            else:
                _write_las(source, points)
        report = label(open_cloud(source, "the point cloud"), result)
        labelled = PlyCloud(result, result.name, {})
        chunks, names = list(labelled.records()), labelled.vertices.dtype.names or ()

    def column(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.empty(0), *(chunk[name] for chunk in chunks)], dtype=dtype, casting="unsafe")

    extras = [column(name, np.float32) if name in names else None for name in ("confidence", "HeightAboveGround")]
    return Labelled(report, column("classification", np.uint8), *extras)


def _columns(points: object, fields: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    xyz = _numbers("the points", points)
    if xyz.ndim != 2 or xyz.shape[1] != 3:
        raise BadFileError(f"the points must be laspy's, or an array of shape (N, 3), and their shape is {xyz.shape}")
    if xyz.dtype == np.float32 and too_large_for_float32(xyz.T):
        raise BadFileError("the points are float32, and too large for that to hold centimetres: read them as float64")
    columns = dict(zip("xyz", xyz.T, strict=True)) | {name: _numbers(name, each) for name, each in fields.items()}
    for name, values in columns.items():
        if values.shape != (len(xyz),):
            raise BadFileError(f"{name} must have the shape ({len(xyz)},) of the points, and has {values.shape}")
    return columns


def _numbers(name: str, given: object) -> np.ndarray:
    try:
        if (values := np.asarray(given)).dtype.kind in "biuf":
            return values
    except ValueError:  # rows of unequal length
        pass
    raise BadFileError(f"{name} must be an array of numbers")


def _write_ply(path: Path, columns: dict[str, np.ndarray]) -> None:
    count = len(columns["x"])
    kinds = {name: each.dtype.str[1:] if each.dtype.str[1:] in _PLY_TYPES else "f8" for name, each in columns.items()}
    properties = "".join(f"property {_PLY_TYPES[kind]} {name}\n" for name, kind in kinds.items())
    with path.open("wb") as out:
        out.write(f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n{properties}end_header\n".encode())
        for span in chunk_spans(count):
            rows = np.empty(span.stop - span.start, [(name, f"<{kind}") for name, kind in kinds.items()])
            for name, values in columns.items():
                rows[name] = values[span]
            out.write(rows.data)


def _write_las(path: Path, given: "laspy.LasData | laspy.ScaleAwarePointRecord") -> None:
    """The standard fields, and the CRS."""
    points = given.points if isinstance(given, laspy.LasData) else given
    if points.array.ndim != 1:
        raise BadFileError("the points must be a run of laspy's points, and not one of them")
    header = laspy.LasHeader(version="1.4", point_format=points.point_format.id)
    header.scales, header.offsets, standard = points.scales, points.offsets, header.point_format.dtype()
    if isinstance(given, laspy.LasData):
        header.global_encoding.wkt = given.header.global_encoding.wkt
        header.vlrs = [vlr for vlr in (*given.vlrs, *(given.evlrs or ())) if vlr.user_id in _CRS_WRITERS]
    with laspy.open(path, "w", header=header, do_compress=False) as out:
        for span in chunk_spans(len(points)):
            rows = points.array[span][list(standard.names)].astype(standard)
            out.write_points(laspy.PackedPointRecord(rows, header.point_format))
