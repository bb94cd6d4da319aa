"""Which tiles lie on top of each other: copies, scans of other days, or scans in local coordinates."""

from collections.abc import Iterator

import numpy as np

# Shares of a box's area. Tiles with ordinary buffers stay under them.
_MAX_OVERLAP = 1 / 3
_MAX_INSIDE = 0.9


class Overlaps:
    """The overlaps among (N, 4) boxes of west, south, east and north. Boxes go by their rows.

    Only boxes of one group can overlap, and an overlap no larger than a buffer does not count.
    """

    def __init__(self, boxes: np.ndarray, groups: np.ndarray, has_crs: np.ndarray) -> None:
        self._boxes = boxes
        self._groups = groups.copy()
        self._has_crs = has_crs
        sides = boxes[:, 2:] - boxes[:, :2]
        self._areas = sides.prod(axis=1)
        self._widest = sides[:, 0].max(initial=0)
        self._rows_by_west = np.argsort(boxes[:, 0], kind="stable")
        self._sorted_wests = boxes[self._rows_by_west, 0]

    def covering(self) -> list[int]:
        """The boxes that overlap one of at most their own size."""
        return [row for row, area in enumerate(self._areas) if (self._areas[self._overlapping(row)] <= area).any()]

    def to_set_apart(self) -> Iterator[tuple[int, int]]:
        """The boxes to leave out so that none overlap, each with a larger one that it overlaps and that stays."""
        stays = np.zeros(len(self._areas), bool)
        largest_first = np.argsort(-self._areas, kind="stable")
        for row in largest_first.tolist():
            others = self._overlapping(row)
            staying = others[stays[others]]
            if len(staying):
                yield row, staying[0]
            else:
                stays[row] = True

    def _overlapping(self, row: int) -> np.ndarray:
        """The rows of the boxes that overlap this one."""
        box = self._boxes[row]
        west, _, east, _ = box
        first, end = np.searchsorted(self._sorted_wests, [west - self._widest, east])
        rows = self._rows_by_west[first:end]
        rows = rows[(self._groups[rows] == self._groups[row]) & (rows != row)]

        shared_sides = np.minimum(self._boxes[rows, 2:], box[2:]) - np.maximum(self._boxes[rows, :2], box[:2])
        shared_area = shared_sides.clip(min=0).prod(axis=1)
        smaller = np.minimum(self._areas[rows], self._areas[row])
        larger = np.maximum(self._areas[rows], self._areas[row])
        # Files with a CRS show the same land, so a narrow tile may lie mostly in its neighbour's buffer.
        allowed_with_crs = np.minimum(_MAX_OVERLAP * larger, _MAX_INSIDE * smaller)
        allowed = np.where(self._has_crs[rows] & self._has_crs[row], allowed_with_crs, _MAX_OVERLAP * smaller)
        return rows[shared_area > allowed]
