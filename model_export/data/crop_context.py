"""The cell rasters around a crop, kept in step with what augmentation does to its points."""

from collections.abc import Callable

import numpy as np

from model_export.data.points import Points
from tilelabel.geometry.cell_rasters import COUNT, HEIGHT_RASTERS, HIGH, LOW, LOWEST, cell_rasters
from tilelabel.geometry.sight_lines import REACH
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.voxels import MM_PER_METRE
from tilelabel.geometry.wide_context import WideContext, describe_wide_context

NOISY_ALL_AROUND = 0.7  # the chance that a crop's low noise goes on beyond it
_NO_POINTS = np.array([EMPTY, EMPTY, EMPTY, 0], np.int32)[:, None]
_OWN = np.s_[:, REACH:-REACH, REACH:-REACH]  # the crop's cells


class CropContext:
    """A window of a tile's rasters: the crop's cells and a margin of REACH, in the crop's own frame."""

    def __init__(self, points: Points, tile_rasters: np.ndarray, origin: np.ndarray, cell: float) -> None:
        """`origin` is the crop's in the tile. It and `cell` are metres."""
        self._cell = cell
        x, y = points.xyz[:, 0], points.xyz[:, 1]
        bounds = np.add([[x.min(), y.min()], [x.max(), y.max()]], origin[:2])
        first, last = (bounds // cell).clip(0).astype(int)
        self._corner = first * cell - origin[:2]

        # The window may reach past the tile, where it has no points.
        start = first - REACH
        stop = last + REACH + 1
        west, south = start.clip(0)
        part = tile_rasters[:, west : stop[0], south : stop[1]]
        self._rasters = np.broadcast_to(_NO_POINTS[..., None], (len(part), *(stop - start))).copy()
        offset_x, offset_y = (-start).clip(0)
        self._rasters[:, offset_x : offset_x + part.shape[1], offset_y : offset_y + part.shape[2]] = part
        self._rasters[HEIGHT_RASTERS, self._rasters[COUNT] > 0] -= round(float(origin[2]) * MM_PER_METRE)
        self._before_changes = self._rasters_of(points)

    def update(self, points: Points, rng: np.random.Generator) -> None:
        """Change the crop's cells as its points have changed since they were cut."""
        before = self._before_changes
        after = self._rasters_of(points)
        own = self._rasters[_OWN]
        had_points = before[COUNT] > 0
        has_points = after[COUNT] > 0
        is_known = had_points & has_points & (own[COUNT] > 0)
        changes = (after - before)[HEIGHT_RASTERS, is_known]
        own[HEIGHT_RASTERS, is_known] += changes
        own[:, has_points & ~is_known] = after[:, has_points & ~is_known]
        own[:, had_points & ~has_points] = _NO_POINTS

        if is_known.any() and rng.random() < NOISY_ALL_AROUND:
            is_beyond = self._rasters[COUNT] > 0
            is_beyond[_OWN[1:]] = False
            drawn = rng.integers(is_known.sum(), size=is_beyond.sum())
            for raster in (LOWEST, LOW):
                self._rasters[raster, is_beyond] += np.minimum(changes[raster, drawn], 0)
            self._rasters[HIGH] = np.maximum(self._rasters[HIGH], self._rasters[LOW])

    def lift(self, height_at: Callable[[np.ndarray], np.ndarray]) -> None:
        """Add heights in metres, given for (N, 2) positions."""
        is_occupied = self._rasters[COUNT] > 0
        middles = self._corner + (np.argwhere(is_occupied) + 0.5 - REACH) * self._cell
        self._rasters[HEIGHT_RASTERS, is_occupied] += (height_at(middles) * MM_PER_METRE).astype(np.int32)

    def cut_off(self, rng: np.random.Generator) -> None:
        """End the rasters close to the crop on one side, or on two."""
        for axis in rng.permutation([1, 2])[: rng.integers(1, 3)]:
            rows = np.moveaxis(self._rasters, axis, 2)
            lost = REACH - int(REACH / 2 * rng.random() ** 2)
            side = slice(lost) if rng.random() < 0.5 else slice(-lost, None)
            rows[..., side] = _NO_POINTS[..., None]

    def describe(self) -> WideContext:
        return describe_wide_context(self._rasters, self._cell * MM_PER_METRE, tuple(self._corner * MM_PER_METRE))

    def _rasters_of(self, points: Points) -> np.ndarray:
        xyz = points.millimetres()
        xyz[:, :2] -= np.rint(self._corner * MM_PER_METRE).astype(np.int32)
        return cell_rasters(xyz, self._cell * MM_PER_METRE, *self._rasters[_OWN].shape[1:])
