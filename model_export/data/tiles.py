"""A labelled tile in memory, sorted so that crops can be cut from it quickly."""

import zlib
from dataclasses import replace
from functools import cached_property

import numpy as np

from api_schemas.model_card import Preprocessing
from model_export.data.airborne_classes import CLASS_BIT
from model_export.data.points import Points
from tilelabel.geometry.cell_rasters import LOWEST, cell_rasters
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.terrain import fill_gaps, heights_above_ground
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize
from tilelabel.inference.coverage import Coverage

STRIP_WIDTH = 8.0  # metres in x
TERRAIN_CELL = 10.0  # metres
NORMALISING_CELL_MM = 1000
RASTER_THINNING_BASE = 3  # rasters are made only for thinning by its powers, so that few are cached


class Tile:
    """Points whose x and y start at zero. They are sorted by strip and then by y, so that a crop is a few slices."""

    def __init__(self, site: str, points: Points) -> None:
        self.site = site  # the survey or the file that the tile is from
        self.extent = points.xyz[:, :2].max(axis=0)  # metres in x and y

        strips = (points.xyz[:, 0] // STRIP_WIDTH).astype(np.int64)
        strip_length = float(self.extent[1]) + 1
        order = np.argsort(strips * strip_length + points.xyz[:, 1], kind="stable")
        strips = strips[order]
        self.points = points[order]
        self._y = np.ascontiguousarray(self.points.xyz[:, 1])
        self._last_strip = int(strips[-1])
        self._strip_start = np.searchsorted(strips, np.arange(self._last_strip + 2))

        starts_new_square = (np.diff(strips) != 0) | (np.diff(self._y // STRIP_WIDTH) != 0)
        occupied_area = (1 + np.count_nonzero(starts_new_square)) * STRIP_WIDTH**2
        self.density = len(strips) / occupied_area  # points per m²
        self._rasters: dict[tuple[float, int], np.ndarray] = {}  # by cell size and stride

    def around(self, x: float, y: float, reach: float) -> np.ndarray:
        """Indices of the points within `reach` metres in x and in y."""
        first_strip = max(int((x - reach) // STRIP_WIDTH), 0)
        last_strip = min(int((x + reach) // STRIP_WIDTH), self._last_strip)
        y_limits = np.array([y - reach, y + reach], np.float32)
        spans = []
        for strip in range(first_strip, last_strip + 1):
            start, end = self._strip_start[strip : strip + 2]
            low, high = start + self._y[start:end].searchsorted(y_limits)
            spans.append(np.arange(low, high))
        indices = np.concatenate(spans)
        return indices[np.abs(self.points.xyz[indices, 0] - x) <= reach]

    def rasters(self, cell: float, density: float) -> np.ndarray:
        """The `cell_rasters` of the tile, thinned to about `density` points per m². `cell` is metres."""
        power = round(np.log(self.density / density) / np.log(RASTER_THINNING_BASE))
        stride = RASTER_THINNING_BASE**power
        if (cell, stride) not in self._rasters:
            thinned = self.points[np.arange(0, len(self._y), stride)]
            self._rasters[cell, stride] = self._rasters_of(thinned, cell)
        return self._rasters[cell, stride]

    @cached_property
    def normalised(self) -> "Tile":
        """The same points in the same order, with heights above ground for z, as is usual in forestry."""
        points = self.points
        is_ground = points.allowed == CLASS_BIT["ground"]
        is_water = points.allowed == CLASS_BIT["water"]
        xyz = points.xyz.copy()
        xyz[:, 2] = heights_above_ground(points.millimetres(), is_ground | is_water, NORMALISING_CELL_MM)
        xyz[is_ground, 2] = 0
        allowed = points.allowed.copy()
        allowed[is_water] |= CLASS_BIT["ground"]  # without banks, nothing tells them apart
        return Tile(self.site, replace(points, xyz=xyz, allowed=allowed))

    def coverage(self, settings: Preprocessing) -> Coverage:
        """The density and evenness of one block around the tile's middle point."""
        x, y, _ = self.points.xyz[len(self._y) // 2]
        xyz = self.points[self.around(x, y, settings.block_size / 2)].millimetres()
        return Coverage.of(voxelize(xyz, *settings.voxel_mm), len(xyz))

    def terrain(self) -> np.ndarray:
        """A raster of ground heights in metres, with cells of TERRAIN_CELL and no gaps."""
        ground = self.points[np.flatnonzero(self.points.allowed == CLASS_BIT["ground"])]
        lowest_mm = self._rasters_of(ground, TERRAIN_CELL)[LOWEST]
        has_ground = lowest_mm != EMPTY
        heights = np.where(has_ground, lowest_mm / MM_PER_METRE, 0)
        return fill_gaps(heights, has_ground.astype(float))

    def _rasters_of(self, points: Points, cell: float) -> np.ndarray:
        """The `cell_rasters` of some of the points, over the tile's whole extent."""
        shape = [int(length / cell) + 1 for length in self.extent]
        return cell_rasters(points.millimetres(), cell * MM_PER_METRE, *shape)


def checksum(tiles: list[Tile]) -> int:
    """A CRC-32 of the tiles' points and labels."""
    crc = 0
    for tile in tiles:
        for array in tile.points.arrays():
            crc = zlib.crc32(array.ravel().data, crc)
    return crc
