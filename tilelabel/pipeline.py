"""The one pipeline behind the command line, the Python API and the worker."""

import tempfile
from pathlib import Path

import numpy as np

from api_schemas.metrics import Evaluation
from api_schemas.options import LabelOptions
from api_schemas.report import Report
from tilelabel import asprs
from tilelabel.bundle import Bundle
from tilelabel.coverage import Coverage, unlike_training
from tilelabel.formats import Cloud
from tilelabel.formats.cloud import Advance, Verdicts, chunk_spans
from tilelabel.formats.output import atomic_output, check_destination, choose_writer, naming_write_errors
from tilelabel.formats.units import MetricFrame, resolve_frame
from tilelabel.inference import Network, load_network
from tilelabel.labels import Labels
from tilelabel.metrics import Confusion, with_reference
from tilelabel.parallel import ordered_map, plan_batches
from tilelabel.progress import OnProgress, Progress
from tilelabel.resources import Resources
from tilelabel.tiling import MAX_DISTANCE, MAX_HEIGHT, BlockKey, BlockStore, in_range
from tilelabel.voting import Seams, Votes, vote


def label_cloud(
    cloud: Cloud,
    destination: Path,
    bundle: Bundle,
    options: LabelOptions,
    *,
    reference: Cloud | None = None,
    on_progress: OnProgress | None = None,
    resources: Resources | None = None,
) -> Report:
    """Write `cloud` to `destination` with new classes."""
    progress, card = Progress(on_progress, options.votes), bundle.card
    with progress.stage("inspect"):
        check_destination(destination, [each.path for each in (cloud, reference) if each])
        write = choose_writer(cloud, destination, max(entry.code for entry in card.classes), options.confidence)
        frame = resolve_frame(cloud, options.units, options.z_units)
        resources = resources or Resources.from_environment()
        network = load_network(bundle, options.device, resources.backend)
    labels = Labels(cloud.point_count, card.classes, options)
    truth = np.empty(cloud.point_count, np.uint8) if reference or options.evaluate else None
    with naming_write_errors("the scratch file in TMPDIR"), tempfile.TemporaryFile() as scratch:
        blocks = BlockStore(scratch, card.preprocessing)
        with progress.stage("tile", cloud.point_count) as advance:
            warnings = _tile(cloud, reference, frame, blocks, labels, truth, advance)
        with progress.stage("infer", sum(blocks.sizes().values())) as advance:
            coverage = _infer(blocks, network, options.votes, resources, labels, advance)
    with progress.stage("stitch", cloud.point_count) as advance, atomic_output(destination) as out:
        write(out, Verdicts(labels.codes, labels.confidence), advance)
    warnings += unlike_training(coverage, card.training) + sorted(cloud.warnings)
    evaluation = None if truth is None else _evaluate(truth, labels.codes, options.merge_vegetation)
    if truth is not None and evaluation is None:
        warnings.append(f"nothing was scored: {(reference or cloud).name} has no classified points")
    return Report(
        points=cloud.point_count,
        classes=labels.class_counts(),
        evaluation=evaluation,
        model=card.name,
        provider=network.provider,
        horizontal_unit=frame.horizontal,
        vertical_unit=frame.vertical,
        warnings=warnings,
        seconds=progress.seconds,
    )


def _tile(
    cloud: Cloud,
    reference: Cloud | None,
    frame: MetricFrame,
    blocks: BlockStore,
    labels: Labels,
    truth: np.ndarray | None,
    advance: Advance,
) -> list[str]:
    """Send the points to their blocks, set the labels of those that the network will not see, and return warnings."""
    kept = misplaced = 0
    for span, (chunk, classes) in zip(chunk_spans(cloud.point_count), with_reference(cloud, reference), strict=True):
        frame.to_metres(chunk.xyz)
        keep, placed = chunk.kept, in_range(chunk.xyz)
        blocks.add(chunk.xyz, chunk.returns, placed & ~keep, span.start)
        labels.codes[span] = np.where(keep, chunk.classes, asprs.OTHER)
        if truth is not None:  # a kept class is no prediction, so it earns no score
            truth[span] = np.where(keep, asprs.NEVER_CLASSIFIED, classes)
        kept, misplaced = kept + int(keep.sum()), misplaced + int((~placed & ~keep).sum())
        advance(len(keep))
    limits = f"{MAX_DISTANCE / 1000:,.0f} km in X or Y, or {MAX_HEIGHT / 1000:.0f} km in Z"
    notes = {
        "the file holds no points": not cloud.point_count,
        f"points that arrived withheld or as class 7, 12 or 18 kept their class: {kept:,}": kept,
        f"points that are not numbers, or lie beyond {limits}, were left as class 1: {misplaced:,}": misplaced,
    }
    return [note for note, applies in notes.items() if applies]


def _infer(
    blocks: BlockStore, network: Network, passes: int, resources: Resources, labels: Labels, advance: Advance
) -> list[Coverage]:
    sizes, seams, coverage = blocks.sizes(), Seams(), []
    batches = plan_batches(sizes, network.batch_points, resources.memory_mb * 1_000_000)

    def run(keys: list[BlockKey]) -> tuple[list[Votes], int]:
        return vote(list(map(blocks.load, keys)), network, passes), sum(sizes[key] for key in keys)

    # Results are taken in block order, so that sums of floats come out the same on any number of threads.
    with ordered_map(run, batches, resources.threads) as results:
        for batch, points in results:
            while batch:  # lets go of each block's votes before waiting for the next
                coverage.append(_count(batch.pop(0), seams, labels))
            advance(points)
    return coverage


def _count(votes: Votes, seams: Seams, labels: Labels) -> Coverage:
    for ballots in filter(None, map(seams.merge, votes.zones)):
        labels.decide(ballots)
    return votes.coverage


def _evaluate(truth: np.ndarray, predicted: np.ndarray, merge_vegetation: bool) -> Evaluation | None:
    confusion = Confusion(merge_vegetation)
    for span in chunk_spans(len(truth)):
        confusion.add(truth[span], predicted[span])
    return confusion.evaluation()
