"""Checks that the codes in the user's files agree with the class map."""

from collections.abc import Callable

import numpy as np

from api_schemas.model_card import NO_LABEL, ModelClass
from model_export.data.class_map import IGNORED
from model_export.data.scans import Scan
from tilelabel.errors import BadFileError

MAX_LISTED_CODES = 40  # in one message
_NEVER_CLASSIFIED = 0  # a code that needs no mention in a class map


def check_codes(
    training: list[Scan],
    validation: list[Scan],
    ignored: set[int] | None,
    classes: list[ModelClass],
    warn: Callable[[str], None],
) -> None:
    """Refuse a class with no training points, and warn of codes that only the files or only the map have.

    If the map lists its `ignored` codes, a code that it does not know is an error.
    """
    mapped: list[int] = []
    for entry in classes:
        mapped += entry.source_codes
    expected = [_NEVER_CLASSIFIED, *mapped, *(ignored or ())]

    def count_and_check(scan: Scan) -> np.ndarray:
        counts = np.bincount(scan.codes, minlength=NO_LABEL + 1)
        if not counts[mapped].any():
            warn(f"{scan.name} has no point of any class; its codes are {_describe(counts)}")
        unknown = _without(counts, [NO_LABEL, *expected])
        if ignored is not None and unknown.any():
            raise BadFileError(f"{scan.name} has codes that the class map does not know: {_describe(unknown)}")
        return counts

    totals = np.zeros(NO_LABEL + 1, np.int64)  # points by code
    for scan in training:
        totals += count_and_check(scan)
    for entry in classes:
        if not totals[entry.source_codes].any():
            raise BadFileError(
                f"no training point is of the class {entry.name!r}, with codes {entry.source_codes}: "
                f"the files have {_describe(totals)}"
            )
    for scan in validation:
        totals += count_and_check(scan)

    unmapped = _without(totals, expected)
    if unmapped.any():
        listed = _describe(unmapped)
        warn(f'codes that the class map does not know are left unlabelled, as if under "{IGNORED}": {listed}')
    absent = [str(code) for code in mapped if not totals[code]]
    if absent:
        warn(f"no point has these codes of the class map: {', '.join(absent)}")


def _without(counts: np.ndarray, codes: list[int]) -> np.ndarray:
    """A copy of the points by code, with zeros at these codes."""
    rest = counts.copy()
    rest[codes] = 0
    return rest


def _describe(counts: np.ndarray) -> str:
    """The points by code as text, such as "2 (1,500 points), 6 (40 points)"."""
    codes = np.flatnonzero(counts)
    parts = []
    for code in codes[:MAX_LISTED_CODES]:
        name = "negative, fractional or too large" if code == NO_LABEL else str(code)
        parts.append(f"{name} ({counts[code]:,} points)")
    if len(codes) > MAX_LISTED_CODES:
        parts.append("...")
    return ", ".join(parts)
