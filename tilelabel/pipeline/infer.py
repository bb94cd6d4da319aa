"""The infer stage: run the network on a region's blocks, for every tile that has points in them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from tilelabel import asprs
from tilelabel.blocks.batches import plan_batches
from tilelabel.blocks.block_store import BlockStore, rows_of_tile, with_neighbours
from tilelabel.blocks.tiling import PIECE, BlockKey, piece_spans
from tilelabel.inference.voting import BlockVotes, vote
from tilelabel.inference.zones import ZoneMerger, ZoneVotes
from tilelabel.labels.decision import LabelDecider, low_noise_choices
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.tasks import InferResult, InferTask, TileVotes
from tilelabel.runtime.parallel import ordered_map
from tilelabel.runtime.progress import OnShare, counting
from tilelabel.runtime.scratch import get, put

_BYTES_PER_MB = 1_000_000


def run_infer(task: InferTask, context: RunContext, on_share: OnShare) -> InferResult:
    ensemble = context.ensemble
    waiting_tiles = dict(task.blocks)
    blocks = _load(task, context)
    sizes = {key: size for key, size in blocks.sizes().items() if key in waiting_tiles}
    advance = counting(sum(sizes.values()), on_share)

    def infer_batch(keys: list[BlockKey]) -> tuple[list[BlockVotes], dict[BlockKey, np.ndarray]]:
        """The votes of each block, and the indices of its low noise."""
        votes = vote([blocks.load(key) for key in keys], ensemble, advance)
        return votes, {key: blocks.low_noise(key) for key in keys}

    with (
        context.scratch.create(task.name) as out,
        ordered_map(infer_batch, _batches(sizes, context), context.resources.threads) as results,
    ):
        writer = _VoteWriter(out, task, context)
        for votes, low_noise in results:
            for key, indices in low_noise.items():
                writer.add_low_noise(np.sort(indices), waiting_tiles[key])
            while votes:  # no variable holds a block's votes, so they are freed before the next batch is awaited
                tiles = waiting_tiles[votes[0].block]
                writer.add(votes.pop(0), tiles)
        return InferResult(votes=writer.finish())


def _load(task: InferTask, context: RunContext) -> BlockStore:
    blocks = BlockStore(context.card.preprocessing, has_noise_class=asprs.has_noise(context.card.classes))
    needed = with_neighbours(key for key, _ in task.blocks)
    for tile, file, table_span in task.parts_around:
        pieces = get(context.scratch.reader(file, [table_span]), table_span, PIECE)
        is_needed = [tuple(key) in needed for key in pieces["block"].tolist()]
        pieces = pieces[is_needed]
        read = context.scratch.reader(file, piece_spans(pieces, context.card.preprocessing))
        blocks.add(pieces, read, tile)
    return blocks


def _batches(sizes: dict[BlockKey, int], context: RunContext) -> Iterator[tuple[list[BlockKey], float]]:
    """The blocks in batches that suit the device, each with the share of the memory that it needs."""
    networks = context.ensemble.networks
    batch_points = networks[0].batch_points if context.ensemble.voting == "blocks" else 0
    voxel_bytes = max(network.card.voxel_bytes for network in networks)
    return plan_batches(sizes, batch_points, voxel_bytes, context.resources.memory_mb * _BYTES_PER_MB)


class _VoteWriter:
    """Fills a task's scratch file: classes for the zones that have all their votes, and the votes of the others."""

    def __init__(self, out: BinaryIO, task: InferTask, context: RunContext) -> None:
        self._out = out
        self._decider = LabelDecider(context.rules, context.options)
        self._mergers: dict[int, ZoneMerger] = defaultdict(ZoneMerger)  # by tile
        tiles: set[int] = set()
        for _, waiting_tiles in task.blocks:
            tiles.update(waiting_tiles)
        self._votes = {tile: TileVotes(file=task.name, provider=context.provider) for tile in tiles}

    def add_low_noise(self, indices: np.ndarray, tiles: list[int]) -> None:
        for tile in tiles:
            indices_of_tile = indices[rows_of_tile(indices, tile)]
            if len(indices_of_tile):
                self._write_choices(tile, low_noise_choices(indices_of_tile))

    def add(self, votes: BlockVotes, tiles: list[int]) -> None:
        for tile in tiles:
            self._votes[tile].coverage.append(votes.coverage)
        for zone_votes in votes.zones:
            for tile in tiles:
                self._add_zone(tile, _votes_for_tile(zone_votes, tile))

    def finish(self) -> dict[int, TileVotes]:
        """Write the votes on zones that are still incomplete, and return where everything is, by tile."""
        for tile, merger in self._mergers.items():
            for zone_votes in merger.open():
                span = put(self._out, zone_votes.packed())
                self._votes[tile].open.append((zone_votes.zone, zone_votes.block, span))
        return self._votes

    def _add_zone(self, tile: int, zone_votes: ZoneVotes) -> None:
        if not len(zone_votes.indices):
            return
        complete = self._mergers[tile].merge(zone_votes)
        if complete:
            self._write_choices(tile, self._decider.decide(complete))

    def _write_choices(self, tile: int, choices: np.ndarray) -> None:
        self._votes[tile].decided.append(put(self._out, choices))


def _votes_for_tile(votes: ZoneVotes, tile: int) -> ZoneVotes:
    rows = rows_of_tile(votes.indices, tile)
    return replace(
        votes, indices=votes.indices[rows], probabilities=votes.probabilities[rows], heights=votes.heights[rows]
    )
