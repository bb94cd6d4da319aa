"""Which tiles lie on top of each other: copies, scans of other days, or scans in local coordinates."""

from collections.abc import Iterator

import numpy as np

MOST_OVERLAP, MOST_INSIDE = 1 / 3, 0.9  # shares of a box, which buffered tiles stay under


class Overlaps:
    """Of (N, 4) boxes, by their rows. Only those of one group can clash."""

    def __init__(self, boxes: np.ndarray, groups: np.ndarray, has_crs: np.ndarray) -> None:
        self._boxes, self._groups, self._has_crs = boxes, groups.copy(), has_crs
        sides = boxes[:, 2:] - boxes[:, :2]
        self._areas, self._widest = sides.prod(1), sides[:, 0].max(initial=0)
        self._by_west = np.argsort(boxes[:, 0], kind="stable")
        self._wests = boxes[self._by_west, 0]

    def covering(self) -> list[int]:
        """Those that clash with one of at most their own size."""
        return [row for row, area in enumerate(self._areas) if (self._areas[self._clashes(row)] <= area).any()]

    def losers(self) -> Iterator[tuple[int, int]]:
        """Those to leave out so that none clash, each with a larger one that stays."""
        stays = np.zeros(len(self._areas), bool)
        for row in np.argsort(-self._areas, kind="stable").tolist():
            clashes = self._clashes(row)
            if len(rivals := clashes[stays[clashes]]):
                yield row, rivals[0]
            stays[row] = not len(rivals)

    def _clashes(self, row: int) -> np.ndarray:
        own, area = self._boxes[row], self._areas[row]
        rows = self._by_west[slice(*np.searchsorted(self._wests, [own[0] - self._widest, own[2]]))]
        rows = rows[(self._groups[rows] == self._groups[row]) & (rows != row)]
        sides = np.minimum(self._boxes[rows, 2:], own[2:]) - np.maximum(self._boxes[rows, :2], own[:2])
        smaller, larger = np.minimum(self._areas[rows], area), np.maximum(self._areas[rows], area)
        # Files with a CRS show the same land, so a narrow tile may lie mostly in its neighbour's buffer.
        lenient = np.minimum(MOST_OVERLAP * larger, MOST_INSIDE * smaller)
        allowed = np.where(self._has_crs[rows] & self._has_crs[row], lenient, MOST_OVERLAP * smaller)
        return rows[sides.clip(0).prod(1) > allowed]
