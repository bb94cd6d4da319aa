"""A labelled tile in memory, each point with the set of classes that it may be."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from api_schemas.model_card import ModelClass, Preprocessing
from tilelabel.geometry.cell_rasters import LOWEST, cell_rasters
from tilelabel.geometry.surfaces import EMPTY
from tilelabel.geometry.terrain import fill_gaps, heights_above_ground
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize
from tilelabel.inference.coverage import Coverage

CLASSES = [  # of the airborne models
    ModelClass(name=name, code=code, by_height=name in ("vegetation", "noise"))
    for name, code in {
        "other": 1,
        "ground": 2,
        "vegetation": 5,
        "building": 6,
        "noise": 7,
        "water": 9,
        "wire": 14,
        "tower": 15,
        "bridge": 17,
    }.items()
]
CLASS_BIT = {entry.name: 1 << index for index, entry in enumerate(CLASSES)}
STRIP = 8.0  # metres; points are sorted by strip and then y, so that a crop is a few slices
TERRAIN_CELL = 10.0  # metres
NORMALISING_CELL = 1000  # mm
TOWER_BOOST = 3  # to their chance as anchors: towers have few points, and look much like bare trees


@dataclass
class Points:
    xyz: np.ndarray  # (N, 3) float32 metres from a nearby origin
    returns: np.ndarray  # (N,) uint8
    allowed: np.ndarray  # (N,) unsigned: a bit for each class that the point may be; 0 is unlabelled
    channels: np.ndarray  # (N, C) uint8: colour and intensity, if the model reads them

    def __getitem__(self, index: np.ndarray) -> "Points":
        return Points(*(values.take(index, axis=0) for values in vars(self).values()))

    def __add__(self, other: "Points") -> "Points":
        return Points(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def with_anchor(self, is_kept: np.ndarray) -> "Points":
        """The points of a mask, and the last one in any case: that is a crop's anchor."""
        return self[np.append(np.flatnonzero(is_kept[:-1]), len(is_kept) - 1)]

    def millimetres(self) -> np.ndarray:
        return np.rint(self.xyz * MM_PER_METRE).astype(np.int32)


class Tile:
    def __init__(self, site: str, points: Points) -> None:
        """The points' x and y start at zero."""
        self.site = site
        self.extent = points.xyz[:, :2].max(axis=0)
        strips = (points.xyz[:, 0] // STRIP).astype(np.int64)
        order = np.argsort(strips * (float(self.extent[1]) + 1) + points.xyz[:, 1], kind="stable")
        self.points, strips = points[order], strips[order]
        self._y = np.ascontiguousarray(self.points.xyz[:, 1])
        self._strip_start = np.searchsorted(strips, np.arange(strips[-1] + 2))
        occupied = 1 + np.count_nonzero(np.diff(strips) + 1j * np.diff(self._y // STRIP))
        self.density = len(strips) / (occupied * STRIP**2)  # points per m²
        self._rasters: dict[tuple[float, int], np.ndarray] = {}

    def around(self, x: float, y: float, reach: float) -> np.ndarray:
        """Indices of the points within `reach` in x and in y."""
        first, last = max(int((x - reach) // STRIP), 0), min(int((x + reach) // STRIP), len(self._strip_start) - 2)
        limits = np.array([y - reach, y + reach], np.float32)
        starts = self._strip_start
        spans = [starts[s] + self._y[starts[s] : starts[s + 1]].searchsorted(limits) for s in range(first, last + 1)]
        indices = np.concatenate([np.arange(low, high) for low, high in spans])
        return indices[np.abs(self.points.xyz[indices, 0] - x) <= reach]

    def rasters(self, cell: float, density: float) -> np.ndarray:
        """The stack of cell rasters, from the tile thinned to about this density. `cell` is metres."""
        stride = 3 ** round(np.log(self.density / density) / np.log(3))
        if (cell, stride) not in self._rasters:
            xyz = self.points[np.arange(0, len(self._y), stride)].millimetres()
            self._rasters[cell, stride] = cell_rasters(xyz, cell * MM_PER_METRE, *self._shape(cell))
        return self._rasters[cell, stride]

    @cached_property
    def normalised(self) -> "Tile":
        """The same points in the same order, with heights above ground for z, as foresters keep their tiles."""
        points = self.points
        is_ground = points.allowed == CLASS_BIT["ground"]
        is_water = points.allowed == CLASS_BIT["water"]
        xyz = points.xyz.copy()
        xyz[:, 2] = heights_above_ground(points.millimetres(), is_ground | is_water, NORMALISING_CELL)
        xyz[is_ground, 2] = 0
        allowed = points.allowed.copy()
        allowed[is_water] |= CLASS_BIT["ground"]  # without banks, nothing tells them apart
        return Tile(self.site, replace(points, xyz=xyz, allowed=allowed))

    def coverage(self, settings: Preprocessing) -> Coverage:
        """Of a block around the tile's middle point."""
        x, y, _ = self.points.xyz[len(self._y) // 2]
        xyz = self.points[self.around(x, y, settings.block_size / 2)].millimetres()
        return Coverage.of(voxelize(xyz, *settings.voxel_mm), len(xyz))

    def terrain(self) -> np.ndarray:
        """Ground heights in metres, every TERRAIN_CELL."""
        ground = self.points[np.flatnonzero(self.points.allowed == CLASS_BIT["ground"])]
        lowest = cell_rasters(ground.millimetres(), TERRAIN_CELL * MM_PER_METRE, *self._shape(TERRAIN_CELL))[LOWEST]
        return fill_gaps(np.where(lowest == EMPTY, 0, lowest / MM_PER_METRE), (lowest != EMPTY).astype(float))

    def _shape(self, cell: float) -> list[int]:
        return [int(length / cell) + 1 for length in self.extent]


def digest(tiles: list[Tile]) -> int:
    total = 0
    for values in (values for tile in tiles for values in vars(tile.points).values()):
        total = zlib.crc32(values.ravel().data, total)
    return total


@dataclass
class Anchors:
    """The points of one tile that share a set of classes."""

    tile: Tile
    allowed: int
    points: np.ndarray


def group_by_class(tile: Tile) -> list[Anchors]:
    allowed = tile.points.allowed
    present = np.unique_counts(allowed).values.tolist()
    return [Anchors(tile, each, np.flatnonzero(allowed == each).astype(np.int32)) for each in present if each]


def pick_anchor(groups: list[Anchors], weights: np.ndarray, rng: np.random.Generator) -> tuple[Tile, int]:
    """A labelled point to crop around."""
    group = groups[rng.choice(len(groups), p=weights / weights.sum())]
    return group.tile, int(rng.choice(group.points))
