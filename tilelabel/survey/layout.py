"""The layout of a run's tiles: which are neighbours, their order, and the regions into which their blocks are cut."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.tiling import BlockKey
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.survey.overlaps import Overlaps

_HEADER_TOLERANCE = 1.0  # metres, for rounded headers
_MIN_HALF_WIDTH = 1e-3  # metres, so that a line of points has an area
_BEYOND_ALL_BLOCKS = 2**62

Box = tuple[float, float, float, float]  # west, south, east and north, in the frame's metres


class Footprint(BaseModel):
    """Where a tile lies. It is part of stored tasks, whose keys the aliases keep."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    system: str | None  # the same for all files in one projection
    bounds: Box = Field(alias="reach")  # of all points but far strays; they decide which tiles are neighbours
    core_bounds: Box = Field(alias="bulk")  # without any strays; they decide overlaps and the order of tiles
    is_stated: bool  # whether both are the header's box, rather than measured from the points


class TileHeader(Protocol):
    """What the layout needs to know of an inspected tile."""

    frame: MetricFrame
    footprint: Footprint | None


class Layout:
    """Tiles in one coordinate system form a group, and share its blocks. One that overlaps another is a group alone.

    Tiles go by their numbers. The arrays here have a row for each tile that has a footprint.
    """

    def __init__(self, headers: Mapping[int, TileHeader], settings: Preprocessing) -> None:
        located = {tile: header.footprint for tile, header in headers.items() if header.footprint}
        footprints = list(located.values())
        systems = [footprint.system for footprint in footprints]
        meridians = [headers[tile].frame.meridian for tile in located]
        self._tiles = np.array(list(located), int)
        self._rows = {tile: row for row, tile in enumerate(located)}
        self._groups = _group_numbers(systems, meridians)
        self._core_bounds = _grown([footprint.core_bounds for footprint in footprints], _MIN_HALF_WIDTH)
        with_halos = _grown([footprint.bounds for footprint in footprints], settings.halo + _HEADER_TOLERANCE)
        self._block_boxes = with_halos // settings.block_size  # the first and last block in x and y

        has_crs = [bool(system) or meridian is not None for system, meridian in zip(systems, meridians, strict=True)]
        overlaps = Overlaps(self._core_bounds, self._groups, np.array(has_crs, bool))
        # Tiles that overlap one that is no larger. Their headers may overstate their boxes.
        self.covering: list[int] = self._tiles[overlaps.covering()].tolist()
        # Tiles that are labelled alone, each with a tile that it overlaps.
        self.set_apart: dict[int, int] = {}
        if self.covering:
            for row, overlapped_row in overlaps.to_set_apart():
                self._groups[row] = len(located) + row
                self.set_apart[int(self._tiles[row])] = int(self._tiles[overlapped_row])

        # All tiles, in an order that keeps few of them open at once.
        self.order = [*self._sweep(), *(tile for tile in headers if tile not in located)]

    def group(self, tile: int) -> int:
        """The number of the tile's group. A tile without a footprint has a negative one of its own."""
        return int(self._groups[self._rows[tile]]) if tile in self._rows else -1 - tile

    def neighbours(self, tile: int, blocks: Collection[BlockKey] | None = None) -> list[int]:
        """The tile, and those whose points affect its labels. Its `blocks`, once known, overrule its header."""
        row = self._rows.get(tile)
        if row is None:
            return [tile]
        if blocks is None:
            own_boxes = self._block_boxes[[row]]
        else:
            keys = np.reshape(list(blocks), (-1, 2))
            own_boxes = np.hstack([keys, keys])

        # One box around all of them narrows the search.
        first = own_boxes[:, :2].min(axis=0, initial=_BEYOND_ALL_BLOCKS)
        last = own_boxes[:, 2:].max(axis=0, initial=-_BEYOND_ALL_BLOCKS)
        is_near = _adjoin(self._block_boxes, np.concatenate([first, last]))
        candidates = np.flatnonzero(is_near & (self._groups == self._groups[row]))
        adjoins = _adjoin(self._block_boxes[candidates, None], own_boxes).any(axis=1)
        return sorted({tile, *self._tiles[candidates[adjoins]].tolist()})

    def _sweep(self) -> Iterator[int]:
        """The located tiles, group by group, in bands across the group's shorter side."""
        for group in np.unique(self._groups):
            rows = np.flatnonzero(self._groups == group)
            lows, highs = self._core_bounds[rows, :2], self._core_bounds[rows, 2:]
            corner = lows.min(axis=0)
            centres = (lows + highs) / 2 - corner
            long_axis = (highs.max(axis=0) - corner).argmax()
            band_width = np.median((highs - lows)[:, long_axis])
            bands = centres[:, long_axis] // band_width
            order = np.lexsort((centres[:, 1 - long_axis], bands))
            yield from self._tiles[rows[order]].tolist()


def _group_numbers(systems: list[str | None], meridians: Sequence[float | None]) -> np.ndarray:
    """A number for each tile's coordinate system. If only one system is named, tiles that name none are in it too."""
    named = set(systems) - {None}
    default = named.pop() if len(named) == 1 else None
    numbers: dict[tuple[str | None, float | None], int] = {}
    groups = []
    for system, meridian in zip(systems, meridians, strict=True):
        groups.append(numbers.setdefault((system or default, meridian), len(numbers)))
    return np.array(groups, int)


def _grown(boxes: list[Box], margin: float) -> np.ndarray:
    """(N, 4) boxes that reach `margin` farther on every side."""
    return np.reshape(boxes, (-1, 4)) + np.array([-1, -1, 1, 1]) * margin


def _adjoin(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether (..., 4) boxes of blocks overlap or touch. A block's labels depend on the eight around it."""
    in_x = (first[..., 0] <= second[..., 2] + 1) & (first[..., 2] >= second[..., 0] - 1)
    in_y = (first[..., 1] <= second[..., 3] + 1) & (first[..., 3] >= second[..., 1] - 1)
    return np.asarray(in_x & in_y)


def regions(sizes: Mapping[BlockKey, int], most_points: float) -> Iterator[list[BlockKey]]:
    """Compact sets of blocks with about equal work, as many as a power of two, so that workers finish together."""
    times = halvings(sum(sizes.values()), most_points)
    return _halves(list(sizes), sizes, times)


def halvings(points: int, most_points: float) -> int:
    """How often `points` must be halved for a part to have at most `most_points`."""
    times = 0
    while points / 2**times > most_points:
        times += 1
    return times


def _halves(keys: list[BlockKey], sizes: Mapping[BlockKey, int], times: int) -> Iterator[list[BlockKey]]:
    """The blocks, cut `times` times across their longer side into halves with about equally many points."""
    if not times or len(keys) == 1:
        yield keys
        return
    long_axis = np.ptp(keys, axis=0).argmax()
    keys = sorted(keys, key=lambda key: (key[long_axis], key))
    points_so_far = np.cumsum([sizes[key] for key in keys])
    cut = 1 + np.abs(points_so_far[:-1] - points_so_far[-1] / 2).argmin()
    for half in (keys[:cut], keys[cut:]):
        yield from _halves(half, sizes, times - 1)
