"""The class of every point of a file, decided from the votes."""

import numpy as np

from api_schemas.metrics import ClassCount
from api_schemas.options import LabelOptions
from tilelabel.asprs import HIGH_NOISE, HIGH_VEGETATION, LOW_NOISE, LOW_VEGETATION
from tilelabel.class_rules import ClassRules
from tilelabel.formats.cloud import PERCENT, Chunk, PointCloud, chunk_spans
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
    """Each point's code, its confidence in percent, and the probability that this was rounded from."""
    count = len(heights)
    chosen, confidence, winning = np.empty(count, np.uint8), np.empty(count, np.uint8), np.empty(count, np.float32)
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
        chosen[point], confidence[point], winning[point] = code, percent, best
    return chosen, confidence, winning


class Labels:
    """One byte per point, or two with confidence: most of the memory that grows with the file."""

    def __init__(self, cloud: PointCloud, rules: ClassRules, options: LabelOptions, is_scored: bool) -> None:
        self.rules, self._has_own = rules, cloud.has_class_field
        self.codes = np.empty(cloud.point_count, np.uint8)
        # The model's choices, written or not.
        self.predicted = np.empty_like(self.codes) if is_scored and not rules.writes_all else self.codes
        self.confidence = np.zeros(cloud.point_count, np.uint8) if options.needs_confidence else None
        is_recoded = rules.targets or not rules.writes_all
        needs_standard = options.needs_terrain or "view" in options.product_keys
        self.standard = np.full_like(self.codes, rules.undecided) if needs_standard and is_recoded else None
        self._is_kept = np.isin(np.arange(256), rules.kept) & cloud.has_class_field
        self._writes_everywhere = rules.writes_all and rules.kept == rules.hidden
        codes, by_height = (
            np.array(each) for each in zip(*((c.code, c.by_height) for c in rules.classes), strict=True)
        )
        self._settings = codes, by_height, options.vegetation_limits, float(options.min_confidence), rules.undecided
        self._totals = np.zeros((2, 256))  # by code: the points that the model gave it, and their summed probabilities

    def start(self, span: slice, chunk: Chunk, placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give points the class that stands unless a vote replaces it. Returns masks of the hidden, and the kept."""
        rules, blank = self.rules, self.rules.output_code[self.rules.undecided]
        self.predicted[span] = self.codes[span] = blank
        if not self._has_own:
            return np.zeros_like(placed), np.zeros_like(placed)
        hidden = chunk.withheld | np.isin(chunk.classes, rules.hidden, kind="sort")
        kept = hidden if rules.kept == rules.hidden else hidden | self._is_kept[chunk.classes]
        self.codes[span] = np.where(kept | placed | (not rules.writes_all), chunk.classes, blank)
        if self.standard is not None:
            self.standard[span][kept] = rules.model_code[chunk.classes[kept]]
        return hidden, kept

    def decide(self, ballots: Ballots) -> None:
        self._write(ballots.indices, *_decide(ballots.probabilities, ballots.heights, *self._settings))

    def mark_low_noise(self, indices: np.ndarray) -> None:
        count = len(indices)
        self._write(indices, np.full(count, LOW_NOISE), np.full(count, PERCENT), np.ones(count))

    def _write(self, indices: np.ndarray, chosen: np.ndarray, percents: np.ndarray, winning: np.ndarray) -> None:
        codes = self.rules.output_code.take(chosen)
        if self.predicted is not self.codes:
            self.predicted[indices] = codes
        if self.standard is not None:
            is_free = ~self._is_kept[self.codes[indices]]
            self.standard[indices[is_free]] = chosen[is_free]
        if not self._writes_everywhere:
            written = self.rules.is_written[chosen] & ~self._is_kept[self.codes[indices]]
            indices, codes, percents, winning = (each[written] for each in (indices, codes, percents, winning))
        self.codes[indices] = codes
        if self.confidence is not None:
            self.confidence[indices] = percents
        self._totals += np.bincount(codes, minlength=256), np.bincount(codes, winning, 256)

    def class_counts(self) -> list[ClassCount]:
        counts = np.zeros(256, np.int64)
        for span in chunk_spans(len(self.codes)):
            counts += np.bincount(self.codes[span], minlength=256)
        return [
            ClassCount(
                code=code,
                name=self.rules.names[code],
                points=counts[code],
                mean_confidence=round(confidence / decided, 4) if decided else None,
            )
            for code, (decided, confidence) in enumerate(self._totals.T.tolist())
            if counts[code]
        ]
