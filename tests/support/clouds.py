"""Small files for tests."""

import io
import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import laspy
import lazrs
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

from api_schemas.options import DEFAULT_MODEL, LabelOptions
from api_schemas.report import Report
from tilelabel.formats.cloud import PointLabels
from tilelabel.formats.crs.declared_units import parse_crs
from tilelabel.formats.crs.units import resolve_frame
from tilelabel.formats.extra_dimensions import CONFIDENCE
from tilelabel.formats.las import layout
from tilelabel.formats.las.copc import HIERARCHY, INFO
from tilelabel.formats.opening import open_cloud
from tilelabel.formats.ply.header import type_name
from tilelabel.formats.writing import choose_writer
from tilelabel.inference.bundle import named_bundle
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.outputs import Outputs

NODES = {(0, 0, 0, 0): 70, (1, 0, 0, 0): 250, (1, 1, 0, 0): 30}  # level, x, y, z: points


def make_las(xyz, classes=0, point_format=6, scale=0.001, vlrs=(), version="1.4"):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = np.broadcast_to(scale, 3), np.floor(np.min(xyz, 0)) if len(xyz) else np.zeros(3)
    header.vlrs.extend(vlrs)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    las.xyz, las.classification = np.asarray(xyz), np.broadcast_to(classes, len(xyz))
    return las


def write_las(path, xyz, **options):
    make_las(xyz, **options).write(path)
    return path


def noisy_las(point_format, count=300, seed=0):
    """Random bytes in every field, with an extra dimension, a VLR and an EVLR."""
    las = make_las(np.zeros((count, 3)), point_format=point_format, vlrs=[laspy.VLR("vendor", 1, "", b"\xff\0kept")])
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "u2"))
    raw = las.points.array.view(np.uint8)
    raw[:] = np.random.default_rng(seed).integers(0, 256, len(raw))
    las.evlrs = VLRList([laspy.VLR("vendor", 2, "", b"at the end")])
    return las


def geokeys(keys):
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes())


def wkt(definition):
    return laspy.VLR("LASF_Projection", 2112, "", pyproj.CRS(definition).to_wkt("WKT1_GDAL").encode() + b"\0")


def write_copc(path):
    """Three nodes, the last of them listed on a child page."""
    rng, plain = np.random.default_rng(0), io.BytesIO()
    las = make_las(np.concatenate([rng.uniform(0, 50, (n, 3)) + np.multiply(key[1:], 50) for key, n in NODES.items()]))
    las.write(plain)
    plain.seek(0)
    vlr = lazrs.LazVlr.new_for_compression(6, 0, True)
    with path.open("w+b") as out:
        vlrs = [layout.Vlr.create(INFO, bytes(160)), layout.Vlr.create(layout.LASZIP_RECORD, vlr.record_data())]
        preamble = layout.Preamble.read(plain).with_vlrs(vlrs, compressed=True)
        start = out.write(bytes(preamble))
        compressor = lazrs.ParLasZipCompressor(out, vlr)
        compressor.compress_chunks([n.view(np.uint8) for n in np.split(las.points.array, [70, 320])])
        compressor.done()
        end, _ = out.seek(0, 2), out.seek(start)
        sizes = [size for _, size in lazrs.read_chunk_table(out, vlr)]
        offsets, root = start + 8 + np.cumsum([0, *sizes]), end + layout.EVLR_HEADER.size
        entries = [(*key, offsets[i], sizes[i], points) for i, (key, points) in enumerate(NODES.items())]
        entries.insert(2, (1, 1, 0, 0, root + 96, 32, -1))
        out.seek(end)
        out.write(layout.EVLR_HEADER.pack(*HIERARCHY, 128) + b"".join(struct.pack("<4iQii", *e) for e in entries))
        header = bytearray(preamble.header)
        layout.EVLR_START.set(header, end)
        layout.EVLR_COUNT.set(header, 1)
        vlrs[0] = vlrs[0].with_payload(struct.pack("<5d2Q104x", 50, 50, 50, 50, 1, root, 96))
        out.seek(0)
        out.write(bytes(layout.Preamble(bytes(header), vlrs, b"")))
    return path


