"""The raster products, such as the terrain model, as Cloud Optimized GeoTIFFs.

A raster is a surface of `Terrain`, a line in `_KINDS` here, and a product's name in `api_schemas.options`.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyproj
import rasterio
from rasterio.windows import Window

from api_schemas.options import Product
from tilelabel.geometry.terrain import HEIGHT_STEPS
from tilelabel.products.cog import NODATA, Part, write_cog
from tilelabel.products.extent import tiles_within_reach
from tilelabel.products.raster_tiles import TILE, TileKey
from tilelabel.products.surface import HALO, INNER, WINDOW, Surface
from tilelabel.products.terrain import Terrain

_CLOSED_GAP = 16  # metres without points that still count as surveyed


class _RasterKind(NamedTuple):
    title: str  # of the band
    surface: Callable[[Terrain], Surface]
    has_vertical_datum: bool


_KINDS: dict[Product, _RasterKind] = {
    "dtm": _RasterKind("terrain height", lambda terrain: terrain.ground, has_vertical_datum=True),
    "dsm": _RasterKind("surface height", lambda terrain: terrain.top, has_vertical_datum=True),
    "chm": _RasterKind("canopy height", lambda terrain: terrain.canopy, has_vertical_datum=False),
}


class Rasters:
    """The rasters of one cloud, which share their size and their nodata mask. A cloud without points has one cell."""

    def __init__(self, terrain: Terrain, crs: pyproj.CRS | None, unit: str) -> None:
        self._terrain = terrain
        self._top = terrain.top  # also sets `terrain.boxes`
        self._crs = crs
        self._unit = unit

        counts = terrain.points.counts
        kept = tiles_within_reach(counts, terrain.grid)
        self.strays = counts.total() - sum(counts[key] for key in kept)  # points that the rasters leave out

        # The south-west and north-east corners, in cells from the origin.
        boxes = np.array([terrain.boxes[key] for key in kept] or [np.zeros((2, 2), int)])
        self._start = boxes[:, 0].min(axis=0)
        # Points on the far edge itself add no cells, which in a mosaic would hide the neighbour's.
        self._end = np.maximum(boxes[:, 1].max(axis=0), self._start + 1)
        self._width, self._height = (self._end - self._start).tolist()
        cell = terrain.grid.cell
        self._transform = rasterio.Affine(cell, 0, self._start[0] * cell, 0, -cell, self._end[1] * cell)

        # Gaps are measured on a level whose cells are at least a metre wide, so that a halo spans them.
        self._mask_level = max(math.ceil(-math.log2(terrain.grid.resolution)), 0)

    def crs(self, product: Product) -> pyproj.CRS | None:
        """The cloud's CRS, without its vertical part if the raster's values are not measured from that."""
        if self._crs and not _KINDS[product].has_vertical_datum:
            return self._crs.to_2d()
        return self._crs

    @property
    def stac_fields(self) -> dict[str, object]:
        """The fields that each raster's STAC asset has."""
        return {
            "proj:shape": [self._height, self._width],
            "proj:transform": list(self._transform)[:6],
            "proj:bbox": (np.append(self._start, self._end) * self._terrain.grid.cell).tolist(),
            "bands": [{"data_type": "float32", "nodata": NODATA, "unit": self._unit}],
        }

    def write(self, out: BinaryIO, product: Product) -> None:
        kind = _KINDS[product]
        crs = self.crs(product)
        profile = {
            "width": self._width,
            "height": self._height,
            "transform": self._transform,
            "crs": _geotiff_wkt(crs) if crs else None,
        }
        write_cog(out, self._parts(kind.surface(self._terrain)), profile, self._unit, kind.title)

    def _parts(self, surface: Surface) -> Iterator[Part]:
        """Each tile's share of the raster, in rows from the north."""
        for key in sorted(self._top.samples.counts):
            corner = np.array(key) * TILE
            start = np.maximum(corner, self._start)
            end = np.minimum(corner + TILE, self._end)
            if not (start < end).all():
                continue
            heights = np.rint(surface.window(key)[INNER, INNER] * HEIGHT_STEPS) / HEIGHT_STEPS
            heights[~self._surveyed(key) | np.isnan(heights)] = NODATA
            west, south = start - corner
            east, north = end - corner
            part = heights[west:east, south:north]
            window = Window(start[0] - self._start[0], self._end[1] - end[1], *part.shape)
            yield window, part.T[::-1].copy()

    def _surveyed(self, key: TileKey) -> np.ndarray:
        """(TILE, TILE) mask of a tile's cells that have points, or lie in a narrow gap between such cells."""
        scale = 2**self._mask_level
        coarse = self._closed_gaps((key[0] // scale, key[1] // scale))
        x = HALO + (key[0] % scale * TILE + np.arange(TILE)) // scale
        y = HALO + (key[1] % scale * TILE + np.arange(TILE)) // scale
        return coarse[x][:, y]

    def _closed_gaps(self, key: TileKey) -> np.ndarray:
        """A morphological closing of the occupied cells of a window, on the mask's level."""
        scale = 2**self._mask_level
        radius = max(round(_CLOSED_GAP / 2 / self._terrain.grid.resolution / scale), 1)
        is_gap = ~_dilated(self._top.occupied(self._mask_level, key), radius)

        # Outside the raster there is no gap, since a neighbouring raster may lie there.
        cells = np.array(key)[:, None] * TILE - HALO + np.arange(WINDOW)  # (2, WINDOW): x and y
        first, last = self._start // scale, (self._end - 1) // scale
        inside_x, inside_y = (cells >= first[:, None]) & (cells <= last[:, None])
        return ~_dilated(is_gap & inside_x[:, None] & inside_y, radius)


def _dilated(mask: np.ndarray, radius: int) -> np.ndarray:
    """The mask, grown by `radius` cells in x and y. It wraps around, so its border is not valid."""
    for axis in (0, 1):
        mask = np.logical_or.reduce([np.roll(mask, shift, axis) for shift in range(-radius, radius + 1)])
    return mask


def _geotiff_wkt(crs: pyproj.CRS) -> str:
    """The CRS as WKT that keeps its meaning in a GeoTIFF.

    GeoTIFF takes heights for metres unless their unit has a code. So the unit gets one, or else the CRS becomes 2D.
    """
    metres_per_unit = crs.axis_info[-1].unit_conversion_factor
    if len(crs.axis_info) < 3 or metres_per_unit == 1:
        return crs.to_wkt()
    if crs.is_compound:
        for unit in pyproj.get_units_map("EPSG", "linear").values():
            if math.isclose(unit.conv_factor, metres_per_unit, rel_tol=1e-7):
                vertical_unit = r'(,up,LENGTHUNIT\["[^"]*",[\d.]+)\]'
                return re.sub(vertical_unit, rf'\1,ID["EPSG",{unit.code}]]', crs.to_wkt())
    return crs.to_2d().to_wkt()
