"""Terrain, surface and canopy models as Cloud Optimized GeoTIFFs."""

import math
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyproj
import rasterio
from rasterio.windows import Window

from api_schemas.options import Product
from tilelabel.products.cog import NODATA, Part, write_cog
from tilelabel.products.extent import tiles_within_reach
from tilelabel.products.surface import HALO, INNER, WINDOW, Surface
from tilelabel.products.terrain import HEIGHT_STEPS, Terrain
from tilelabel.products.tiles import TILE, TileKey

_SURFACES: dict[Product, str] = {"dtm": "ground", "dsm": "top", "chm": "canopy"}
_TITLES: dict[Product, str] = {"dtm": "terrain height", "dsm": "surface height", "chm": "canopy height"}
_CLOSED_GAP = 16  # metres without points that still count as surveyed


def _widened(mask: np.ndarray, reach: int) -> np.ndarray:
    for axis in (0, 1):
        mask = np.logical_or.reduce([np.roll(mask, shift, axis) for shift in range(-reach, reach + 1)])
    return mask


def _for_geotiff(crs: pyproj.CRS) -> str:
    """GeoTIFF takes heights for metres unless their unit has a code, so it gets one, or else the CRS stays 2D."""
    metres = crs.axis_info[-1].unit_conversion_factor
    if len(crs.axis_info) < 3 or metres == 1:
        return crs.to_wkt()
    for unit in pyproj.get_units_map("EPSG", "linear").values() if crs.is_compound else ():
        if math.isclose(unit.conv_factor, metres, rel_tol=1e-7):
            return re.sub(r'(,up,LENGTHUNIT\["[^"]*",[\d.]+)\]', rf'\1,ID["EPSG",{unit.code}]]', crs.to_wkt())
    return crs.to_2d().to_wkt()


class Rasters:
    """All of a cloud's rasters have one size and one mask. A cloud without points has one cell."""

    def __init__(self, terrain: Terrain, crs: pyproj.CRS | None, unit: str) -> None:
        self._terrain, self._top, self._crs, self._unit = terrain, terrain.top, crs, unit
        counts, cell = terrain.points.counts, terrain.grid.cell
        kept = tiles_within_reach(counts, terrain.grid)
        self.strays = counts.total() - sum(counts[key] for key in kept)
        boxes = np.array([terrain.boxes[key] for key in kept] or [np.zeros((2, 2), int)])
        self._low = boxes[:, 0].min(0)
        # Points on the far edge itself add no cells, which in a mosaic would hide the neighbour's.
        self._end = np.maximum(boxes[:, 1].max(0), self._low + 1)
        self._width, self._height = (self._end - self._low).tolist()
        self._transform = rasterio.Affine(cell, 0, self._low[0] * cell, 0, -cell, self._end[1] * cell)
        # Gaps are measured in cells of at least a metre, so that a halo spans them.
        self._mask_level = max(math.ceil(-math.log2(terrain.grid.resolution)), 0)

    def crs(self, product: Product) -> pyproj.CRS | None:
        """Canopy heights are not measured from the vertical datum."""
        return self._crs.to_2d() if self._crs and product == "chm" else self._crs

    @property
    def stac_fields(self) -> dict[str, object]:
        return {
            "proj:shape": [self._height, self._width],
            "proj:transform": list(self._transform)[:6],
            "proj:bbox": (np.append(self._low, self._end) * self._terrain.grid.cell).tolist(),
            "bands": [{"data_type": "float32", "nodata": NODATA, "unit": self._unit}],
        }

    def write(self, out: BinaryIO, product: Product) -> None:
        crs, parts = self.crs(product), self._parts(getattr(self._terrain, _SURFACES[product]))
        place = {"width": self._width, "height": self._height, "transform": self._transform}
        write_cog(out, parts, place | {"crs": crs and _for_geotiff(crs)}, self._unit, _TITLES[product])

    def _parts(self, surface: Surface) -> Iterator[Part]:
        """Each tile's share of the raster, in rows from the north."""
        for key in sorted(self._top.samples.counts):
            corner = np.array(key) * TILE
            low, end = np.maximum(corner, self._low), np.minimum(corner + TILE, self._end)
            if (low < end).all():
                heights = np.rint(surface.window(key)[INNER, INNER] * HEIGHT_STEPS) / HEIGHT_STEPS
                heights[~self._mask(key) | np.isnan(heights)] = NODATA
                part = heights[tuple(map(slice, low - corner, end - corner))]
                yield Window(low[0] - self._low[0], self._end[1] - end[1], *part.shape), part.T[::-1].copy()

    def _mask(self, key: TileKey) -> np.ndarray:
        level = self._mask_level
        x, y = (HALO + (np.arange(TILE) + each % 2**level * TILE >> level) for each in key)
        return self._close_gaps((key[0] >> level, key[1] >> level))[x][:, y]

    def _close_gaps(self, key: TileKey) -> np.ndarray:
        """The cells with points, and narrow gaps between them. No gap opens to the outside, where a neighbour lies."""
        level = self._mask_level
        reach = max(round(_CLOSED_GAP / 2 / self._terrain.grid.resolution / 2**level), 1)
        cells = np.array(key)[:, None] * TILE - HALO + np.arange(WINDOW)
        x, y = (cells >= self._low[:, None] >> level) & (cells <= self._end[:, None] - 1 >> level)
        return ~_widened(~_widened(self._top.occupied(level, key), reach) & x[:, None] & y, reach)
