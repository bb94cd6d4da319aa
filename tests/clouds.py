"""Small files for tests."""

import laspy
import numpy as np

from tilelabel.formats import open_cloud
from tilelabel.formats.cloud import Verdicts
from tilelabel.formats.output import choose_writer
from tilelabel.formats.ply_header import type_name


def make_las(xyz, classes=0, point_format=6, scale=0.001, vlrs=()):
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.scales, header.offsets = np.broadcast_to(scale, 3), np.floor(np.min(xyz, 0)) if len(xyz) else np.zeros(3)
    header.vlrs.extend(vlrs)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    las.xyz, las.classification = np.asarray(xyz), np.broadcast_to(classes, len(xyz))
    return las


def write_las(path, xyz, **options):
    make_las(xyz, **options).write(path)
    return path


def write_ply(path, columns, encoding="binary_little_endian"):
    order = ">" if "big" in encoding else "<"
    rows = np.rec.fromarrays(list(columns.values()), [(n, v.dtype.newbyteorder(order)) for n, v in columns.items()])
    properties = "".join(f"property {type_name(values.dtype)} {name}\n" for name, values in columns.items())
    header = f"ply\nformat {encoding} 1.0\nelement vertex {len(rows)}\n{properties}end_header\n"
    text = encoding == "ascii" and "".join(" ".join(map(repr, row)) + "\n" for row in rows.tolist())
    path.write_bytes(header.encode() + (text.encode() if encoding == "ascii" else rows.tobytes()))
    return path


def xyz_columns(xyz):
    return dict(zip("xyz", np.asarray(xyz, float).T, strict=True))


def rewrite(source, destination, labels, percents=None):
    """The writer alone, with labels that the test chooses."""
    with destination.open("w+b") as out:
        write = choose_writer(open_cloud(source), destination, 18, percents is not None)
        confidence = None if percents is None else np.asarray(percents, np.uint8)
        write(out, Verdicts(np.asarray(labels, np.uint8), confidence), lambda points: None)
    return destination


def classes_of(path):
    return np.concatenate([chunk.classes for chunk in open_cloud(path).chunks()])


def merged(classes):
    return np.where(np.isin(classes, (3, 4)), 5, classes)
