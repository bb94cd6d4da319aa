"""The zones that a block votes on, and the merging of votes where blocks overlap.

A block votes on its own square and `blend` beyond. That area has nine zones: the interior, four edges that it shares
with one neighbour each, and four corners that it shares with three. A zone's number is 3 * column + row, from the
south-west.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tilelabel.blocks.tiling import BlockKey
from tilelabel.runtime.kernel import kernel

INTERIOR = 4  # the number of the middle zone
_ZONE_COUNT = 9
_NO_ZONE = _ZONE_COUNT  # for points farther out in the halo

ZoneKey = tuple[int, int]  # twice the block's key, plus -1, 0 or 1: the same from every block that shares the zone


@dataclass
class ZoneVotes:
    """One block's weighted votes on the points of one zone, in file order."""

    zone: ZoneKey
    block: BlockKey
    indices: np.ndarray  # (N,) as in `Block`
    probabilities: np.ndarray  # (N, classes) float32
    heights: np.ndarray  # (N,) float32 metres above ground
    is_whole: bool = False  # needs no other block's votes, even if the zone is shared

    def packed(self) -> np.ndarray:
        """A (N, 2 + classes) float32 table for a scratch file: the index's bits, the height and the probabilities."""
        index_bits = self.indices.astype(np.uint32).view(np.float32)
        return np.column_stack([index_bits, self.heights, self.probabilities])

    @classmethod
    def unpacked(cls, zone: ZoneKey, block: BlockKey, packed: np.ndarray, classes: int) -> "ZoneVotes":
        """The votes in the bytes of a `packed` table."""
        table = packed.view(np.float32).reshape(-1, 2 + classes)
        indices = table[:, 0].view(np.uint32)
        return cls(zone, block, indices, probabilities=table[:, 2:].copy(), heights=table[:, 1].copy())


def zone_key(block: BlockKey, zone: int) -> ZoneKey:
    """The key of the block's zone with this number."""
    column, row = divmod(zone, 3)
    return 2 * block[0] + column - 1, 2 * block[1] + row - 1


def blocks_sharing(zone: ZoneKey) -> int:
    """How many blocks vote on the zone: 1, 2 or 4."""
    return (1 + zone[0] % 2) * (1 + zone[1] % 2)


@kernel
def sort_into_zones(xyz: np.ndarray, size: int, blend: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a block's (N, 3) points that it votes on, zone after zone, and the (10,) starts of the zones.

    All lengths are in mm.
    """
    zones = np.empty(len(xyz), np.uint8)
    starts = np.zeros(_NO_ZONE + 2, np.int64)
    for point in range(len(xyz)):
        x, y = xyz[point, 0], xyz[point, 1]
        column = int(x >= blend) + int(x >= size - blend)
        row = int(y >= blend) + int(y >= size - blend)
        is_voted_on = min(x, y) >= -blend and max(x, y) < size + blend
        zones[point] = 3 * column + row if is_voted_on else _NO_ZONE
        starts[zones[point] + 1] += 1
    starts = np.cumsum(starts)

    order = np.empty(len(xyz), np.int32)
    next_row = starts.copy()
    for point in range(len(xyz)):
        order[next_row[zones[point]]] = point
        next_row[zones[point]] += 1
    return order[: starts[_ZONE_COUNT]], starts[: _ZONE_COUNT + 1]


class ZoneMerger:
    """Holds the votes on shared zones until all their blocks have voted."""

    def __init__(self) -> None:
        self._incomplete: dict[ZoneKey, list[ZoneVotes]] = {}

    def merge(self, votes: ZoneVotes) -> ZoneVotes | None:
        """The sum of the votes on the zone if these complete it, or else None."""
        received = [*self._incomplete.pop(votes.zone, ()), votes]
        if votes.is_whole:
            return votes
        if len(received) < blocks_sharing(votes.zone):
            self._incomplete[votes.zone] = received
            return None
        # In the blocks' order, so that sums of floats do not depend on which block came first.
        total, *others = sorted(received, key=lambda each: each.block)
        for other in others:
            total.probabilities += other.probabilities
            total.heights += other.heights
        return total

    def open(self) -> Iterator[ZoneVotes]:
        """The votes on zones that still wait for a block."""
        return chain.from_iterable(self._incomplete.values())
