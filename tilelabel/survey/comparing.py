"""Scoring labelled files against reference files."""

from collections.abc import Callable
from pathlib import Path

from api_schemas.metrics import Evaluation
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.evaluation.metrics import Confusion, with_reference
from tilelabel.formats.opening import open_cloud
from tilelabel.runtime.paths import shown
from tilelabel.survey.tile_files import partners, tiles_in


def compare(
    predicted: Path, reference: Path, merge_vegetation: bool, on_progress: Callable[[float], None]
) -> Evaluation:
    confusion, pairs = Confusion(merge_vegetation), _pairs(predicted, reference)
    for number, paths in enumerate(pairs):
        (cloud, other), done = map(open_cloud, paths), 0
        for chunk, truth in with_reference(cloud, other):
            confusion.add(truth, chunk.classes)
            done += len(truth)
            on_progress(100 * (number + done / cloud.point_count) / len(pairs))
    if (evaluation := confusion.evaluation()) is None:
        raise BadFileError(f"the reference {shown(reference)} has no classified points")
    return evaluation


def _pairs(predicted: Path, reference: Path) -> list[tuple[Path, Path]]:
    """A labelled tile may lack a reference. The reverse would flatter the score."""
    if not (predicted.is_dir() or reference.is_dir()):
        return [(predicted, reference)]
    if predicted.is_file() or reference.is_file():
        raise BadOptionError(f"{predicted} and {reference} must both be files, or both be folders")
    truths = tiles_in(reference)
    pairs = list(zip(partners(truths, predicted), truths, strict=True))
    if missing := [truth.name for labelled, truth in pairs if not labelled]:
        more = f", nor for {len(missing) - 1:,} more" if missing[1:] else ""
        raise BadFileError(f"{predicted} has no file for the reference {missing[0]}{more}")
    return [(labelled, truth) for labelled, truth in pairs if labelled]