def write_mesh(path, encoding, count=5, faces_first=False):
    """Vertices with a list between their scalars and another after them, and faces of several sizes."""
    order = ">" if "big" in encoding else "<"

    def row(codes, *values):
        return (
            f"{' '.join(map(str, values))}\n".encode() if encoding == "ascii" else struct.pack(order + codes, *values)
        )

    vertices = (
        f"element vertex {count}\nproperty double x\nproperty list ushort int views\nproperty double y\n"
        "property double z\nproperty float scalar_Classification\nproperty list uchar float weights\n",
        b"".join(row(f"dH{n % 3}iddfBf", n, n % 3, *range(n % 3), 2 * n, 3 * n, 1, 1, 0.5) for n in range(count)),
    )
    faces = (
        "element face 2\nproperty list uchar int vertex_indices\n",
        row("B3i", 3, 0, 1, 2) + row("B4i", 4, *range(4)),
    )
    declared, rows = zip(*((faces, vertices) if faces_first else (vertices, faces)), strict=True)
    path.write_bytes(f"ply\nformat {encoding} 1.0\n{''.join(declared)}end_header\n".encode() + b"".join(rows))
    return path


def without_chunk_table(path, offset=None):
    """As an interrupted writer leaves a LAZ, or with another `offset` to the table."""
    data = path.read_bytes()
    start = layout.POINTS_START.get(data)
    (table,) = struct.unpack_from("<q", data, start)
    path.write_bytes(data[:start] + struct.pack("<q", start if offset is None else offset) + data[start + 8 : table])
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
        extras = [] if percents is None else [CONFIDENCE]
        write = choose_writer(open_cloud(source), destination, max(labels, default=0), extras)
        confidence = None if percents is None else np.asarray(percents, np.uint8)
        write(out, PointLabels(np.asarray(labels, np.uint8), confidence), lambda points: None)
    return destination


def write_outputs(source, destination, labels, **options):
    """The result and its products, with labels that the test chooses and those as percents too. Returns warnings."""
    cloud, options, labels = open_cloud(source), LabelOptions(**options), np.asarray(labels, np.uint8)
    rules, crs = ClassRules(named_bundle(DEFAULT_MODEL).card.classes, options), parse_crs(options.crs)
    frame = resolve_frame(cloud, options.units, options.z_units, crs)
    report = Report.model_construct(points=len(labels), classes=[], model=DEFAULT_MODEL)
    Outputs(cloud, destination, options, rules, frame, crs).write(
        PointLabels(labels, labels), None, report, lambda n: None
    )
    return cloud.warnings


def pdal_environment():
    if not (pdal := shutil.which("pdal")):
        pytest.skip("pdal is not installed")
    own_data = Path(pdal).resolve().parents[1] / "share/proj"  # a conda build needs to be told
    return os.environ | ({"PROJ_DATA": str(own_data)} if own_data.is_dir() else {})


def run_pdal(stages, folder):
    command = ["pdal", "pipeline", "--stdin"]
    subprocess.run(command, input=json.dumps(stages), text=True, cwd=folder, env=pdal_environment(), check=True)


def classes_of(path):
    return np.concatenate([chunk.classes for chunk in open_cloud(path).chunks()])


def merged(classes):
    return np.where(np.isin(classes, (3, 4)), 5, classes)


def cut_up(tile, folder, side):
    """Into side² files. Returns the mask of each one's points, by its name."""
    las, masks = laspy.read(tile), {}
    folder.mkdir()
    column, row = (((axis - axis.min()) / (np.ptp(axis) + 1) * side).astype(int) for axis in (las.X, las.Y))
    for x, y in np.ndindex(side, side):
        name, mask = f"{x}_{y}.laz", (column == x) & (row == y)
        masks[name] = mask
        las[mask].write(folder / name)
    return masks


def assert_same(folder, masks, whole):
    """Each result of `cut_up`'s files has the classes and confidences of its points in the uncut result, `whole`."""
    for name, mask in masks.items():
        part = laspy.read(folder / name)
        assert np.array_equal(part.classification, whole.classification[mask]), name
        assert np.array_equal(part.confidence, whole.confidence[mask]), name
