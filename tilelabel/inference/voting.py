"""Running an ensemble on blocks, for the class probabilities and heights of their points.

The passes of all models and rotations are summed here, unweighted. `vote_weights` weights the votes of overlapping
blocks, and `zones` merges them. A block's zones are its interior, edges and corners, numbered with north up:

    2 5 8
    1 4 7
    0 3 6
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from api_schemas.model_card import ModelCard, ModelClass, Preprocessing
from api_schemas.options import Voting
from tilelabel import asprs
from tilelabel.blocks.block_store import Block, in_square
from tilelabel.blocks.tiling import BlockKey
from tilelabel.geometry.terrain import heights_above_ground
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize
from tilelabel.inference.coverage import Coverage
from tilelabel.inference.ground_gaps import fill_ground_gaps
from tilelabel.inference.islands import demote_islands
from tilelabel.inference.network import Network, Request
from tilelabel.inference.potentials import add_crop_votes
from tilelabel.inference.rotation import rotated_inputs
from tilelabel.inference.vote_weights import block_weights, pass_mean
from tilelabel.inference.zones import INTERIOR, ZoneVotes, blocks_sharing, sort_into_zones, zone_key
from tilelabel.runtime.kernel import kernel
from tilelabel.runtime.progress import Advance

_TERRAIN_CODES = {asprs.GROUND, asprs.WATER}  # the classes that heights are measured from


class Ensemble(NamedTuple):
    """One or more networks that share their classes and blocks, and how they vote."""

    networks: list[Network]
    votes: int = 1  # of each network on each point
    voting: Voting = "blocks"


@dataclass
class BlockVotes:
    """All that the ensemble says about one block."""

    block: BlockKey
    zones: Iterable[ZoneVotes]  # those that have points
    coverage: Coverage


def vote(blocks: list[Block], ensemble: Ensemble, advance: Advance = lambda points: None) -> list[BlockVotes]:
    """The votes of a batch of blocks. A block whose points all lie too far out in its halo has none.

    `advance` is told of the work as it is done, in amounts that sum to the blocks' points.
    """
    card = ensemble.networks[0].card
    all_sums = [_BlockSums(block, card) for block in blocks]
    advance(sum(sums.block.point_count for sums in all_sums if not len(sums.points)))
    batch = [sums for sums in all_sums if len(sums.points)]
    if not batch:
        return []

    passes = len(ensemble.networks) * ensemble.votes
    batch_points = sum(sums.block.point_count for sums in batch)
    for network in ensemble.networks:
        settings = network.card.preprocessing
        if ensemble.voting == "potential" or settings.crops_only:
            for sums in batch:
                for share in sums.add_crops(network, ensemble.votes):
                    advance(share * sums.block.point_count / len(ensemble.networks))
        else:
            for rotation in range(ensemble.votes):
                network.add_probabilities([sums.request(rotation, settings) for sums in batch])
                advance(batch_points / passes)
    return [sums.finish(passes) for sums in batch]


class _BlockSums:
    """The points that one block votes on, and the sums of their probabilities so far."""

    def __init__(self, block: Block, card: ModelCard) -> None:
        self.block = block
        self._card = card
        self._size = round(card.preprocessing.block_size * MM_PER_METRE)
        self._blend = round(card.preprocessing.blend * MM_PER_METRE)
        is_subsampled = block.all_points is not None
        if is_subsampled:  # it is not blended, so it needs no zones
            self.points = np.arange(len(block.xyz), dtype=np.int32)
        else:
            self.points, self._zone_starts = sort_into_zones(block.xyz, self._size, self._blend)
        self._sums = np.zeros((len(self.points), len(card.classes)), np.float32)

    def request(self, rotation: int, settings: Preprocessing) -> Request:
        """A request to add the probabilities of one rotation of the whole block."""
        inputs = rotated_inputs(self.block, slice(None), rotation, settings)
        if rotation == 0:
            self._coverage = Coverage.of(inputs.grid, self.block.point_count)
        return Request(inputs, self.points, self._sums)

    def add_crops(self, network: Network, votes: int) -> Iterator[float]:
        """Add the probabilities of potential voting. Yields each crop's share of the work."""
        grid = voxelize(self.block.xyz, *network.card.preprocessing.voxel_mm)
        self._coverage = Coverage.of(grid, self.block.point_count)
        return add_crop_votes(self.block, grid, self.points, self._sums, network, votes)

    def finish(self, passes: int) -> BlockVotes:
        """The block's votes, once the sums hold this many passes."""
        block = self.block
        probabilities = pass_mean(self._sums, passes)
        xyz = block.xyz.take(self.points, axis=0)
        self._revise_ground(xyz, probabilities)
        is_ground = _chosen_class_wins(probabilities, _terrain_classes(self._card.classes))
        origin = (block.key[0] * self._size, block.key[1] * self._size)
        heights = heights_above_ground(xyz, is_ground, origin=origin)

        if block.all_points is not None:
            # The block is subsampled, and each of its points gets the votes of the sample in its cell.
            key = zone_key(block.key, INTERIOR)
            parts = (
                ZoneVotes(key, block.key, indices, probabilities[samples], heights[samples])
                for indices, samples in block.all_points
            )
            return BlockVotes(block.key, parts, self._coverage)
        occupied = np.flatnonzero(np.diff(self._zone_starts)).tolist()
        zones = [self._zone_votes(zone, xyz, probabilities, heights) for zone in occupied]
        return BlockVotes(block.key, zones, self._coverage)

    def _revise_ground(self, xyz: np.ndarray, probabilities: np.ndarray) -> None:
        """Apply the rules for the terrain that the model's card asks for, in place."""
        settings = self._card.preprocessing
        codes = [entry.code for entry in self._card.classes]
        if asprs.GROUND not in codes:
            return
        ground = codes.index(asprs.GROUND)
        if settings.fills_ground_gaps:
            is_plant_or_noise = np.array([entry.by_height for entry in self._card.classes])
            fill_ground_gaps(xyz, probabilities, ground, is_plant_or_noise)
        if settings.island_filter and asprs.BUILDING in codes:
            building = codes.index(asprs.BUILDING)
            demote_islands(xyz, probabilities, ground, building, self._coverage.density, self.block.wide_context)

    def _zone_votes(self, zone: int, xyz: np.ndarray, probabilities: np.ndarray, heights: np.ndarray) -> ZoneVotes:
        """The weighted votes on one zone. The arrays have a row for each of `self.points`."""
        block = self.block
        key = zone_key(block.key, zone)
        start, end = self._zone_starts[zone : zone + 2]
        rows: slice | np.ndarray = slice(start, end)

        # A dense block's votes are too many to hold, so at its edges each block decides its own square.
        # `dense` is 3 x 3 like the zones, with this block at [1, 1] and each neighbour at the zone that faces it.
        column, row = divmod(zone, 3)
        sharing_blocks = np.ix_([1, column], [1, row])
        borders_dense_block = bool(block.dense[sharing_blocks].any())
        if borders_dense_block:
            rows = start + np.flatnonzero(in_square(xyz[rows], self._size))

        indices = block.indices.take(self.points[rows])
        if borders_dense_block or blocks_sharing(key) == 1:
            return ZoneVotes(key, block.key, indices, probabilities[rows], heights[rows], is_whole=borders_dense_block)
        weights = block_weights(xyz[rows, :2], self._size, self._blend)
        return ZoneVotes(key, block.key, indices, probabilities[rows] * weights[:, None], heights[rows] * weights)


def _terrain_classes(classes: Sequence[ModelClass]) -> np.ndarray:
    """(classes,) float32: 1 for ground and water, and 0 for the others."""
    return np.array([bool(_TERRAIN_CODES & {entry.code, *entry.source_codes}) for entry in classes], np.float32)


@kernel
def _chosen_class_wins(probabilities: np.ndarray, is_chosen_class: np.ndarray) -> np.ndarray:
    """(N,) mask of the points whose most probable class is one of the chosen."""
    result = np.empty(len(probabilities), np.bool_)
    for point in range(len(probabilities)):
        best = best_chosen = np.float32(0)
        for index in range(len(is_chosen_class)):
            best = max(best, probabilities[point, index])
            best_chosen = max(best_chosen, probabilities[point, index] * is_chosen_class[index])
        result[point] = best_chosen == best
    return result
