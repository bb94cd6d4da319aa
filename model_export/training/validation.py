"""Scores on the held-out tiles, through the same blocks and voting as in serving."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from api_schemas.metrics import Evaluation
from api_schemas.model_card import ModelCard
from model_export.data.tiles import Tile
from model_export.networks.segmenter import Segmenter
from model_export.torch_backend import TorchBackend
from tilelabel import asprs
from tilelabel.blocks.block_store import BlockStore
from tilelabel.blocks.tiling import BlockKey
from tilelabel.evaluation.metrics import Confusion
from tilelabel.geometry.attributes import pack_readings
from tilelabel.inference.network import Network
from tilelabel.inference.voting import Ensemble, vote
from tilelabel.inference.zones import ZoneMerger

SAMPLED_POINTS = 1_000_000  # about the most that are scored before the end of a run


def validate(network: Segmenter, card: ModelCard, tiles: list[Tile], device: str, whole: bool) -> Evaluation | None:
    """The network's scores on the tiles. Unless `whole`, a large set is sampled, by the same blocks each time."""
    ensemble = Ensemble([Network(card, TorchBackend(network, device), device == "cuda")])
    codes = np.array([entry.code for entry in card.classes], np.uint8)
    confusion = Confusion(classes=[entry.model_copy(update={"by_height": False}) for entry in card.classes])
    total_points = sum(len(tile.points.xyz) for tile in tiles)
    stride = 1 if whole else 1 + total_points // SAMPLED_POINTS

    for number, tile in enumerate(tiles):
        blocks = _blocks_of(tile, card)
        largest_first = [key for key, _ in Counter(blocks.sizes()).most_common()]
        sampled = largest_first[number % stride :: stride]
        for indices, predicted in _predict(blocks, sampled, ensemble, codes):
            allowed = tile.points.allowed[indices]
            has_one_class = np.bitwise_count(allowed) == 1
            class_indices = np.bitwise_count(allowed[has_one_class] - 1)  # the position of the one bit
            confusion.add(codes[class_indices], predicted[has_one_class])
    return confusion.evaluation()


def _blocks_of(tile: Tile, card: ModelCard) -> BlockStore:
    metres = tile.points.xyz.T.astype(float, order="C")
    readings = pack_readings(tile.points.returns, tile.points.channels)
    return BlockStore.of(metres, readings, card.preprocessing, asprs.has_noise(card.classes))


def _predict(
    blocks: BlockStore, keys: list[BlockKey], ensemble: Ensemble, codes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Indices of points and their predicted codes, in parts, for all the points that these blocks decide."""
    merger = ZoneMerger()
    for key in keys:
        for block_votes in vote([blocks.load(key)], ensemble):
            for zone_votes in block_votes.zones:
                merged = merger.merge(zone_votes)
                if merged is not None:
                    yield merged.indices, codes[merged.probabilities.argmax(axis=1)]
        noise = blocks.low_noise(key)
        yield noise, np.full(len(noise), asprs.LOW_NOISE)
