"""The stitch stage: turn a tile's votes into classes, and write its result, its products and its report."""

from itertools import chain

import numpy as np

from api_schemas.metrics import Evaluation
from api_schemas.report import Report
from tilelabel.blocks.tiling import MAX_DISTANCE, MAX_HEIGHT
from tilelabel.evaluation.metrics import Confusion
from tilelabel.formats.cloud import PointCloud, PointLabels, chunk_spans
from tilelabel.inference.coverage import unlike_training
from tilelabel.inference.zones import ZoneMerger, ZoneVotes
from tilelabel.labels.class_rules import ClassRules
from tilelabel.labels.decision import CHOICE, LabelDecider
from tilelabel.labels.tile_labels import Labels
from tilelabel.pipeline.context import RunContext, Tile
from tilelabel.pipeline.tasks import StitchResult, StitchTask
from tilelabel.runtime.paths import shown
from tilelabel.runtime.progress import OnShare, counting
from tilelabel.runtime.scratch import get

_METRES_PER_KM = 1000


def run_stitch(task: StitchTask, context: RunContext, on_share: OnShare) -> StitchResult:
    tile = context.tile(task.tile)
    header = task.header
    outputs = context.outputs(tile, header.frame)
    labels = context.new_labels(tile, header.points)
    _restore_tile_stage(task, context, tile.cloud, labels)
    _apply_votes(task, context, labels, on_share)

    report = _report(task, context, tile, labels)
    point_labels = PointLabels(labels.codes, labels.confidence, labels.standard)
    products = outputs.write(point_labels, labels.truth, report, counting(header.points, on_share))
    report.products = {key: shown(name) for key, name in products.items()}

    # Each stage may have read the file in another process, with warnings of its own.
    file_warnings = tile.cloud.warnings | set(header.warnings)
    for part in task.tiled:
        file_warnings.update(part.warnings)
    report.warnings += sorted(file_warnings)
    return StitchResult(report=report, output_format=tile.output_format)


def _restore_tile_stage(task: StitchTask, context: RunContext, cloud: PointCloud, labels: Labels) -> None:
    """Read back the initial labels and the coding bits that the tile stage left in scratch files."""
    first_index = 0
    coding_bits = []
    for part in task.tiled:
        read = context.scratch.reader(part.file, chain(*part.initial_labels, part.coding_bits))
        for column_spans in part.initial_labels:
            point_count = column_spans[0].size  # a column has one byte a point
            for column, span in zip(labels.columns, column_spans, strict=True):
                read(span.offset, column[first_index : first_index + point_count])
            first_index += point_count
        coding_bits += [get(read, span, np.uint8) for span in part.coding_bits]
    if task.header.needs_coding_bits:
        cloud.coding_bits = dict(enumerate(coding_bits))


def _apply_votes(task: StitchTask, context: RunContext, labels: Labels, on_share: OnShare) -> None:
    """Enter the classes that each region decided, and decide those of the zones that regions share."""
    decider = LabelDecider(context.rules, context.options)
    merger = ZoneMerger()
    class_count = len(context.card.classes)
    for votes in task.votes:
        open_spans = [span for _, _, span in votes.open]
        read = context.scratch.reader(votes.file, [*votes.decided, *open_spans])
        for span in votes.decided:
            labels.write(get(read, span, CHOICE))
        for zone, block, span in votes.open:
            complete = merger.merge(ZoneVotes.unpacked(zone, block, get(read, span, np.uint8), class_count))
            if complete:
                labels.write(decider.decide(complete))
        on_share(0)  # lets the caller cancel
    # A zone stays incomplete only if a neighbour that was found late made a block dense enough to be subsampled.
    for zone_votes in merger.open():
        labels.write(decider.decide(zone_votes))


def _report(task: StitchTask, context: RunContext, tile: Tile, labels: Labels) -> Report:
    """The report as far as it is known before writing."""
    header = task.header
    coverage = list(chain.from_iterable(votes.coverage for votes in task.votes))
    warnings = _point_warnings(task, context.rules) + unlike_training(coverage, context.card.training)
    evaluation = None
    if labels.truth is not None:
        evaluation = _evaluate(labels.truth, labels.predicted, context)
        if evaluation is None:
            reference = tile.reference or tile.cloud
            warnings.append(f"nothing was scored: {reference.name} has no classified points")
    providers = sorted({votes.provider for votes in task.votes})
    return Report(
        points=header.points,
        classes=labels.class_counts(),
        evaluation=evaluation,
        model=",".join(bundle.card.name for bundle in context.bundles),
        provider=",".join(providers) or header.provider,
        horizontal_unit=header.frame.horizontal,
        vertical_unit=header.frame.vertical,
        warnings=warnings,
        seconds=task.seconds,
    )


def _point_warnings(task: StitchTask, rules: ClassRules) -> list[str]:
    """Warnings about the points that the model did not label."""
    warnings = []
    if not task.header.points:
        warnings.append("the file holds no points")
    kept = sum(part.kept for part in task.tiled)
    if kept:
        as_class = f" or as class {', '.join(map(str, rules.kept))}" if rules.kept else ""
        warnings.append(f"points that arrived withheld{as_class} kept their class: {kept:,}")
    misplaced = sum(part.misplaced for part in task.tiled)
    if misplaced:
        limits = f"{MAX_DISTANCE / _METRES_PER_KM:,.0f} km in X or Y, or {MAX_HEIGHT / _METRES_PER_KM:.0f} km in Z"
        fate = f"were left as class {rules.output_code[rules.undecided]}" if rules.writes_all else "were not labelled"
        warnings.append(f"points that are not numbers, or lie beyond {limits}, {fate}: {misplaced:,}")
    return warnings


def _evaluate(truth: np.ndarray, predicted: np.ndarray, context: RunContext) -> Evaluation | None:
    confusion = Confusion(context.options.merge_vegetation, context.card.classes, context.rules)
    for span in chunk_spans(len(truth)):
        confusion.add(truth[span], predicted[span])
    return confusion.evaluation()
