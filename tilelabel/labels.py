"""The class of every point of a file, decided from the votes."""

import numpy as np

from api_schemas.metrics import ClassCount
from api_schemas.model_card import ModelClass
from api_schemas.options import LabelOptions
from tilelabel import asprs
from tilelabel.asprs import HIGH_NOISE, HIGH_VEGETATION, LOW_NOISE, LOW_VEGETATION, NEVER_CLASSIFIED, OTHER
from tilelabel.formats.cloud import PERCENT, chunk_spans
from tilelabel.geometry.kernel import kernel
from tilelabel.voting import Ballots


@kernel
def _decide(
    probabilities: np.ndarray,
    heights: np.ndarray,
    codes: np.ndarray,
    by_height: np.ndarray,
    vegetation_limits: tuple[float, float],
    min_confidence: float,
    undecided: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's code and confidence, and for each code its points and the sum of their winning probabilities."""
    chosen, confidence, totals = np.empty(len(heights), np.uint8), np.empty(len(heights), np.uint8), np.zeros((256, 2))
    for point in range(len(heights)):
        winner, best = 0, probabilities[point, 0]
        for index in range(1, len(codes)):
            if probabilities[point, index] > best:
                winner, best = index, probabilities[point, index]
        code, height, percent = codes[winner], heights[point], int(best * PERCENT + 0.5)
        if percent / PERCENT < min_confidence:  # as written, so that the file bears the threshold out
            code = undecided
        elif by_height[winner] and code == HIGH_VEGETATION:
            code = LOW_VEGETATION + int(height >= vegetation_limits[0]) + int(height >= vegetation_limits[1])
        elif by_height[winner] and code == LOW_NOISE and height > 0:
            code = HIGH_NOISE
        chosen[point], confidence[point] = code, percent
        totals[code, 0] += 1
        totals[code, 1] += best
    return chosen, confidence, totals


class Labels:
    """One byte per point, or two with confidence: most of the memory that grows with the file."""

    def __init__(self, point_count: int, classes: list[ModelClass], options: LabelOptions) -> None:
        self.codes = np.empty(point_count, np.uint8)
        self.confidence = np.zeros(point_count, np.uint8) if options.confidence else None
        self._names = asprs.class_names(classes)
        # For points that get no class. In a class map of the user's own, 1 may be taken.
        self.undecided = NEVER_CLASSIFIED if self._names[OTHER] != asprs.class_names()[OTHER] else OTHER
        codes, by_height = (np.array(column) for column in zip(*((c.code, c.by_height) for c in classes), strict=True))
        self._rules = codes, by_height, options.vegetation_limits, float(options.min_confidence), self.undecided
        self._totals = np.zeros((256, 2))

    def decide(self, ballots: Ballots) -> None:
        chosen, confidence, totals = _decide(ballots.probabilities, ballots.heights, *self._rules)
        self.codes[ballots.indices] = chosen
        if self.confidence is not None:
            self.confidence[ballots.indices] = confidence
        self._totals += totals

    def class_counts(self) -> list[ClassCount]:
        counts = np.zeros(256, np.int64)
        for span in chunk_spans(len(self.codes)):
            counts += np.bincount(self.codes[span], minlength=256)
        return [
            ClassCount(
                code=code,
                name=self._names[code],
                points=counts[code],
                mean_confidence=round(confidence / decided, 4) if decided else None,
            )
            for code, (decided, confidence) in enumerate(self._totals.tolist())
            if counts[code]
        ]
