"""The file that the web page's viewer reads by ranges: an index, and the nodes of an additive octree.

docs/reference/products.md describes the format.
"""

import json
import struct
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from tilelabel.asprs import NEVER_CLASSIFIED
from tilelabel.blocks.tiling import in_range
from tilelabel.errors import naming_write_errors
from tilelabel.evaluation.metrics import Confusion
from tilelabel.formats.cloud import PointCloud, PointLabels, chunk_spans
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.octree import GRID, Octree
from tilelabel.runtime.progress import Advance

HEADER = struct.Struct("<8sQQ")  # the signature, and the index's offset and length
SIGNATURE = b"TLVIEW01"
STEP = 0.005  # metres; 32 bits of them reach 10,000 km from the origin
UNSCORED, RIGHT, WRONG = range(3)
_RECORD = np.dtype([("X", "<i4"), ("Y", "<i4"), ("Z", "<i4"), ("facts", "u1", 4)])
_NODE_POINTS = 250_000  # the most that the page must fetch at once
_SAMPLE_POINTS = 50_000
_READING_SHARE = 0.7  # of the time


def point_facts(
    point_labels: PointLabels, reference: np.ndarray | None, rules: ClassRules, merge_vegetation: bool
) -> Iterator[np.ndarray]:
    """For each chunk, (N, 4) bytes: class, confidence, reference class and verdict."""
    scored_as = Confusion(merge_vegetation, rules.classes, rules).scored_as.astype(np.uint8)
    for span in chunk_spans(len(point_labels.classes)):
        facts = np.zeros((span.stop - span.start, 4), np.uint8)
        facts[:, 0] = predicted = point_labels.classes[span]
        if point_labels.confidence is not None:
            facts[:, 1] = point_labels.confidence[span]
        if reference is not None:
            if point_labels.standard is not None:  # the metrics score the model's choice, written or not
                predicted = rules.output_code[point_labels.standard[span]]
            facts[:, 2] = truth = scored_as[reference[span]]
            facts[:, 3] = np.where(truth == NEVER_CLASSIFIED, UNSCORED, RIGHT + (truth != scored_as[predicted]))
        yield facts


def write_view(
    out: BinaryIO, cloud: PointCloud, frame: MetricFrame, facts: Iterator[np.ndarray], advance: Advance
) -> None:
    """`advance` is told of every point once."""
    with naming_write_errors("the scratch file in TMPDIR"), tempfile.TemporaryFile() as scratch:
        tree, origin, samples = Octree(scratch, _RECORD, STEP), None, [np.empty(0, _RECORD)]
        random, share = np.random.default_rng(0), min(_SAMPLE_POINTS / max(cloud.point_count, 1), 1)
        for chunk, of_chunk in zip(cloud.chunks(), facts, strict=True):
            frame.to_metres(chunk.xyz)
            if (placed := in_range(chunk.xyz)).any():
                if origin is None:  # heights stay as they are
                    origin = np.append(np.percentile(chunk.xyz[:2, placed], 50, axis=1, method="nearest").round(), 0)
                tree.add(records := _records(chunk.xyz, origin, of_chunk))
                samples.append(records[random.choice(len(records), round(share * len(records)), replace=False)])
            advance(_READING_SHARE * len(placed))
        out.seek(HEADER.size)
        nodes = _write_nodes(out, tree, lambda count: advance((1 - _READING_SHARE) * count))
    if left_out := cloud.point_count - sum(node["count"] for node in nodes):
        cloud.warnings.add(f"the view leaves out points that are not numbers, or lie very far away: {left_out:,}")
        advance((1 - _READING_SHARE) * left_out)
    index: dict[str, Any] = {"step": STEP, "nodes": nodes}
    if nodes and origin is not None:
        sample = _steps(np.concatenate(samples)) * STEP
        sample = sample if sample.size else tree.bounds.T
        bulk = np.percentile(sample, [0.5, 50, 99.5], axis=1, method="nearest")  # strays must not frame the view
        index |= {"origin": origin.tolist(), "bulk": bulk.tolist(), "spacing": _spacing(sample, share)}
    text, start = json.dumps(index, separators=(",", ":")).encode(), out.tell()
    out.write(text)
    out.seek(0)
    out.write(HEADER.pack(SIGNATURE, start, len(text)))


@np.errstate(over="ignore", invalid="ignore")
def _records(metres: np.ndarray, origin: np.ndarray, facts: np.ndarray) -> np.ndarray:
    steps = np.rint((metres - origin[:, None]) / STEP)
    records = np.empty(len(facts), _RECORD)
    records["X"], records["Y"], records["Z"] = steps
    records["facts"] = facts
    fits = in_range(metres) & (np.abs(steps[:2]) < 2**31 - 1).all(0)
    return records if fits.all() else records[fits]


def _steps(records: np.ndarray) -> np.ndarray:
    return np.array([records[axis] for axis in "XYZ"], np.int64)


def _write_nodes(out: BinaryIO, tree: Octree, advance: Advance) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = []
    numbers, (_, side) = {}, tree.cube
    for (level, x, y, z), records in tree.nodes():
        for start in range(0, len(records), _NODE_POINTS):
            piece = records[start : start + _NODE_POINTS]
            steps = _steps(piece)
            low, high = steps.min(1), steps.max(1)
            is_wide = bool((high - low).max() > np.iinfo(np.uint16).max)
            numbers[level, x, y, z] = len(nodes)
            nodes.append(
                {
                    "parent": numbers.get((level - 1, x // 2, y // 2, z // 2)),
                    "cell": side / 2**level / GRID,
                    "low": low.tolist(),
                    "high": high.tolist(),
                    "wide": is_wide,
                    "count": len(piece),
                    "offset": out.tell(),
                }
            )
            out.write(piece["facts"].tobytes())
            out.write((steps - low[:, None]).T.astype("<f4" if is_wide else "<u2", order="C").data)
            advance(len(piece))
    return nodes


def _spacing(sample: np.ndarray, share: float) -> float:
    """Metres between points in plan, from the smallest squares in which most of the sample has company."""
    for side in 2.0 ** np.arange(-5, 12):
        columns, rows = (sample[:2] // side).astype(np.int64)
        _, square, counts = np.unique((columns << 32) + rows, return_inverse=True, return_counts=True)
        if (company := np.median(counts[square])) >= 16:
            return float(side * np.sqrt(share / company))
    return 1.0
