"""The extent of the rasters: which stray points they leave out, and how large they may be."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from tilelabel.errors import BadOptionError
from tilelabel.formats.cloud import PointCloud
from tilelabel.products.raster_tiles import TILE, TileKey, by_tile
from tilelabel.products.terrain import Grid

MAX_CELLS = 4_000_000_000  # in the box; empty ones take GDAL about 1 ns each
# Points are strays if they are few, and far from the bulk. Of each pair of limits, the larger holds.
_MAX_STRAYS = 10
_POINTS_PER_STRAY = 1000
_STRAY_DISTANCE = 1000  # metres
_STRAY_DISTANCE_SHARE = 0.25  # of the bulk's width


def tiles_within_reach(counts: Mapping[TileKey, int], grid: Grid) -> list[TileKey]:
    """The raster tiles to write, given each one's points: all but those of strays, which would make a raster vast.

    Raises BadOptionError if the raster is still too large.
    """
    if not counts:
        return []
    keys = np.array(list(counts))
    points = np.array(list(counts.values()))
    total = points.sum()
    max_strays = min(max(_MAX_STRAYS, total // _POINTS_PER_STRAY), (total - 1) // 2)

    # The bulk is the box that is left when that many points are trimmed from each side.
    trimmed = (max_strays + 0.5) / total
    low, high = np.quantile(keys, [trimmed, 1 - trimmed], axis=0, weights=points, method="inverted_cdf")
    margin = max(_STRAY_DISTANCE_SHARE * (high - low).max(), math.ceil(_STRAY_DISTANCE / grid.resolution / TILE))
    is_near = ((keys >= low - margin) & (keys <= high + margin)).all(axis=1)
    if points[~is_near].sum() <= max_strays:
        keys = keys[is_near]

    width, height = ((np.ptp(keys, axis=0) + 1) * TILE).tolist()
    if width * height > MAX_CELLS:
        raise BadOptionError(
            f"bad option resolution: rasters of about {width:,} x {height:,} cells pass the limit of {MAX_CELLS:,}"
        )
    return [(x, y) for x, y in keys.tolist()]


def check_extent(cloud: PointCloud, grid: Grid) -> None:
    """Raise BadOptionError if rasters would be too large. It reads the points unless the header's box is small."""
    if cloud.stated_bounds is not None:
        (west, south, _), (east, north, _) = cloud.stated_bounds.tolist()
        width, height = (east - west) / grid.cell, (north - south) / grid.cell
        has_box = width + height > 0
        if has_box and (width + 2 * TILE) * (height + 2 * TILE) <= MAX_CELLS:
            return
    counts: Counter[TileKey] = Counter()
    for chunk in cloud.chunks():
        samples = grid.samples(chunk.xyz, (~chunk.withheld).view(np.uint8))
        for key, rows in by_tile(samples, halo=0):
            counts[key] += len(rows)
    tiles_within_reach(counts, grid)
