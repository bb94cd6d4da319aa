"""How the tiles of a run lie: which give each other context, and in what order few are open at once."""

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

import numpy as np
from pydantic import BaseModel

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.tiling import BlockKey
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.survey.overlaps import Overlaps

_SLACK = 1.0  # metres, for rounded headers
_THINNEST = 1e-3  # metres, so that a line of points has an area


Box = tuple[float, float, float, float]  # west, south, east and north, in the frame's metres


class Footprint(BaseModel):
    system: str | None  # the same for all files in one projection
    reach: Box
    bulk: Box  # without stray points, if the points were read
    is_stated: bool  # by the header


class TileHeader(Protocol):
    """What the layout needs to know of an inspected tile."""

    frame: MetricFrame
    footprint: Footprint | None


class Layout:
    """Tiles in one coordinate system form a group, and share its blocks. One that overlaps another stands alone."""

    def __init__(self, headers: Mapping[int, TileHeader], settings: Preprocessing) -> None:
        located = {tile: header.footprint for tile, header in headers.items() if header.footprint}
        self._tiles, self._rows = np.array(list(located), int), {tile: row for row, tile in enumerate(located)}
        known = {footprint.system for footprint in located.values()} - {None}
        usual, systems = known.pop() if len(known) == 1 else None, dict[object, int]()
        keys = [(footprint.system or usual, headers[tile].frame.meridian) for tile, footprint in located.items()]
        self._groups = np.array([systems.setdefault(key, len(systems)) for key in keys], int)
        margin = np.array([-1, -1, 1, 1])
        self._bulks = np.reshape([each.bulk for each in located.values()], (-1, 4)) + margin * _THINNEST
        reach = np.reshape([each.reach for each in located.values()], (-1, 4)) + margin * (settings.halo + _SLACK)
        self._blocks = reach // settings.block_size  # the first and last in x and y
        has_crs = [bool(each.system) or headers[tile].frame.meridian is not None for tile, each in located.items()]
        overlaps = Overlaps(self._bulks, self._groups, np.array(has_crs, bool))
        self.covering: list[int] = self._tiles[overlaps.covering()].tolist()
        self.set_apart: dict[int, int] = {}  # each with a tile that it overlaps
        for row, rival in overlaps.losers() if self.covering else ():
            self._groups[row], self.set_apart[int(self._tiles[row])] = len(located) + row, int(self._tiles[rival])
        self.order = [*self._sweep(), *(tile for tile in headers if tile not in located)]

    def group(self, tile: int) -> int:
        return int(self._groups[self._rows[tile]]) if tile in self._rows else -1 - tile

    def neighbours(self, tile: int, blocks: Collection[BlockKey] | None = None) -> list[int]:
        """The tile, and those whose points bear on its labels. Its `blocks`, once known, overrule its header."""
        if (row := self._rows.get(tile)) is None:
            return [tile]
        boxes = self._blocks[[row]] if blocks is None else np.tile(np.reshape(list(blocks), (-1, 2)), 2)
        around = np.r_[boxes[:, :2].min(0, initial=2**62), boxes[:, 2:].max(0, initial=-(2**62))]
        rows = np.flatnonzero(_adjoin(self._blocks, around) & (self._groups == self._groups[row]))
        return sorted({tile, *self._tiles[rows[_adjoin(self._blocks[rows, None], boxes).any(1)]].tolist()})

    def _sweep(self) -> Iterator[int]:
        """Group by group, in rows across its shorter side."""
        for group in np.unique(self._groups):
            rows = np.flatnonzero(self._groups == group)
            lows, highs = self._bulks[rows, :2], self._bulks[rows, 2:]
            centres, along = (lows + highs) / 2 - lows.min(0), (highs.max(0) - lows.min(0)).argmax()
            band = centres[:, along] // np.median((highs - lows)[:, along])
            yield from self._tiles[rows[np.lexsort((centres[:, 1 - along], band))]].tolist()


def _adjoin(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of boxes of blocks. A block's labels depend on the eight around it."""
    in_x, in_y = ((first[..., n] <= second[..., n + 2] + 1) & (first[..., n + 2] >= second[..., n] - 1) for n in (0, 1))
    return np.asarray(in_x & in_y)


def regions(sizes: Mapping[BlockKey, int], most_points: float) -> Iterator[list[BlockKey]]:
    """Compact sets of blocks with about equal work, as many as a power of two, so that workers finish together."""
    return _halves(list(sizes), sizes, halvings(sum(sizes.values()), most_points))


def halvings(points: int, most_points: float) -> int:
    return max(int(np.ceil(points / most_points)) - 1, 0).bit_length()


def _halves(keys: list[BlockKey], sizes: Mapping[BlockKey, int], times: int) -> Iterator[list[BlockKey]]:
    if not times or len(keys) == 1:
        yield keys
        return
    along = np.ptp(keys, axis=0).argmax()
    keys = sorted(keys, key=lambda key: (key[along], key))
    running = np.cumsum([sizes[key] for key in keys])
    cut = 1 + np.abs(running[:-1] - running[-1] / 2).argmin()
    for half in (keys[:cut], keys[cut:]):
        yield from _halves(half, sizes, times - 1)
