"""What lies beyond a block's halo, read from coarse rasters of heights.

From any level of a large building, steps lead down in every direction, if only after a climb. From the middle of a
lake, the surface stays level and bare for a long way, and then rises. Neither shows within a halo.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry import sight_lines
from tilelabel.geometry.cell_rasters import COUNT, HIGH, LOW
from tilelabel.geometry.sight_lines import REACH
from tilelabel.geometry.surfaces import EMPTY, minimum_filter
from tilelabel.runtime.kernel import kernel

CELLS_PER_BLOCK = 40
WIDE_FEATURES = 17
WIDE_HEIGHTS = 5
OPENING_RADII = (6, 16)  # cells
WIDEST_OPENING = len(OPENING_RADII)  # its place among the heights
VALLEY_RADIUS = 12  # cells within which the lowest is found: water lies at it
TOP_RADIUS = 2  # cells within which the highest is found: birds and haze lie above it

_RANKS = (1, 3, 5, 7)  # of the eight directions


class WideContext(NamedTuple):
    """Values for each coarse cell of a block and its halo."""

    features: np.ndarray  # (X, Y, WIDE_FEATURES)
    heights: np.ndarray  # (X, Y, WIDE_HEIGHTS) mm, that voxels are measured from; NaN where unknown
    to_cell: np.ndarray  # (2, 3): from a block's (x, y, 1) in mm to cells

    def rotated(self, matrix: np.ndarray, shift: np.ndarray | tuple[float, float] = (0, 0)) -> "WideContext":
        """The same, for points whose xy has become `matrix @ xy + shift`."""
        linear = self.to_cell[:, :2] @ np.linalg.inv(matrix)
        return self._replace(to_cell=np.column_stack([linear, self.to_cell[:, 2] - linear @ shift]))

    def lifted(self, lift: float, stretch: float = 1) -> "WideContext":
        """The same, for points whose z has become `stretch * z + lift`."""
        return self._replace(heights=self.heights * stretch + lift)


NO_WIDE_CONTEXT = WideContext(
    features=np.zeros((1, 1, WIDE_FEATURES), np.float32),
    heights=np.full((1, 1, WIDE_HEIGHTS), np.nan),
    to_cell=np.zeros((2, 3)),
)


def describe_wide_context(rasters: np.ndarray, cell: float, corner: tuple[float, float]) -> WideContext:
    """Describe a stack of cell rasters, but for a margin of REACH. `corner` is that of the part described, in mm."""
    rasters = np.ascontiguousarray(rasters)
    inner = np.s_[REACH:-REACH, REACH:-REACH]
    findings = sight_lines.walk_from_each_cell(rasters)
    features = np.dstack(_lowest_point_features(findings) + _low_quantile_features(findings, rasters[COUNT][inner]))
    heights = np.dstack([surface[inner] for surface in _reference_surfaces(rasters)])
    return WideContext(
        features=np.ascontiguousarray(features, np.float32),
        heights=np.where(np.abs(heights) == EMPTY, np.nan, heights),
        to_cell=np.array([[1, 0, -corner[0]], [0, 1, -corner[1]]]) / cell,
    )


def _lowest_point_features(findings: np.ndarray) -> list[np.ndarray]:
    """Eight ranks and means over the directions, which do not change when the land is turned."""
    steps = np.sort(findings[..., sight_lines.FIRST_STEP_DOWN])[..., _RANKS]
    unevenness = np.sort(findings[..., sight_lines.UNEVENNESS])[..., 3]
    return [
        np.tanh(steps / (2 * sight_lines.STEP)) * 1.5,
        np.log1p(findings[..., sight_lines.LEVEL_RUN]).mean(-1),
        findings[..., sight_lines.THEN_RISES].mean(-1) * 2,
        findings[..., sight_lines.GAP_SHARE].mean(-1) * 3,
        np.log(unevenness / sight_lines.LEVEL + 0.05) / 2,
    ]


def _low_quantile_features(findings: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Nine more of the same kind."""
    descents = np.sort(findings[..., sight_lines.DESCENT])[..., _RANKS]
    totals = findings.sum(2)
    directions = findings.shape[2]
    cells = totals[..., sight_lines.CELLS_SEEN] + 1
    level_cells = totals[..., sight_lines.CELLS_AT_SAME_LEVEL]
    usual_count = (totals[..., sight_lines.POINTS_SEEN] + counts) / cells
    return [
        np.log1p(descents / sight_lines.STEP),
        2 * totals[..., sight_lines.DISTANCE_SEEN] / (directions * REACH) - 1,
        np.log((counts + 1) / (usual_count + 1)),
        5 * totals[..., sight_lines.COUNT_CHANGE] / directions,
        3 * level_cells / cells,
        3 * np.sqrt(totals[..., sight_lines.COVERED_AT_SAME_LEVEL] / (level_cells + 4)),
    ]


def _reference_surfaces(rasters: np.ndarray) -> list[np.ndarray]:
    """WIDE_HEIGHTS rasters in mm, with EMPTY or -EMPTY where nothing is known."""
    low = _without_pits(rasters[LOW])
    is_empty = low == EMPTY
    surfaces = [low]
    for radius in OPENING_RADII:
        eroded = minimum_filter(low, radius)
        surfaces.append(-minimum_filter(np.where(is_empty, EMPTY, -eroded), radius))
    surfaces.append(minimum_filter(low, VALLEY_RADIUS))
    surfaces.append(-minimum_filter(np.where(is_empty, EMPTY, -rasters[HIGH]), TOP_RADIUS))
    return surfaces


@kernel
def _without_pits(raster: np.ndarray) -> np.ndarray:
    """Raise each cell that lies under all its neighbours to the lowest of them."""
    result = raster.copy()
    for x in range(1, raster.shape[0] - 1):
        for y in range(1, raster.shape[1] - 1):
            rim = min(raster[x, y - 1], raster[x, y + 1])
            for beside in range(y - 1, y + 2):
                rim = min(rim, raster[x - 1, beside], raster[x + 1, beside])
            if rim != EMPTY:
                result[x, y] = max(raster[x, y], rim)
    return result


@kernel
def cell_at(context: WideContext, x: int, y: int) -> tuple[int, int]:
    """The cell that holds a position in mm, or else the nearest."""
    to_cell = context.to_cell
    cell_x = to_cell[0, 0] * (x + 0.5) + to_cell[0, 1] * (y + 0.5) + to_cell[0, 2]
    cell_y = to_cell[1, 0] * (x + 0.5) + to_cell[1, 1] * (y + 0.5) + to_cell[1, 2]
    last_x = context.features.shape[0] - 1
    last_y = context.features.shape[1] - 1
    return min(max(int(cell_x), 0), last_x), min(max(int(cell_y), 0), last_y)
