"""The model's choice of class for each point, decided from the merged votes."""

import numpy as np

from api_schemas.options import LabelOptions
from tilelabel.asprs import HIGH_NOISE, HIGH_VEGETATION, LOW_NOISE, LOW_VEGETATION
from tilelabel.formats.cloud import PERCENT
from tilelabel.inference.zones import ZoneVotes
from tilelabel.labels.class_rules import ClassRules
from tilelabel.runtime.kernel import kernel

# A certainty is a probability as an integer, from 0 to this.
CERTAIN = 600 * PERCENT  # a multiple of 200, so that percentages round as they would from the probability
# A point's index in its file, the certainty of the model's class, and that class's model code.
CHOICE = np.dtype([("index", "<u4"), ("certainty", "<u2"), ("code", "u1")])


class LabelDecider:
    """Picks each point's most probable class, and splits vegetation and noise by height."""

    def __init__(self, rules: ClassRules, options: LabelOptions) -> None:
        self._codes = np.array([entry.code for entry in rules.classes])
        self._by_height = np.array([entry.by_height for entry in rules.classes])
        self._vegetation_limits = options.vegetation_limits
        self._min_confidence = float(options.min_confidence)
        self._undecided = rules.undecided

    def decide(self, votes: ZoneVotes) -> np.ndarray:
        """A `CHOICE` for each point of a zone whose votes are complete."""
        choices = _new_choices(votes.indices)
        _decide(
            choices,
            votes.probabilities,
            votes.heights,
            self._codes,
            self._by_height,
            self._vegetation_limits,
            self._min_confidence,
            self._undecided,
        )
        return choices


def low_noise_choices(indices: np.ndarray) -> np.ndarray:
    """A `CHOICE` of low noise for each of these points, which the network did not see."""
    choices = _new_choices(indices)
    choices["code"] = LOW_NOISE
    choices["certainty"] = CERTAIN
    return choices


def _new_choices(indices: np.ndarray) -> np.ndarray:
    choices = np.empty(len(indices), CHOICE)
    choices["index"] = indices  # 32 bits drop the tile's number
    return choices


@kernel
def certainty_in_percent(certainty: int) -> int:
    """Rounded to the nearest, as the confidence is written."""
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
    """Fill in the code and certainty of (N,) `choices`, from (N, classes) probabilities and heights in metres."""
    medium_from, high_from = vegetation_limits
    for point in range(len(heights)):
        winner = 0
        best = probabilities[point, 0]
        for index in range(1, len(codes)):
            if probabilities[point, index] > best:
                winner = index
                best = probabilities[point, index]
        code = codes[winner]
        height = heights[point]
        certainty = min(int(best * CERTAIN), CERTAIN)
        # Compared after rounding, so that the confidence in the file agrees with the threshold.
        if certainty_in_percent(certainty) / PERCENT < min_confidence:
            code = undecided
        elif by_height[winner] and code == HIGH_VEGETATION:
            code = LOW_VEGETATION + int(height >= medium_from) + int(height >= high_from)
        elif by_height[winner] and code == LOW_NOISE and height > 0:
            code = HIGH_NOISE
        choices[point]["code"] = code
        choices[point]["certainty"] = certainty
