"""The third step: a region's blocks vote, on the points of whichever tiles reach into them."""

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


def run_infer(task: InferTask, context: RunContext, on_share: OnShare) -> InferResult:
    waiting, ensemble, resources = dict(sorted(task.blocks)), context.ensemble, context.resources
    blocks = _load(task, context)
    sizes = {key: size for key, size in blocks.sizes().items() if key in waiting}
    advance = counting(sum(sizes.values()), on_share)
    batch_points = ensemble.networks[0].batch_points if ensemble.voting == "blocks" else 0
    voxel_bytes = max(network.card.voxel_bytes for network in ensemble.networks)
    batches = plan_batches(sizes, batch_points, voxel_bytes, resources.memory_mb * 1_000_000)

    def run(keys: list[BlockKey]) -> tuple[list[BlockVotes], dict[BlockKey, np.ndarray]]:
        return vote(list(map(blocks.load, keys)), ensemble, advance), {key: blocks.low_noise(key) for key in keys}

    with context.scratch.create(task.name) as out, ordered_map(run, batches, resources.threads) as results:
        count = _Count(out, task, context)
        for batch, noise in results:
            for key, indices in noise.items():
                count.add_low_noise(np.sort(indices), waiting[key])
            while batch:  # lets go of each block's votes before waiting for the next
                count.add(batch[0], waiting[batch.pop(0).block])
        return InferResult(votes=count.close())


def _load(task: InferTask, context: RunContext) -> BlockStore:
    blocks = BlockStore(context.card.preprocessing, has_noise_class=asprs.has_noise(context.card.classes))
    needed = with_neighbours(key for key, _ in task.blocks)
    for tile, file, span in task.context:
        pieces = get(context.scratch.reader(file, [span]), span, PIECE)
        pieces = pieces[[key in needed for key in map(tuple, pieces["block"].tolist())]]
        blocks.add(pieces, context.scratch.reader(file, piece_spans(pieces, context.card.preprocessing)), tile)
    return blocks


class _Count:
    """Writes out each tile's choices as its zones become complete, and at the end the votes on the others."""

    def __init__(self, out: BinaryIO, task: InferTask, context: RunContext) -> None:
        self._out, self._decider = out, LabelDecider(context.rules, context.options)
        self._mergers: dict[int, ZoneMerger] = defaultdict(ZoneMerger)
        provider, tiles = context.ensemble.networks[0].provider, {tile for _, tiles in task.blocks for tile in tiles}
        self._votes = {tile: TileVotes(file=task.name, provider=provider) for tile in tiles}

    def add_low_noise(self, indices: np.ndarray, tiles: list[int]) -> None:
        for tile in tiles:
            if len(own := indices[rows_of_tile(indices, tile)]):
                self._votes[tile].decided.append(put(self._out, low_noise_choices(own)))

    def add(self, votes: BlockVotes, tiles: list[int]) -> None:
        for tile in tiles:
            self._votes[tile].coverage.append(votes.coverage)
        for zone_votes in votes.zones:
            for tile, own in _by_tile(zone_votes, tiles):
                if complete := self._mergers[tile].merge(own):
                    self._votes[tile].decided.append(put(self._out, self._decider.decide(complete)))

    def close(self) -> dict[int, TileVotes]:
        for tile, merger in self._mergers.items():
            self._votes[tile].open = [(each.zone, each.block, put(self._out, each.packed())) for each in merger.open()]
        return self._votes


def _by_tile(zone_votes: ZoneVotes, tiles: list[int]) -> Iterator[tuple[int, ZoneVotes]]:
    for tile in tiles:
        if len(indices := zone_votes.indices[rows := rows_of_tile(zone_votes.indices, tile)]):
            yield (
                tile,
                replace(
                    zone_votes,
                    indices=indices,
                    probabilities=zone_votes.probabilities[rows],
                    heights=zone_votes.heights[rows],
                ),
            )
