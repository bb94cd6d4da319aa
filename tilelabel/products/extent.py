"""How far the rasters reach."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from tilelabel.errors import BadOptionError
from tilelabel.formats.cloud import PointCloud
from tilelabel.products.terrain import Grid
from tilelabel.products.tiles import TILE, TileKey, by_tile

MAX_CELLS = 4_000_000_000  # in the box; empty ones take GDAL about 1 ns each
_STRAY_DISTANCE = 1000  # metres


def tiles_within_reach(counts: Mapping[TileKey, int], grid: Grid) -> list[TileKey]:
    """All but those of a few points far from the rest, which would make a raster vast. Raises if it is even so."""
    if not counts:
        return []
    keys, points = np.array(list(counts)), np.array(list(counts.values()))
    few = min(max(10, points.sum() // 1000), (points.sum() - 1) // 2)
    share = (few + 0.5) / points.sum()
    low, high = np.quantile(keys, [share, 1 - share], 0, weights=points, method="inverted_cdf")
    margin = max((high - low).max() / 4, math.ceil(_STRAY_DISTANCE / grid.resolution / TILE))
    is_near = ((keys >= low - margin) & (keys <= high + margin)).all(1)
    keys = keys[is_near] if points[~is_near].sum() <= few else keys
    width, height = ((np.ptp(keys, 0) + 1) * TILE).tolist()
    if width * height > MAX_CELLS:
        raise BadOptionError(
            f"bad option resolution: rasters of about {width:,} x {height:,} cells pass the limit of {MAX_CELLS:,}"
        )
    return [(x, y) for x, y in keys.tolist()]


def check_extent(cloud: PointCloud, grid: Grid) -> None:
    """Refuse before any labelling. The points are read unless a header gives a box that is small enough."""
    if cloud.stated_bounds is not None:
        (west, south, _), (east, north, _) = cloud.stated_bounds.tolist()
        width, height = (east - west) / grid.cell, (north - south) / grid.cell
        if width + height > 0 and (width + 2 * TILE) * (height + 2 * TILE) <= MAX_CELLS:
            return
    counts: Counter[TileKey] = Counter()
    for chunk in cloud.chunks():
        samples = grid.samples(chunk.xyz, (~chunk.withheld).view(np.uint8))
        counts.update({key: len(run) for key, run in by_tile(samples, 0)})
    tiles_within_reach(counts, grid)
