"""Ground for the gaps under a closed canopy.

There, few of the lowest points are more likely ground than not, though some of them are. Leaving them all out cuts off
knolls and ridges, which costs the terrain more than a shrub taken for ground does. So a cell without ground gets its
most probable ground point, if that is probable enough.
"""

import numpy as np

from tilelabel.geometry.voxels import bounding_box, cell_of
from tilelabel.runtime.kernel import kernel

GAP_CELL = 3600  # mm
LEAST_PROBABILITY = 0.15


def fill_ground_gaps(xyz: np.ndarray, probabilities: np.ndarray, ground: int, may_yield: np.ndarray) -> None:
    """Make the column `ground` the most probable at one point of each such cell, by the narrowest margin.

    `xyz` is (N >= 1, 3) mm and `probabilities` (N, classes). `may_yield` masks the classes that can lose a point.
    """
    for point in _best_in_gaps(xyz, probabilities, ground, GAP_CELL, LEAST_PROBABILITY):
        row = probabilities[point]
        winner = row.argmax()
        if may_yield[winner]:
            row[ground] = 1.01 * row[winner]
            row /= row.sum()


@kernel
def _best_in_gaps(xyz: np.ndarray, probabilities: np.ndarray, ground: int, width: int, least: float) -> np.ndarray:
    """The points that are their cell's most probable ground, from `least` up to a half. Ties are all returned."""
    min_x, min_y, _, max_x, max_y, _ = bounding_box(xyz)
    first_x, first_y = min_x // width, min_y // width
    best = np.zeros((max_x // width - first_x + 1, max_y // width - first_y + 1), np.float32)
    per_width = 1 / width
    candidates = []
    for point in range(len(xyz)):
        probability = probabilities[point, ground]
        if probability >= least:
            x, y = cell_of(xyz[point, 0], per_width) - first_x, cell_of(xyz[point, 1], per_width) - first_y
            best[x, y] = max(best[x, y], probability)
            if best[x, y] < 0.5:
                candidates.append((point, x, y))
    return np.array([point for point, x, y in candidates if probabilities[point, ground] == best[x, y]], np.int64)
