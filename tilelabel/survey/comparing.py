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
    """The scores of a file against a file, or of a folder against a folder. `on_progress` is told percentages."""
    confusion = Confusion(merge_vegetation)
    pairs = _pairs(predicted, reference)
    for files_done, (predicted_path, reference_path) in enumerate(pairs):
        cloud = open_cloud(predicted_path)
        points_done = 0
        for chunk, truth in with_reference(cloud, open_cloud(reference_path)):
            confusion.add(truth, chunk.classes)
            points_done += len(truth)
            on_progress(100 * (files_done + points_done / cloud.point_count) / len(pairs))
    evaluation = confusion.evaluation()
    if evaluation is None:
        raise BadFileError(f"the reference {shown(reference)} has no classified points")
    return evaluation


def _pairs(predicted: Path, reference: Path) -> list[tuple[Path, Path]]:
    """Each labelled file with its reference.

    A labelled tile may lack a reference. The reverse is an error, since it would flatter the score.
    """
    if not (predicted.is_dir() or reference.is_dir()):
        return [(predicted, reference)]
    if predicted.is_file() or reference.is_file():
        raise BadOptionError(f"{predicted} and {reference} must both be files, or both be folders")
    references = tiles_in(reference)
    pairs = []
    missing = []
    for labelled, truth in zip(partners(references, predicted), references, strict=True):
        if labelled:
            pairs.append((labelled, truth))
        else:
            missing.append(truth.name)
    if missing:
        more = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise BadFileError(f"{predicted} has no file for the reference {missing[0]}{more}")
    return pairs
