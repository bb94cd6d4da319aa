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
from tilelabel.inference.voting import Ballots, Seams, Votes, vote
from tilelabel.labels.decision import Judge, low_noise_choices
from tilelabel.pipeline.context import Bench
from tilelabel.pipeline.tasks import Returns, Vote, Voted
from tilelabel.runtime.parallel import ordered_map
from tilelabel.runtime.progress import OnShare, counting
from tilelabel.runtime.scratch import get, put


def vote_region(order: Vote, bench: Bench, on_share: OnShare) -> Voted:
    waiting, panel, resources = dict(sorted(order.blocks)), bench.panel, bench.resources
    blocks = _load(order, bench)
    sizes = {key: size for key, size in blocks.sizes().items() if key in waiting}
    advance = counting(sum(sizes.values()), on_share)
    batch_points = panel.networks[0].batch_points if panel.voting == "blocks" else 0
    voxel_bytes = max(network.card.voxel_bytes for network in panel.networks)
    batches = plan_batches(sizes, batch_points, voxel_bytes, resources.memory_mb * 1_000_000)

    def run(keys: list[BlockKey]) -> tuple[list[Votes], dict[BlockKey, np.ndarray]]:
        return vote(list(map(blocks.load, keys)), panel, advance), {key: blocks.low_noise(key) for key in keys}

    with bench.shelf.create(order.name) as out, ordered_map(run, batches, resources.threads) as results:
        count = _Count(out, order, bench)
        for batch, noise in results:
            for key, indices in noise.items():
                count.add_low_noise(np.sort(indices), waiting[key])
            while batch:  # lets go of each block's votes before waiting for the next
                count.add(batch[0], waiting[batch.pop(0).block])
        return Voted(returns=count.close())


def _load(order: Vote, bench: Bench) -> BlockStore:
    blocks = BlockStore(bench.card.preprocessing, finds_noise=asprs.has_noise(bench.card.classes))
    needed = with_neighbours(key for key, _ in order.blocks)
    for tile, file, span in order.context:
        pieces = get(bench.shelf.reader(file, [span]), span, PIECE)
        pieces = pieces[[key in needed for key in map(tuple, pieces["block"].tolist())]]
        blocks.add(pieces, bench.shelf.reader(file, piece_spans(pieces, bench.card.preprocessing)), tile)
    return blocks


class _Count:
    """Writes out each tile's choices as its zones become complete, and at the end the ballots of the others."""

    def __init__(self, out: BinaryIO, order: Vote, bench: Bench) -> None:
        self._out, self._judge = out, Judge(bench.rules, bench.options)
        self._seams: dict[int, Seams] = defaultdict(Seams)
        provider, tiles = bench.panel.networks[0].provider, {tile for _, tiles in order.blocks for tile in tiles}
        self._returns = {tile: Returns(file=order.name, provider=provider) for tile in tiles}

    def add_low_noise(self, indices: np.ndarray, tiles: list[int]) -> None:
        for tile in tiles:
            if len(own := indices[rows_of_tile(indices, tile)]):
                self._returns[tile].decided.append(put(self._out, low_noise_choices(own)))

    def add(self, votes: Votes, tiles: list[int]) -> None:
        for tile in tiles:
            self._returns[tile].coverage.append(votes.coverage)
        for ballots in votes.zones:
            for tile, own in _by_tile(ballots, tiles):
                if complete := self._seams[tile].merge(own):
                    self._returns[tile].decided.append(put(self._out, self._judge.decide(complete)))

    def close(self) -> dict[int, Returns]:
        for tile, seams in self._seams.items():
            self._returns[tile].open = [(each.zone, each.block, put(self._out, each.packed())) for each in seams.open()]
        return self._returns


def _by_tile(ballots: Ballots, tiles: list[int]) -> Iterator[tuple[int, Ballots]]:
    for tile in tiles:
        if len(indices := ballots.indices[rows := rows_of_tile(ballots.indices, tile)]):
            yield (
                tile,
                replace(
                    ballots, indices=indices, probabilities=ballots.probabilities[rows], heights=ballots.heights[rows]
                ),
            )
