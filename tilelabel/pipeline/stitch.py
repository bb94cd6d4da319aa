"""The last step: a tile's votes become labels, a report and its output files."""

from itertools import chain

import numpy as np

from api_schemas.metrics import Evaluation
from api_schemas.report import Report
from tilelabel.blocks.tiling import MAX_DISTANCE, MAX_HEIGHT
from tilelabel.evaluation.metrics import Confusion
from tilelabel.formats.cloud import Verdicts, chunk_spans
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.output import format_of
from tilelabel.inference.coverage import unlike_training
from tilelabel.inference.voting import Ballots, Seams
from tilelabel.labels.class_rules import ClassRules
from tilelabel.labels.decision import CHOICE, Judge, Labels
from tilelabel.pipeline.context import Bench, Tile
from tilelabel.pipeline.tasks import Stitch, Stitched
from tilelabel.runtime.paths import shown
from tilelabel.runtime.progress import OnShare, counting
from tilelabel.runtime.scratch import get


def stitch(order: Stitch, bench: Bench, on_share: OnShare) -> Stitched:
    tile, header, card = bench.tile(order.tile), order.header, bench.card
    outputs, labels = bench.outputs(tile, header.frame), bench.labels(tile, header.points)
    _restore_marks(order, bench, tile, labels)
    _apply_votes(order, bench, labels, on_share)
    warnings = _notes(order, bench.rules)
    warnings += unlike_training([block for each in order.returns for block in each.coverage], card.training)
    evaluation = None if labels.truth is None else _evaluate(labels.truth, labels.predicted, bench)
    if labels.truth is not None and evaluation is None:
        warnings.append(f"nothing was scored: {(tile.reference or tile.cloud).name} has no classified points")
    report = Report(
        points=header.points,
        classes=labels.class_counts(),
        evaluation=evaluation,
        model=",".join(bundle.card.name for bundle in bench.bundles),
        provider=",".join(sorted({each.provider for each in order.returns})) or header.provider,
        horizontal_unit=header.frame.horizontal,
        vertical_unit=header.frame.vertical,
        warnings=warnings,
        seconds=order.seconds,
    )
    verdicts = Verdicts(labels.codes, labels.confidence, labels.standard)
    products = outputs.write(verdicts, labels.truth, report, counting(header.points, on_share))
    report.products = {key: shown(name) for key, name in products.items()}
    report.warnings += sorted(tile.cloud.warnings.union(header.warnings, *(each.warnings for each in order.dealt)))
    return Stitched(report=report, output_format=format_of(tile.destination))


def _restore_marks(order: Stitch, bench: Bench, tile: Tile, labels: Labels) -> None:
    first, coding_bits = 0, []
    for dealt in order.dealt:
        read = bench.shelf.reader(dealt.file, chain(*dealt.marks, dealt.coding_bits))
        for spans in dealt.marks:
            for column, (offset, points) in zip(labels.columns, spans, strict=True):
                read(offset, column[first : first + points])
            first += spans[0].size
        coding_bits += [get(read, span, np.uint8) for span in dealt.coding_bits]
    if order.header.notes_coding and isinstance(tile.cloud, LasCloud):
        tile.cloud.coding_bits = dict(enumerate(coding_bits))


def _apply_votes(order: Stitch, bench: Bench, labels: Labels, on_share: OnShare) -> None:
    judge, seams, classes = Judge(bench.rules, bench.options), Seams(), len(bench.card.classes)
    for returns in order.returns:
        read = bench.shelf.reader(returns.file, chain(returns.decided, (span for *_, span in returns.open)))
        for span in returns.decided:
            labels.write(get(read, span, CHOICE))
        for zone, block, span in returns.open:
            if complete := seams.merge(Ballots.unpacked(zone, block, get(read, span, np.uint8), classes)):
                labels.write(judge.decide(complete))
        on_share(0)
    for ballots in seams.open():  # only if a tile that came to light late made a block crowded
        labels.write(judge.decide(ballots))


def _notes(order: Stitch, rules: ClassRules) -> list[str]:
    kept, misplaced = sum(each.kept for each in order.dealt), sum(each.misplaced for each in order.dealt)
    limits = f"{MAX_DISTANCE / 1000:,.0f} km in X or Y, or {MAX_HEIGHT / 1000:.0f} km in Z"
    unplaced = f"points that are not numbers, or lie beyond {limits},"
    as_class = f" or as class {', '.join(map(str, rules.kept))}" if rules.kept else ""
    left = f"were left as class {rules.output_code[rules.undecided]}" if rules.writes_all else "were not labelled"
    notes = {
        "the file holds no points": not order.header.points,
        f"points that arrived withheld{as_class} kept their class: {kept:,}": kept,
        f"{unplaced} {left}: {misplaced:,}": misplaced,
    }
    return [note for note, applies in notes.items() if applies]


def _evaluate(truth: np.ndarray, predicted: np.ndarray, bench: Bench) -> Evaluation | None:
    confusion = Confusion(bench.options.merge_vegetation, bench.card.classes, bench.rules)
    for span in chunk_spans(len(truth)):
        confusion.add(truth[span], predicted[span])
    return confusion.evaluation()
