"""Scores against reference labels."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from api_schemas.metrics import ClassScore, ConfusionMatrix, Evaluation
from api_schemas.model_card import NO_LABEL, ModelClass
from api_schemas.options import Attribute
from tilelabel import asprs
from tilelabel.asprs import class_names
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import WHOLE, Chunk, PointCloud, chunk_spans
from tilelabel.labels.class_rules import ClassRules

_ROUNDING = 0.011  # a copy of a file may have had its coordinates rounded to hundredths
_FLOAT32_ROUNDING = 2.0**-23


class Confusion:
    """Counts of every pair of reference code and predicted code."""

    def __init__(
        self, merge_vegetation: bool = False, classes: Sequence[ModelClass] = (), rules: ClassRules | None = None
    ) -> None:
        self._counts = np.zeros(256 * 256, np.int64)
        self._names = list(rules.names) if rules else class_names(classes)
        self.scored_as = np.pad(np.arange(256), (0, NO_LABEL - 255))
        if merge_vegetation and (not classes or any(entry.by_height for entry in classes)):
            vegetation = np.array(asprs.SPLIT_BY_HEIGHT[asprs.HIGH_VEGETATION])
            *lower, high = rules.output_code[vegetation] if rules else vegetation
            self.scored_as[lower], self._names[high] = high, "vegetation"

    @classmethod
    def pooled(cls, evaluations: Iterable[Evaluation]) -> Evaluation | None:
        pool = cls()
        for evaluation in evaluations:
            codes = evaluation.confusion_matrix.codes
            pool._counts.reshape(256, 256)[np.ix_(codes, codes)] += evaluation.confusion_matrix.counts
            for score in evaluation.classes:
                pool._names[score.code] = score.name
        return pool.evaluation()

    def add(self, reference: np.ndarray, predicted: np.ndarray) -> None:
        self._counts += np.bincount(self.scored_as[reference] << 8 | self.scored_as[predicted], minlength=256 * 256)

    def evaluation(self) -> Evaluation | None:
        """None if no point has a reference label."""
        matrix = self._counts.reshape(256, 256).copy()
        matrix[asprs.NEVER_CLASSIFIED] = 0
        codes = np.flatnonzero(matrix.sum(0) + matrix.sum(1))
        if not len(codes):
            return None
        matrix = matrix[np.ix_(codes, codes)]
        columns = zip(codes.tolist(), matrix.diagonal(), matrix.sum(1), matrix.sum(0), strict=True)
        classes = [self._score(*column) for column in columns]
        return Evaluation(
            points=matrix.sum(),
            overall_accuracy=matrix.trace() / matrix.sum(),
            mean_iou=float(np.mean([score.iou for score in classes if score.reference_points])),
            classes=classes,
            confusion_matrix=ConfusionMatrix(codes=codes.tolist(), counts=matrix.tolist()),
        )

    def _score(self, code: int, hits: int, truths: int, claims: int) -> ClassScore:
        return ClassScore(
            code=code,
            name=self._names[code],
            reference_points=truths,
            predicted_points=claims,
            iou=hits / (truths + claims - hits),
            precision=hits / max(claims, 1),
            recall=hits / max(truths, 1),
            f1=2 * hits / (truths + claims),
        )


def check_point_counts(cloud: PointCloud, reference: PointCloud) -> None:
    if cloud.point_count != reference.point_count:
        raise BadFileError(
            f"the reference {reference.name} has {reference.point_count:,} points, "
            f"but {cloud.name} has {cloud.point_count:,}"
        )


def with_reference(
    cloud: PointCloud, reference: PointCloud | None, attributes: Collection[Attribute] = (), part: slice = WHOLE
) -> Iterator[tuple[Chunk, np.ndarray]]:
    """Each chunk with its reference classes: its own, or those of a second file of the same points."""
    if reference is None:
        yield from ((chunk, chunk.labels) for chunk in cloud.chunks(attributes, part))
        return
    check_point_counts(cloud, reference)
    spans = chunk_spans(cloud.point_count, part)
    for span, chunk, other in zip(spans, cloud.chunks(attributes, part), reference.chunks((), part), strict=True):
        same = np.isclose(chunk.xyz, other.xyz, _FLOAT32_ROUNDING, _ROUNDING).all(0)
        same |= ~np.isfinite(chunk.xyz + other.xyz).all(0)  # LAS has put such a point somewhere
        if not same.all():
            raise BadFileError(
                f"the reference {reference.name} must hold the points of {cloud.name} in the same order, "
                f"but point {span.start + same.argmin() + 1:,} lies elsewhere"
            )
        yield chunk, other.labels
