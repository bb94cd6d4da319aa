"""The labels of every point of a tile: the input's classes, overwritten by the model's choices as the rules allow."""

import numpy as np

from api_schemas.metrics import ClassCount
from api_schemas.options import LabelOptions
from tilelabel.asprs import CODE_COUNT, NEVER_CLASSIFIED
from tilelabel.formats.cloud import Chunk, chunk_spans
from tilelabel.labels.class_rules import ClassRules, reference_table
from tilelabel.labels.decision import CERTAIN, certainty_in_percent
from tilelabel.runtime.kernel import kernel


class Labels:
    """(N,) uint8 columns for the points of a tile, or of one chunk. A column that no option needs is None.

    At one to five bytes a point, they are most of the memory that grows with the file.
    """

    def __init__(
        self, points: int, has_classes: bool, rules: ClassRules, options: LabelOptions, is_scored: bool
    ) -> None:
        self.rules = rules
        self._has_classes = has_classes
        self._undecided = rules.output_code[rules.undecided]

        # The output codes that are written.
        self.codes = np.empty(points, np.uint8)
        # The reference's codes as they are scored, or 0.
        self.truth = np.empty_like(self.codes) if is_scored else None
        # The output codes of the model's choices, even those that `only_classes` leaves unwritten.
        self.predicted = self.codes
        if is_scored and not rules.writes_all:
            self.predicted = np.full_like(self.codes, self._undecided)
        # Percent, and 0 where the model's choice is not written.
        self.confidence = np.zeros_like(self.codes) if options.needs_confidence else None
        # Model codes, for products that must not depend on `map_classes` and `only_classes`.
        is_recoded = rules.targets or not rules.writes_all
        needs_standard = options.needs_terrain or "view" in options.product_keys
        self.standard = np.empty_like(self.codes) if needs_standard and is_recoded else None

        # The columns that `start` fills, and that the tile stage hands to the stitch stage.
        self.columns = [column for column in (self.codes, self.truth, self.standard) if column is not None]
        self._is_kept = np.isin(np.arange(CODE_COUNT), rules.kept) & has_classes  # by input code
        # By output code: the points that the model gave it, and the sum of their certainties.
        self._totals = np.zeros((CODE_COUNT, 2), np.int64)

    def start(self, chunk: Chunk, placed: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give a chunk's points the classes that they have unless the model's choice replaces them.

        `placed` masks the points that can be tiled, and `reference` has their reference codes.
        Returns masks of the points that are hidden from the network, and of those that keep their class.
        """
        rules = self.rules
        if self._has_classes:
            hidden = chunk.withheld | np.isin(chunk.classes, rules.hidden, kind="sort")
            kept = hidden if rules.kept == rules.hidden else hidden | self._is_kept[chunk.classes]
            starts_as_input = kept | placed | (not rules.writes_all)
            self.codes[:] = np.where(starts_as_input, chunk.classes, self._undecided)
        else:
            hidden = kept = np.zeros_like(placed)
            self.codes[:] = self._undecided
        if self.truth is not None:  # a kept class is no prediction, so it is not scored
            self.truth[:] = np.where(kept, NEVER_CLASSIFIED, reference_table(rules)[reference])
        if self.standard is not None:
            self.standard[:] = np.where(kept, rules.model_code[chunk.classes], rules.undecided)
        return hidden, kept

    def write(self, choices: np.ndarray) -> None:
        """Enter an array of `CHOICE` into the columns."""
        unused = self.codes[:0]
        _write(
            choices,
            output_code=self.rules.output_code,
            is_written=self.rules.is_written,
            is_kept=self._is_kept,
            codes=self.codes,
            predicted=unused if self.predicted is self.codes else self.predicted,
            standard=unused if self.standard is None else self.standard,
            confidence=unused if self.confidence is None else self.confidence,
            totals=self._totals,
        )

    def class_counts(self) -> list[ClassCount]:
        """The points and the mean confidence of each output code that occurs."""
        points = np.zeros(CODE_COUNT, np.int64)
        for span in chunk_spans(len(self.codes)):
            points += np.bincount(self.codes[span], minlength=CODE_COUNT)
        counts = []
        for code in np.flatnonzero(points).tolist():
            decided, certainty_sum = self._totals[code].tolist()
            mean = round(certainty_sum / CERTAIN / decided, 4) if decided else None
            counts.append(ClassCount(code=code, name=self.rules.names[code], points=points[code], mean_confidence=mean))
        return counts


@kernel
def _write(
    choices: np.ndarray,
    output_code: np.ndarray,
    is_written: np.ndarray,
    is_kept: np.ndarray,
    codes: np.ndarray,
    predicted: np.ndarray,
    standard: np.ndarray,
    confidence: np.ndarray,
    totals: np.ndarray,
) -> None:
    """The loop of `Labels.write`. A column that is not wanted is empty."""
    for choice in choices:
        index = choice["index"]
        model_code = choice["code"]
        certainty = choice["certainty"]
        code = output_code[model_code]
        may_change = not is_kept[codes[index]]
        if len(predicted):
            predicted[index] = code
        if may_change and len(standard):
            standard[index] = model_code
        if may_change and is_written[model_code]:
            codes[index] = code
            totals[code, 0] += 1
            totals[code, 1] += certainty
            if len(confidence):
                confidence[index] = certainty_in_percent(certainty)
