"""Scores against reference labels."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from api_schemas.metrics import ClassScore, ConfusionMatrix, Evaluation
from api_schemas.model_card import NO_LABEL, ModelClass
from api_schemas.options import Attribute
from tilelabel import asprs
from tilelabel.asprs import CODE_COUNT, class_names
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import WHOLE, Chunk, PointCloud, chunk_spans
from tilelabel.labels.class_rules import ClassRules

_ROUNDING = 0.011  # in the file's units: a copy of a file may have had its coordinates rounded to hundredths
_FLOAT32_ROUNDING = 2.0**-23  # relative


class Confusion:
    """Counts of every pair of reference code and predicted code.

    With `merge_vegetation`, low, medium and high vegetation count as one class.
    """

    def __init__(
        self, merge_vegetation: bool = False, classes: Sequence[ModelClass] = (), rules: ClassRules | None = None
    ) -> None:
        self._counts = np.zeros((CODE_COUNT, CODE_COUNT), np.int64)  # by reference code, then predicted code
        self._names = list(rules.names) if rules else class_names(classes)
        self.scored_as = np.zeros(NO_LABEL + 1, np.int64)  # by code; 0 is not scored
        self.scored_as[:CODE_COUNT] = np.arange(CODE_COUNT)

        splits_vegetation = not classes or any(entry.by_height for entry in classes)
        if merge_vegetation and splits_vegetation:
            vegetation = np.array(asprs.SPLIT_BY_HEIGHT[asprs.HIGH_VEGETATION])
            low, medium, high = rules.output_code[vegetation] if rules else vegetation
            self.scored_as[[low, medium]] = high
            self._names[high] = "vegetation"

    @classmethod
    def pooled(cls, evaluations: Iterable[Evaluation]) -> Evaluation | None:
        """The scores of the evaluations' summed confusion matrices."""
        pool = cls()
        for evaluation in evaluations:
            codes = evaluation.confusion_matrix.codes
            pool._counts[np.ix_(codes, codes)] += evaluation.confusion_matrix.counts
            for score in evaluation.classes:
                pool._names[score.code] = score.name
        return pool.evaluation()

    def add(self, reference: np.ndarray, predicted: np.ndarray) -> None:
        """Count points with these (N,) codes."""
        pairs = self.scored_as[reference] * CODE_COUNT + self.scored_as[predicted]
        self._counts += np.bincount(pairs, minlength=self._counts.size).reshape(self._counts.shape)

    def evaluation(self) -> Evaluation | None:
        """The scores so far, or None if no point has a reference label."""
        matrix = self._counts.copy()
        matrix[asprs.NEVER_CLASSIFIED] = 0
        codes = np.flatnonzero(matrix.sum(axis=0) + matrix.sum(axis=1))
        if not len(codes):
            return None
        matrix = matrix[np.ix_(codes, codes)]
        classes = [
            self._score(code, matrix[row, row], matrix[row].sum(), matrix[:, row].sum())
            for row, code in enumerate(codes.tolist())
        ]
        return Evaluation(
            points=matrix.sum(),
            overall_accuracy=matrix.trace() / matrix.sum(),
            mean_iou=float(np.mean([score.iou for score in classes if score.reference_points])),
            classes=classes,
            confusion_matrix=ConfusionMatrix(codes=codes.tolist(), counts=matrix.tolist()),
        )

    def _score(self, code: int, correct: int, reference_points: int, predicted_points: int) -> ClassScore:
        return ClassScore(
            code=code,
            name=self._names[code],
            reference_points=reference_points,
            predicted_points=predicted_points,
            iou=correct / (reference_points + predicted_points - correct),
            precision=correct / max(predicted_points, 1),
            recall=correct / max(reference_points, 1),
            f1=2 * correct / (reference_points + predicted_points),
        )


def check_point_counts(cloud: PointCloud, reference: PointCloud) -> None:
    """Raise BadFileError unless the two have equally many points."""
    if cloud.point_count != reference.point_count:
        raise BadFileError(
            f"the reference {reference.name} has {reference.point_count:,} points, "
            f"but {cloud.name} has {cloud.point_count:,}"
        )


def with_reference(
    cloud: PointCloud, reference: PointCloud | None, attributes: Collection[Attribute] = (), part: slice = WHOLE
) -> Iterator[tuple[Chunk, np.ndarray]]:
    """Each chunk with its (N,) reference classes: its own, or those of a second file of the same points."""
    if reference is None:
        for chunk in cloud.chunks(attributes, part):
            yield chunk, chunk.labels
        return
    check_point_counts(cloud, reference)
    spans = chunk_spans(cloud.point_count, part)
    for span, chunk, other in zip(spans, cloud.chunks(attributes, part), reference.chunks((), part), strict=True):
        is_same = np.isclose(chunk.xyz, other.xyz, rtol=_FLOAT32_ROUNDING, atol=_ROUNDING).all(axis=0)
        # LAS cannot hold NaN or infinity, so a copy has such a point somewhere else.
        is_same |= ~np.isfinite(chunk.xyz + other.xyz).all(axis=0)
        if not is_same.all():
            raise BadFileError(
                f"the reference {reference.name} must hold the points of {cloud.name} in the same order, "
                f"but point {span.start + is_same.argmin() + 1:,} lies elsewhere"
            )
        yield chunk, other.labels
