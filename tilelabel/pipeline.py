"""The one pipeline behind the command line, the Python API and the worker."""

import tempfile
from pathlib import Path

import numpy as np

from api_schemas.metrics import Evaluation
from api_schemas.model_card import ModelCard
from api_schemas.options import LabelOptions
from api_schemas.report import Report
from tilelabel import asprs
from tilelabel.attributes import as_channels, pack_readings
from tilelabel.bundle import Bundle
from tilelabel.class_rules import ClassRules
from tilelabel.coverage import Coverage, unlike_training
from tilelabel.errors import BadFileError
from tilelabel.formats import Cloud
from tilelabel.formats.cloud import Advance, Verdicts, chunk_spans, require_attributes
from tilelabel.formats.declared_units import parse_crs
from tilelabel.formats.output import naming_write_errors
from tilelabel.formats.units import MetricFrame, resolve_frame
from tilelabel.inference import load_network
from tilelabel.labels import Labels
from tilelabel.metrics import Confusion, reference_table, with_reference
from tilelabel.parallel import ordered_map, plan_batches
from tilelabel.products import Outputs, check_outputs
from tilelabel.progress import OnProgress, Progress
from tilelabel.resources import Resources
from tilelabel.tiling import MAX_DISTANCE, MAX_HEIGHT, BlockKey, BlockStore, in_range
from tilelabel.voting import Panel, Seams, Votes, vote


def label_cloud(
    cloud: Cloud,
    destination: Path,
    bundles: list[Bundle],
    options: LabelOptions,
    *,
    reference: Cloud | None = None,
    on_progress: OnProgress | None = None,
    resources: Resources | None = None,
) -> Report:
    """Write `cloud` to `destination` with new classes. Several `bundles` vote as an ensemble."""
    progress, card = Progress(on_progress, options.votes * len(bundles)), bundles[0].card
    with progress.stage("inspect"):
        check_outputs(destination, options, [each.path for each in (cloud, reference) if each])
        rules, crs = ClassRules(card.classes, options), parse_crs(options.crs)
        require_attributes(cloud, card.preprocessing.attributes)
        frame = resolve_frame(cloud, options.units, options.z_units, crs)
        outputs = Outputs(cloud, destination, options, rules, frame, crs)
        resources = resources or Resources.from_environment()
        networks = [load_network(bundle, options.device, resources.backend) for bundle in bundles]
    truth = np.empty(cloud.point_count, np.uint8) if reference or options.evaluate else None
    labels = Labels(cloud, rules, options, is_scored=truth is not None)
    with naming_write_errors("the scratch file in TMPDIR"), tempfile.TemporaryFile() as scratch:
        blocks = BlockStore(scratch, card.preprocessing, finds_noise=asprs.has_noise(card.classes))
        with progress.stage("tile", cloud.point_count) as advance:
            warnings = _tile(cloud, reference, frame, card, blocks, labels, truth, advance)
        with progress.stage("infer", sum(blocks.sizes().values())) as advance:
            coverage = _infer(blocks, Panel(networks, options.votes, options.voting), resources, labels, advance)
    warnings += unlike_training(coverage, card.training)
    confusion = Confusion(options.merge_vegetation, card.classes, rules)
    evaluation = None if truth is None else _evaluate(truth, labels.predicted, confusion)
    if truth is not None and evaluation is None:
        warnings.append(f"nothing was scored: {(reference or cloud).name} has no classified points")
    report = Report(
        points=cloud.point_count,
        classes=labels.class_counts(),
        evaluation=evaluation,
        model=",".join(bundle.card.name for bundle in bundles),
        provider=networks[0].provider,
        horizontal_unit=frame.horizontal,
        vertical_unit=frame.vertical,
        warnings=warnings,
        seconds=progress.seconds,
    )
    with progress.stage("stitch", cloud.point_count) as advance:
        products = outputs.write(Verdicts(labels.codes, labels.confidence, labels.standard), truth, report, advance)
    warnings += sorted(cloud.warnings)
    return report.model_copy(update={"products": products, "warnings": warnings, "seconds": progress.seconds})


