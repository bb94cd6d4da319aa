"""The last step: a tile's votes become labels, a report and its output files."""

from itertools import chain

import numpy as np

from api_schemas.metrics import Evaluation
from api_schemas.report import Report
from tilelabel.blocks.tiling import MAX_DISTANCE, MAX_HEIGHT
from tilelabel.evaluation.metrics import Confusion
from tilelabel.formats.cloud import PointLabels, chunk_spans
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


def run_stitch(task: StitchTask, context: RunContext, on_share: OnShare) -> StitchResult:
    tile, header, card = context.tile(task.tile), task.header, context.card
    outputs, labels = context.outputs(tile, header.frame), context.labels(tile, header.points)
    _restore_marks(task, context, tile, labels)
    _apply_votes(task, context, labels, on_share)
    warnings = _notes(task, context.rules)
    warnings += unlike_training([block for each in task.votes for block in each.coverage], card.training)
    evaluation = None if labels.truth is None else _evaluate(labels.truth, labels.predicted, context)
    if labels.truth is not None and evaluation is None:
        warnings.append(f"nothing was scored: {(tile.reference or tile.cloud).name} has no classified points")
    report = Report(
        points=header.points,
        classes=labels.class_counts(),
        evaluation=evaluation,
        model=",".join(bundle.card.name for bundle in context.bundles),
        provider=",".join(sorted({each.provider for each in task.votes})) or header.provider,
        horizontal_unit=header.frame.horizontal,
        vertical_unit=header.frame.vertical,
        warnings=warnings,
        seconds=task.seconds,
    )
    point_labels = PointLabels(labels.codes, labels.confidence, labels.standard)
    products = outputs.write(point_labels, labels.truth, report, counting(header.points, on_share))
    report.products = {key: shown(name) for key, name in products.items()}
    report.warnings += sorted(tile.cloud.warnings.union(header.warnings, *(each.warnings for each in task.tiled)))
    return StitchResult(report=report, output_format=tile.output_format)


def _restore_marks(task: StitchTask, context: RunContext, tile: Tile, labels: Labels) -> None:
    first, coding_bits = 0, []
    for tiled in task.tiled:
        read = context.scratch.reader(tiled.file, chain(*tiled.marks, tiled.coding_bits))
        for spans in tiled.marks:
            for column, (offset, points) in zip(labels.columns, spans, strict=True):
                read(offset, column[first : first + points])
            first += spans[0].size
        coding_bits += [get(read, span, np.uint8) for span in tiled.coding_bits]
    if task.header.notes_coding:
        tile.cloud.coding_bits = dict(enumerate(coding_bits))


def _apply_votes(task: StitchTask, context: RunContext, labels: Labels, on_share: OnShare) -> None:
    decider, merger, classes = LabelDecider(context.rules, context.options), ZoneMerger(), len(context.card.classes)
    for votes in task.votes:
        read = context.scratch.reader(votes.file, chain(votes.decided, (span for *_, span in votes.open)))
        for span in votes.decided:
            labels.write(get(read, span, CHOICE))
        for zone, block, span in votes.open:
            if complete := merger.merge(ZoneVotes.unpacked(zone, block, get(read, span, np.uint8), classes)):
                labels.write(decider.decide(complete))
        on_share(0)
    for zone_votes in merger.open():  # only if a tile that came to light late made a block crowded
        labels.write(decider.decide(zone_votes))


def _notes(task: StitchTask, rules: ClassRules) -> list[str]:
    kept, misplaced = sum(each.kept for each in task.tiled), sum(each.misplaced for each in task.tiled)
    limits = f"{MAX_DISTANCE / 1000:,.0f} km in X or Y, or {MAX_HEIGHT / 1000:.0f} km in Z"
    unplaced = f"points that are not numbers, or lie beyond {limits},"
    as_class = f" or as class {', '.join(map(str, rules.kept))}" if rules.kept else ""
    left = f"were left as class {rules.output_code[rules.undecided]}" if rules.writes_all else "were not labelled"
    notes = {
        "the file holds no points": not task.header.points,
        f"points that arrived withheld{as_class} kept their class: {kept:,}": kept,
        f"{unplaced} {left}: {misplaced:,}": misplaced,
    }
    return [note for note, applies in notes.items() if applies]


def _evaluate(truth: np.ndarray, predicted: np.ndarray, context: RunContext) -> Evaluation | None:
    confusion = Confusion(context.options.merge_vegetation, context.card.classes, context.rules)
    for span in chunk_spans(len(truth)):
        confusion.add(truth[span], predicted[span])
    return confusion.evaluation()
