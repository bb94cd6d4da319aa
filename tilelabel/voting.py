"""A block's votes, and their merging where blocks overlap.

A block votes on its own square and `blend` beyond. That area has nine zones: the interior, four edges that it shares
with one neighbour each, and four corners that it shares with three. Across an edge its weight falls from 1 to 0 as
the neighbour's rises.
"""

from dataclasses import dataclass

import numpy as np

from tilelabel import asprs
from tilelabel.geometry.kernel import kernel
from tilelabel.geometry.preprocess import preprocess
from tilelabel.geometry.terrain import heights_above_ground
from tilelabel.geometry.voxels import MM_PER_METRE
from tilelabel.inference import Network
from tilelabel.tiling import Block

_ZONES = 9
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken

ZoneKey = tuple[int, int]  # twice the block's key, plus -1, 0 or 1: the same from every block that shares the zone


@dataclass
class Ballots:
    """Weighted votes on the points of one zone, in file order. The weights of all its blocks sum to 1."""

    zone: ZoneKey
    indices: np.ndarray  # (N,) in the file
    probabilities: np.ndarray  # (N, classes)
    heights: np.ndarray  # (N,) metres above ground
    blocks: int = 1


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


def _turned(xyz: np.ndarray, vote: int, voxel_height: float) -> np.ndarray:
    """The block turned and lifted, so that each pass cuts it into other voxels."""
    if vote == 0:
        return xyz
    fraction = vote * _GOLDEN_RATIO % 1
    cos, sin = np.cos(2 * np.pi * fraction), np.sin(2 * np.pi * fraction)
    turned = np.empty_like(xyz)
    turned[:, 0], turned[:, 1] = np.rint(cos * xyz[:, 0] - sin * xyz[:, 1]), np.rint(sin * xyz[:, 0] + cos * xyz[:, 1])
    turned[:, 2] = xyz[:, 2] + round(fraction * voxel_height * MM_PER_METRE)
    return turned


def vote(block: Block, network: Network, passes: int) -> list[Ballots]:
    """Run the network over a block, and return its ballots for each zone that has points."""
    settings, classes = network.card.preprocessing, network.card.classes
    size, blend, cell = (round(x * MM_PER_METRE) for x in (settings.block_size, settings.blend, settings.voxel_width))
    voters, starts = _voters(block.xyz, size, blend)
    if not len(voters):
        return []
    probabilities = np.zeros((len(voters), len(classes)), np.float32)
    for index in range(passes):
        inputs = preprocess(_turned(block.xyz, index, settings.voxel_height), block.returns, settings)
        network.add_probabilities(inputs, voters, probabilities)
    if passes > 1:
        probabilities /= passes
    xyz = block.xyz.take(voters, axis=0)
    is_surface = np.array([entry.code in (asprs.GROUND, asprs.WATER) for entry in classes], np.float32)
    heights = heights_above_ground(xyz, _favours(probabilities, is_surface), cell)

    ballots = []
    for zone in np.flatnonzero(np.diff(starts)).tolist():
        rows = slice(starts[zone], starts[zone + 1])
        key = (2 * block.key[0] + zone // 3 - 1, 2 * block.key[1] + zone % 3 - 1)
        cast = Ballots(key, block.indices.take(voters[rows]), probabilities[rows], heights[rows])
        if _sharing_blocks(key) > 1:
            inside = np.minimum(xyz[rows, :2] + 0.5, size - 0.5 - xyz[rows, :2])
            weights = np.minimum(0.5 + inside / (2 * blend), 1).prod(1).astype(np.float32)
            cast.probabilities, cast.heights = cast.probabilities * weights[:, None], cast.heights * weights
        ballots.append(cast)
    return ballots


def _sharing_blocks(zone: ZoneKey) -> int:
    return (1 + zone[0] % 2) * (1 + zone[1] % 2)


class Seams:
    """Holds the ballots of shared zones until all their blocks have voted."""

    def __init__(self) -> None:
        self._open: dict[ZoneKey, Ballots] = {}

    def merge(self, ballots: Ballots) -> Ballots | None:
        """Return the zone's summed ballots once they are complete."""
        if earlier := self._open.pop(ballots.zone, None):
            ballots.probabilities += earlier.probabilities
            ballots.heights += earlier.heights
            ballots.blocks += earlier.blocks
        if ballots.blocks == _sharing_blocks(ballots.zone):
            return ballots
        self._open[ballots.zone] = ballots
        return None
