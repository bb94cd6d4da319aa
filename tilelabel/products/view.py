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
UNSCORED, RIGHT, WRONG = range(3)  # a point's score
_RECORD = np.dtype([("X", "<i4"), ("Y", "<i4"), ("Z", "<i4"), ("facts", "u1", 4)])  # coordinates in STEPs
_NODE_POINTS = 250_000  # the most that the page must fetch at once
_SAMPLE_POINTS = 50_000  # from which the index's bulk and spacing are estimated
_BULK_PERCENTILES = [0.5, 50, 99.5]  # so that stray points do not frame the view
_READING_SHARE = 0.7  # of the time
_SQUARE_SIDES = 2.0 ** np.arange(-5, 12)  # metres: tried in turn to estimate the spacing
_POINTS_PER_SQUARE = 16  # of the sample: enough for that estimate


def point_facts(
    point_labels: PointLabels, reference: np.ndarray | None, rules: ClassRules, merge_vegetation: bool
) -> Iterator[np.ndarray]:
    """For each chunk, (N, 4) bytes: class, confidence, reference class and score."""
    scored_as = Confusion(merge_vegetation, rules.classes, rules).scored_as.astype(np.uint8)
    for span in chunk_spans(len(point_labels.classes)):
        facts = np.zeros((span.stop - span.start, 4), np.uint8)
        facts[:, 0] = point_labels.classes[span]
        if point_labels.confidence is not None:
            facts[:, 1] = point_labels.confidence[span]
        if reference is not None:
            predicted = point_labels.classes[span]
            if point_labels.standard is not None:  # the metrics score the model's choice, written or not
                predicted = rules.output_code[point_labels.standard[span]]
            truth = scored_as[reference[span]]
            scores = np.where(truth == scored_as[predicted], RIGHT, WRONG)
            facts[:, 2] = truth
            facts[:, 3] = np.where(truth == NEVER_CLASSIFIED, UNSCORED, scores)
        yield facts


def write_view(
    out: BinaryIO, cloud: PointCloud, frame: MetricFrame, facts: Iterator[np.ndarray], advance: Advance
) -> None:
    """Write the view of a cloud, with the `point_facts` of its chunks. `advance` is told of every point once."""

    def advance_reading(points: float) -> None:
        advance(_READING_SHARE * points)

    def advance_writing(points: float) -> None:
        advance((1 - _READING_SHARE) * points)

    sample_share = min(_SAMPLE_POINTS / max(cloud.point_count, 1), 1)
    with naming_write_errors("the scratch file in TMPDIR"), tempfile.TemporaryFile() as scratch:
        tree = Octree(scratch, _RECORD, STEP)
        origin, sample = _fill_tree(tree, cloud, frame, facts, sample_share, advance_reading)
        out.seek(HEADER.size)
        nodes = _write_nodes(out, tree, advance_writing)

    left_out = cloud.point_count - sum(node["count"] for node in nodes)
    if left_out:
        cloud.warnings.add(f"the view leaves out points that are not numbers, or lie very far away: {left_out:,}")
        advance_writing(left_out)

    index: dict[str, Any] = {"step": STEP, "nodes": nodes}
    if nodes and origin is not None:
        metres = _steps(sample) * STEP if len(sample) else tree.bounds.T
        index["origin"] = origin.tolist()
        index["bulk"] = np.percentile(metres, _BULK_PERCENTILES, axis=1, method="nearest").tolist()
        index["spacing"] = _spacing(metres, sample_share)
    text = json.dumps(index, separators=(",", ":")).encode()
    index_offset = out.tell()
    out.write(text)
    out.seek(0)
    out.write(HEADER.pack(SIGNATURE, index_offset, len(text)))


def _fill_tree(
    tree: Octree,
    cloud: PointCloud,
    frame: MetricFrame,
    facts: Iterator[np.ndarray],
    sample_share: float,
    advance: Advance,
) -> tuple[np.ndarray | None, np.ndarray]:
    """Add the cloud's points. Returns their (3,) origin in metres, or None without points, and a sample of records."""
    origin = None
    samples = [np.empty(0, _RECORD)]
    random = np.random.default_rng(0)
    for chunk, chunk_facts in zip(cloud.chunks(), facts, strict=True):
        frame.to_metres(chunk.xyz)
        placed = in_range(chunk.xyz)
        if placed.any():
            if origin is None:
                median_xy = np.percentile(chunk.xyz[:2, placed], 50, axis=1, method="nearest")
                origin = np.append(median_xy.round(), 0)  # heights stay as they are
            records = _records(chunk.xyz, origin, chunk_facts)
            tree.add(records)
            sample_size = round(sample_share * len(records))
            samples.append(records[random.choice(len(records), sample_size, replace=False)])
        advance(len(placed))
    return origin, np.concatenate(samples)


@np.errstate(over="ignore", invalid="ignore")
def _records(metres: np.ndarray, origin: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """The records of those of (3, N) points that are in range, and within 32 bits of the origin."""
    steps = np.rint((metres - origin[:, None]) / STEP)
    records = np.empty(len(facts), _RECORD)
    records["X"], records["Y"], records["Z"] = steps
    records["facts"] = facts
    fits = in_range(metres) & (np.abs(steps[:2]) < np.iinfo(np.int32).max).all(axis=0)
    return records if fits.all() else records[fits]


def _steps(records: np.ndarray) -> np.ndarray:
    """(3, N) int64 coordinates, in STEPs from the origin."""
    return np.array([records[axis] for axis in "XYZ"], np.int64)


def _write_nodes(out: BinaryIO, tree: Octree, advance: Advance) -> list[dict[str, Any]]:
    """Write the tree's points, and return the index's entry for each node. A large node becomes several."""
    nodes: list[dict[str, Any]] = []
    number_of_key = {}
    _, side = tree.cube
    for (level, x, y, z), records in tree.nodes():
        for start in range(0, len(records), _NODE_POINTS):
            piece = records[start : start + _NODE_POINTS]
            steps = _steps(piece)
            low, high = steps.min(axis=1), steps.max(axis=1)
            is_wide = bool((high - low).max() > np.iinfo(np.uint16).max)
            number_of_key[level, x, y, z] = len(nodes)
            nodes.append(
                {
                    "parent": number_of_key.get((level - 1, x // 2, y // 2, z // 2)),
                    "cell": side / 2**level / GRID,
                    "low": low.tolist(),
                    "high": high.tolist(),
                    "wide": is_wide,
                    "count": len(piece),
                    "offset": out.tell(),
                }
            )
            offsets = (steps - low[:, None]).T
            out.write(piece["facts"].tobytes())
            out.write(offsets.astype("<f4" if is_wide else "<u2", order="C").data)
            advance(len(piece))
    return nodes


def _spacing(sample: np.ndarray, sample_share: float) -> float:
    """Metres between a cloud's points in plan, from a (3, N) sample in metres that holds this share of them."""
    for side in _SQUARE_SIDES:
        columns, rows = (sample[:2] // side).astype(np.int64)
        _, square_of_point, counts = np.unique((columns << 32) + rows, return_inverse=True, return_counts=True)
        typical_count = np.median(counts[square_of_point])
        if typical_count >= _POINTS_PER_SQUARE:
            return float(side * np.sqrt(sample_share / typical_count))
    return 1.0