def _tile(
    cloud: Cloud,
    reference: Cloud | None,
    frame: MetricFrame,
    card: ModelCard,
    blocks: BlockStore,
    labels: Labels,
    truth: np.ndarray | None,
    advance: Advance,
) -> list[str]:
    """Send the points to their blocks, set the labels of those that the network will not see, and return warnings."""
    kept = misplaced = 0
    settings, rules, scored_as = card.preprocessing, labels.rules, reference_table(labels.rules)
    chunks, blank = with_reference(cloud, reference, settings.attributes), set(settings.attributes)
    for span, (chunk, classes) in zip(chunk_spans(cloud.point_count), chunks, strict=True):
        frame.to_metres(chunk.xyz)
        placed, channels = in_range(chunk.xyz), as_channels(chunk.attributes, len(classes), settings)
        hidden, keep = labels.start(span, chunk, placed)
        blank = {name for name in blank if not chunk.attributes[name].any()}
        blocks.add(chunk.xyz, pack_readings(chunk.returns, channels), placed & ~hidden, span.start)
        if truth is not None:  # a kept class is no prediction, so it earns no score
            truth[span] = np.where(keep, asprs.NEVER_CLASSIFIED, scored_as[classes])
        kept, misplaced = kept + int(keep.sum()), misplaced + int((~placed & ~keep).sum())
        advance(len(keep))
    if blank and cloud.point_count:
        raise BadFileError(f"the {min(blank)} of {cloud.name} is zero at every point, and the model reads it")
    limits = f"{MAX_DISTANCE / 1000:,.0f} km in X or Y, or {MAX_HEIGHT / 1000:.0f} km in Z"
    unplaced = f"points that are not numbers, or lie beyond {limits},"
    as_class = f" or as class {', '.join(map(str, rules.kept))}" if rules.kept else ""
    left = f"were left as class {rules.output_code[rules.undecided]}" if rules.writes_all else "were not labelled"
    notes = {
        "the file holds no points": not cloud.point_count,
        f"points that arrived withheld{as_class} kept their class: {kept:,}": kept,
        f"{unplaced} {left}: {misplaced:,}": misplaced,
    }
    return [note for note, applies in notes.items() if applies]


def _infer(blocks: BlockStore, panel: Panel, resources: Resources, labels: Labels, advance: Advance) -> list[Coverage]:
    sizes, seams, coverage = blocks.sizes(), Seams(), []
    batch_points = panel.networks[0].batch_points if panel.voting == "blocks" else 0
    voxel_bytes = max(network.card.voxel_bytes for network in panel.networks)
    batches = plan_batches(sizes, batch_points, voxel_bytes, resources.memory_mb * 1_000_000)

    def run(keys: list[BlockKey]) -> tuple[list[Votes], np.ndarray]:
        loaded, noise = list(map(blocks.load, keys)), np.concatenate(list(map(blocks.low_noise, keys)))
        return vote(loaded, panel, advance), noise

    # Results are taken in block order, so that sums of floats come out the same on any number of threads.
    with ordered_map(run, batches, resources.threads) as results:
        for batch, noise in results:
            labels.mark_low_noise(noise)
            while batch:  # lets go of each block's votes before waiting for the next
                coverage.append(_count(batch.pop(0), seams, labels))
    return coverage


def _count(votes: Votes, seams: Seams, labels: Labels) -> Coverage:
    for ballots in filter(None, map(seams.merge, votes.zones)):
        labels.decide(ballots)
    return votes.coverage


def _evaluate(truth: np.ndarray, predicted: np.ndarray, confusion: Confusion) -> Evaluation | None:
    for span in chunk_spans(len(truth)):
        confusion.add(truth[span], predicted[span])
    return confusion.evaluation()
