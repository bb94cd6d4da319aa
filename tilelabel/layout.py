"""How the tiles of a run lie: which give each other context, and in what order few are open at once."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.steps.orders import Inspected
from tilelabel.tiling import BlockKey

# Shares of a box. Buffered tiles overlap less; copies, scans of other days and scans in local coordinates, more.
MOST_OVERLAP, MOST_INSIDE = 1 / 3, 0.9
_SLACK = 1.0  # metres, for rounded headers
_THINNEST = 1e-3  # metres, so that a line of points has an area


class Layout:
    """Tiles in one coordinate system form a group, and share its blocks. One that overlaps another stands alone."""

    def __init__(self, headers: Mapping[int, Inspected], settings: Preprocessing) -> None:
        located = {tile: header.footprint for tile, header in headers.items() if header.footprint}
        self._tiles, self._rows = np.array(list(located), int), {tile: row for row, tile in enumerate(located)}
        known = {footprint.system for footprint in located.values()} - {None}
        usual, systems = known.pop() if len(known) == 1 else None, dict[object, int]()
        keys = [(footprint.system or usual, headers[tile].frame.meridian) for tile, footprint in located.items()]
        self._groups = np.array([systems.setdefault(key, len(systems)) for key in keys], int)
        self._is_on_earth = np.array(
            [bool(each.system or headers[n].frame.meridian is not None) for n, each in located.items()], bool
        )
        margin = np.array([-1, -1, 1, 1])
        self._bulks = np.reshape([each.bulk for each in located.values()], (-1, 4)) + margin * _THINNEST
        self._areas = (self._bulks[:, 2:] - self._bulks[:, :2]).prod(1)
        self._by_west = np.argsort(self._bulks[:, 0], kind="stable")
        self._wests, self._widest = self._bulks[self._by_west, 0], np.diff(self._bulks[:, ::2]).max(initial=0)
        reach = np.reshape([each.reach for each in located.values()], (-1, 4)) + margin * (settings.halo + _SLACK)
        self._blocks = reach // settings.block_size  # the first and last in x and y
        # Those that cover a tile of at most their own size.
        self.covering = [
            tile for tile, row in self._rows.items() if (self._areas[self._clashes(row)] <= self._areas[row]).any()
        ]
        self.set_apart = dict(self._set_apart()) if self.covering else {}  # each with a tile that it overlaps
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

    def _clashes(self, row: int) -> np.ndarray:
        own = self._bulks[row]
        rows = self._by_west[slice(*np.searchsorted(self._wests, [own[0] - self._widest, own[2]]))]
        sides = np.minimum(self._bulks[rows, 2:], own[2:]) - np.maximum(self._bulks[rows, :2], own[:2])
        smaller, larger = (
            np.minimum(self._areas[rows], self._areas[row]),
            np.maximum(self._areas[rows], self._areas[row]),
        )
        # Files with a CRS show the same land, so a narrow tile may lie mostly in its neighbour's buffer.
        lenient = np.minimum(MOST_OVERLAP * larger, MOST_INSIDE * smaller)
        is_over = sides.clip(0).prod(1) > np.where(
            self._is_on_earth[rows] & self._is_on_earth[row], lenient, MOST_OVERLAP * smaller
        )
        return rows[is_over & (self._groups[rows] == self._groups[row]) & (rows != row)]

    def _set_apart(self) -> Iterator[tuple[int, int]]:
        """Of two that overlap, the larger stays in the group."""
        stays = np.zeros(len(self._areas), bool)
        for row in np.argsort(-self._areas, kind="stable"):
            clashes = self._clashes(row)
            if len(rivals := clashes[stays[clashes]]):
                self._groups[row] = len(stays) + row
                yield int(self._tiles[row]), int(self._tiles[rivals[0]])
            stays[row] = not len(rivals)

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
