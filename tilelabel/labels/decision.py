"""The class of every point of a file, decided from the votes."""

import numpy as np

from api_schemas.metrics import ClassCount
from api_schemas.options import LabelOptions
from tilelabel.asprs import HIGH_NOISE, HIGH_VEGETATION, LOW_NOISE, LOW_VEGETATION, NEVER_CLASSIFIED
from tilelabel.formats.cloud import PERCENT, Chunk, chunk_spans
from tilelabel.inference.zones import ZoneVotes
from tilelabel.labels.class_rules import ClassRules, reference_table
from tilelabel.runtime.kernel import kernel

CERTAIN = 600 * PERCENT  # a multiple of 200, so that percentages round as they would from the probability
# The model's class for a point of a file, and its probability.
CHOICE = np.dtype([("index", "<u4"), ("certainty", "<u2"), ("code", "u1")])


@kernel
def _percent(certainty: int) -> int:
    return (certainty * PERCENT + CERTAIN // 2) // CERTAIN


@kernel
def _decide(
    choices: np.ndarray,
    probabilities: np.ndarray,
    heights: np.ndarray,
    codes: np.ndarray,
    by_height: np.ndarray,
    vegetation_limits: tuple[float, float],
    min_confidence: float,
    undecided: int,
) -> None:
    for point in range(len(heights)):
        winner, best = 0, probabilities[point, 0]
        for index in range(1, len(codes)):
            if probabilities[point, index] > best:
                winner, best = index, probabilities[point, index]
        code, height, certainty = codes[winner], heights[point], min(int(best * CERTAIN), CERTAIN)
        if _percent(certainty) / PERCENT < min_confidence:  # as written, so that the file bears the threshold out
            code = undecided
        elif by_height[winner] and code == HIGH_VEGETATION:
            code = LOW_VEGETATION + int(height >= vegetation_limits[0]) + int(height >= vegetation_limits[1])
        elif by_height[winner] and code == LOW_NOISE and height > 0:
            code = HIGH_NOISE
        choices[point]["code"], choices[point]["certainty"] = code, certainty


def _choices(indices: np.ndarray) -> np.ndarray:
    choices = np.empty(len(indices), CHOICE)
    choices["index"] = indices  # drops the tile's number
    return choices


def low_noise_choices(indices: np.ndarray) -> np.ndarray:
    choices = _choices(indices)
    choices["code"], choices["certainty"] = LOW_NOISE, CERTAIN
    return choices


class LabelDecider:
    def __init__(self, rules: ClassRules, options: LabelOptions) -> None:
        codes, by_height = np.array([c.code for c in rules.classes]), np.array([c.by_height for c in rules.classes])
        self._settings = codes, by_height, options.vegetation_limits, float(options.min_confidence), rules.undecided

    def decide(self, zone_votes: ZoneVotes) -> np.ndarray:
        _decide(choices := _choices(zone_votes.indices), zone_votes.probabilities, zone_votes.heights, *self._settings)
        return choices


@kernel
def _write(
    choices: np.ndarray,
    tables: tuple[np.ndarray, np.ndarray, np.ndarray],
    columns: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    totals: np.ndarray,
) -> None:
    """A column that is not wanted is empty."""
    (output_code, is_written, is_kept), (codes, predicted, standard, confidence) = tables, columns
    for choice in choices:
        index, chosen, certainty = choice["index"], choice["code"], choice["certainty"]
        code, is_free = output_code[chosen], not is_kept[codes[index]]
        if len(predicted):
            predicted[index] = code
        if is_free and len(standard):
            standard[index] = chosen
        if is_free and is_written[chosen]:
            codes[index] = code
            totals[code, 0] += 1
            totals[code, 1] += certainty
            if len(confidence):
                confidence[index] = _percent(certainty)


class Labels:
    """One to five bytes per point: most of the memory that grows with the file."""

    def __init__(self, points: int, has_own: bool, rules: ClassRules, options: LabelOptions, is_scored: bool) -> None:
        self.rules, self._has_own, self._blank = rules, has_own, rules.output_code[rules.undecided]
        self.codes = np.empty(points, np.uint8)
        self.truth = np.empty_like(self.codes) if is_scored else None  # as scored, or 0
        # The model's choices, written or not.
        self.predicted = np.full_like(self.codes, self._blank) if is_scored and not rules.writes_all else self.codes
        self.confidence = np.zeros_like(self.codes) if options.needs_confidence else None
        is_recoded = rules.targets or not rules.writes_all
        needs_standard = options.needs_terrain or "view" in options.product_keys
        self.standard = np.empty_like(self.codes) if needs_standard and is_recoded else None
        self.columns = [each for each in (self.codes, self.truth, self.standard) if each is not None]  # set by `start`
        self._is_kept = np.isin(np.arange(256), rules.kept) & has_own
        self._totals = np.zeros((256, 2), np.int64)  # by code: the points that the model gave it, and their certainty

    def start(self, chunk: Chunk, placed: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give points the class that stands unless a vote replaces it. Returns masks of the hidden, and the kept."""
        rules, self.codes[:] = self.rules, self._blank
        hidden = kept = np.zeros_like(placed)
        if self._has_own:
            hidden = chunk.withheld | np.isin(chunk.classes, rules.hidden, kind="sort")
            kept = hidden if rules.kept == rules.hidden else hidden | self._is_kept[chunk.classes]
            self.codes[:] = np.where(kept | placed | (not rules.writes_all), chunk.classes, self._blank)
        if self.truth is not None:  # a kept class is no prediction, so it earns no score
            self.truth[:] = np.where(kept, NEVER_CLASSIFIED, reference_table(rules)[reference])
        if self.standard is not None:
            self.standard[:] = np.where(kept, rules.model_code[chunk.classes], rules.undecided)
        return hidden, kept

    def write(self, choices: np.ndarray) -> None:
        predicted = None if self.predicted is self.codes else self.predicted
        optional = (self.codes[:0] if each is None else each for each in (predicted, self.standard, self.confidence))
        tables = self.rules.output_code, self.rules.is_written, self._is_kept
        _write(choices, tables, (self.codes, *optional), self._totals)  # type: ignore[arg-type]

    def class_counts(self) -> list[ClassCount]:
        counts = np.zeros(256, np.int64)
        for span in chunk_spans(len(self.codes)):
            counts += np.bincount(self.codes[span], minlength=256)
        return [
            ClassCount(
                code=code,
                name=self.rules.names[code],
                points=counts[code],
                mean_confidence=round(certainty / CERTAIN / decided, 4) if decided else None,
            )
            for code, (decided, certainty) in enumerate(self._totals.tolist())
            if counts[code]
        ]
