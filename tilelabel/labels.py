"""The class of every point of a file, decided from the votes."""

import numpy as np

from api_schemas.metrics import ClassCount
from api_schemas.model_card import ModelClass
from tilelabel import asprs
from tilelabel.asprs import HIGH_NOISE, HIGH_VEGETATION, LOW_NOISE, LOW_VEGETATION
from tilelabel.formats.cloud import chunk_spans
from tilelabel.geometry.kernel import kernel
from tilelabel.voting import Ballots


@kernel
def _decide(
    probabilities: np.ndarray, heights: np.ndarray, codes: np.ndarray, vegetation_limits: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's code, and for each code its points and the sum of their winning probabilities."""
    chosen, totals = np.empty(len(heights), np.uint8), np.zeros((256, 2))
    for point in range(len(heights)):
        code, best = codes[0], probabilities[point, 0]
        for index in range(1, len(codes)):
            if probabilities[point, index] > best:
                code, best = codes[index], probabilities[point, index]
        height = heights[point]
        if code == HIGH_VEGETATION:
            code = LOW_VEGETATION + int(height >= vegetation_limits[0]) + int(height >= vegetation_limits[1])
        elif code == LOW_NOISE and height > 0:
            code = HIGH_NOISE
        chosen[point] = code
        totals[code, 0] += 1
        totals[code, 1] += best
    return chosen, totals


class Labels:
    """One byte per point: the only thing in memory that grows with the file."""

    def __init__(self, point_count: int, classes: list[ModelClass], vegetation_limits: tuple[float, float]) -> None:
        self.codes = np.empty(point_count, np.uint8)
        self._model_codes = np.array([entry.code for entry in classes], np.int64)
        self._vegetation_limits = vegetation_limits
        self._totals = np.zeros((256, 2))

    def decide(self, ballots: Ballots) -> None:
        chosen, totals = _decide(ballots.probabilities, ballots.heights, self._model_codes, self._vegetation_limits)
        self.codes[ballots.indices] = chosen
        self._totals += totals

    def class_counts(self) -> list[ClassCount]:
        counts = np.zeros(256, np.int64)
        for span in chunk_spans(len(self.codes)):
            counts += np.bincount(self.codes[span], minlength=256)
        return [
            ClassCount(
                code=code,
                name=asprs.class_name(code),
                points=counts[code],
                mean_confidence=round(confidence / decided, 4) if decided else None,
            )
            for code, (decided, confidence) in enumerate(self._totals.tolist())
            if counts[code]
        ]
