"""A block's votes, and their merging where blocks overlap.

A block votes on its own square and `blend` beyond. That area has nine zones: the interior, four edges that it shares
with one neighbour each, and four corners that it shares with three. Across an edge its weight falls from 1 to 0 as
the neighbour's rises.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from api_schemas.model_card import Preprocessing
from api_schemas.options import Voting
from tilelabel import asprs
from tilelabel.blocks.block_store import Block, in_square
from tilelabel.blocks.tiling import BlockKey
from tilelabel.geometry.terrain import heights_above_ground
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize
from tilelabel.inference.coverage import Coverage
from tilelabel.inference.network import Network, Request
from tilelabel.inference.potentials import add_crop_votes
from tilelabel.inference.rotation import rotated_inputs
from tilelabel.runtime.kernel import kernel

_ZONES = 9
_SURFACES = {asprs.GROUND, asprs.WATER}  # that heights are measured from

ZoneKey = tuple[int, int]  # twice the block's key, plus -1, 0 or 1: the same from every block that shares the zone


@dataclass
class Ballots:
    """Weighted votes on the points of one zone, in file order. The weights of all its blocks sum to 1."""

    zone: ZoneKey
    block: BlockKey
    indices: np.ndarray  # (N,) as in `Block`
    probabilities: np.ndarray  # (N, classes)
    heights: np.ndarray  # (N,) metres above ground
    is_whole: bool = False  # even though the zone is shared

    def packed(self) -> np.ndarray:
        return np.column_stack([self.indices.astype(np.uint32).view(np.float32), self.heights, self.probabilities])

    @classmethod
    def unpacked(cls, zone: ZoneKey, block: BlockKey, packed: np.ndarray, classes: int) -> "Ballots":
        table = packed.view(np.float32).reshape(-1, classes + 2)
        return cls(zone, block, table[:, 0].view(np.uint32), table[:, 2:].copy(), table[:, 1].copy())


@dataclass
class Votes:
    block: BlockKey
    zones: Iterable[Ballots]  # those that have points
    coverage: Coverage


@kernel
def _voters(xyz: np.ndarray, size: int, blend: int) -> tuple[np.ndarray, np.ndarray]:
    """The points that the block votes on, zone after zone, and where each zone starts."""
    zones, starts = np.empty(len(xyz), np.uint8), np.zeros(_ZONES + 2, np.int64)
    for point in range(len(xyz)):
        x, y = xyz[point, 0], xyz[point, 1]
        zone = 3 * (int(x >= blend) + int(x >= size - blend)) + int(y >= blend) + int(y >= size - blend)
        zones[point] = zone if min(x, y) >= -blend and max(x, y) < size + blend else _ZONES
        starts[zones[point] + 1] += 1
    starts = np.cumsum(starts)
    order, next_row = np.empty(len(xyz), np.int32), starts.copy()
    for point in range(len(xyz)):
        order[next_row[zones[point]]] = point
        next_row[zones[point]] += 1
    return order[: starts[_ZONES]], starts[: _ZONES + 1]


@kernel
def _favours(probabilities: np.ndarray, is_chosen_class: np.ndarray) -> np.ndarray:
    result = np.empty(len(probabilities), np.bool_)
    for point in range(len(probabilities)):
        share = 0.0
        for index in range(len(is_chosen_class)):
            share += probabilities[point, index] * is_chosen_class[index]
        result[point] = share > 0.5
    return result


class Panel(NamedTuple):
    """Who votes, and how. The networks share their classes and blocks."""

    networks: list[Network]
    votes: int = 1
    voting: Voting = "blocks"


def vote(blocks: list[Block], panel: Panel, advance: Callable[[float], None] = lambda points: None) -> list[Votes]:
    """Poll a batch of blocks, but for those whose points all lie too far out in their halos.

    `advance` is told of the work as it is done, in amounts that sum to the blocks' points.
    """
    settings, classes = panel.networks[0].card.preprocessing, panel.networks[0].card.classes
    size, blend = round(settings.block_size * MM_PER_METRE), round(settings.blend * MM_PER_METRE)
    polls = [_Poll(block, size, blend, len(classes)) for block in blocks]
    advance(sum(poll.block.point_count for poll in polls if not len(poll.voters)))
    if not (polls := [poll for poll in polls if len(poll.voters)]):
        return []
    by_crops = [panel.voting == "potential" or each.card.preprocessing.crops_only for each in panel.networks]
    passes = len(panel.networks) * panel.votes
    for network, crops in zip(panel.networks, by_crops, strict=True):
        if crops:
            for poll in polls:
                for share in poll.add_crops(network, panel.votes):
                    advance(share * poll.block.point_count / len(panel.networks))
        else:
            for index in range(panel.votes):
                network.add_probabilities([poll.request(index, network.card.preprocessing) for poll in polls])
                advance(sum(poll.block.point_count for poll in polls) / passes)
    is_surface = np.array([bool(_SURFACES & {entry.code, *entry.source_codes}) for entry in classes], np.float32)
    return [poll.close(passes, is_surface, settings.voxel_mm[0]) for poll in polls]


class _Poll:
    """One block's voters, and their probabilities so far."""

    def __init__(self, block: Block, size: int, blend: int, classes: int) -> None:
        self.block, self._size, self._blend = block, size, blend
        if block.all_points is None:
            self.voters, self._starts = _voters(block.xyz, size, blend)
        else:
            self.voters = np.arange(len(block.xyz), dtype=np.int32)
        self._probabilities = np.zeros((len(self.voters), classes), np.float32)

    def request(self, index: int, settings: Preprocessing) -> Request:
        inputs = rotated_inputs(self.block, slice(None), index, settings)
        if index == 0:
            self._coverage = Coverage.of(inputs.grid, self.block.point_count)
        return Request(inputs, self.voters, self._probabilities)

    def add_crops(self, network: Network, votes: int) -> Iterator[float]:
        grid = voxelize(self.block.xyz, *network.card.preprocessing.voxel_mm)
        self._coverage = Coverage.of(grid, self.block.point_count)
        return add_crop_votes(self.block, grid, self.voters, self._probabilities, network, votes)

    def close(self, passes: int, is_surface: np.ndarray, cell: int) -> Votes:
        block, probabilities = self.block, self._probabilities
        if passes > 1:
            probabilities /= passes
        xyz = block.xyz.take(self.voters, axis=0)
        heights = heights_above_ground(xyz, _favours(probabilities, is_surface), cell)
        if block.all_points is not None:
            zone = (2 * block.key[0], 2 * block.key[1])
            spread = (
                Ballots(zone, block.key, own, probabilities[rows], heights[rows]) for own, rows in block.all_points
            )
            return Votes(block.key, spread, self._coverage)
        zones = np.flatnonzero(np.diff(self._starts)).tolist()
        return Votes(block.key, [self._ballots(zone, xyz, heights) for zone in zones], self._coverage)

    def _ballots(self, zone: int, xyz: np.ndarray, heights: np.ndarray) -> Ballots:
        block, size, (east, north) = self.block, self._size, divmod(zone, 3)
        rows: slice | np.ndarray = slice(self._starts[zone], self._starts[zone + 1])
        key = (2 * block.key[0] + east - 1, 2 * block.key[1] + north - 1)
        # A crowded block's votes are too many to hold, so at its edges each block decides alone.
        is_alone = bool(block.dense[np.ix_([1, east], [1, north])].any())
        if is_alone:
            rows = self._starts[zone] + np.flatnonzero(in_square(xyz[rows], size))
        cast = Ballots(key, block.key, block.indices.take(self.voters[rows]), self._probabilities[rows], heights[rows])
        cast.is_whole = is_alone
        if not is_alone and _sharing_blocks(key) > 1:
            inside = np.minimum(xyz[rows, :2] + 0.5, size - 0.5 - xyz[rows, :2])
            weights = np.minimum(0.5 + inside / (2 * self._blend), 1).prod(1).astype(np.float32)
            cast.probabilities, cast.heights = cast.probabilities * weights[:, None], cast.heights * weights
        return cast


def _sharing_blocks(zone: ZoneKey) -> int:
    return (1 + zone[0] % 2) * (1 + zone[1] % 2)


class Seams:
    """Holds the ballots of shared zones until all their blocks have voted."""

    def __init__(self) -> None:
        self._open: dict[ZoneKey, list[Ballots]] = {}

    def merge(self, ballots: Ballots) -> Ballots | None:
        """Return the zone's summed ballots once they are complete."""
        cast = [*self._open.pop(ballots.zone, ()), ballots]
        if len(cast) < _sharing_blocks(ballots.zone) and not ballots.is_whole:
            self._open[ballots.zone] = cast
            return None
        # In the blocks' order, so that sums of floats do not depend on which block came first.
        first, *others = [ballots] if ballots.is_whole else sorted(cast, key=lambda each: each.block)
        for other in others:
            first.probabilities += other.probabilities
            first.heights += other.heights
        return first

    def open(self) -> Iterator[Ballots]:
        return chain.from_iterable(self._open.values())
