"""Scores on the held-out tiles, through the blocks and votes that serving uses."""

from collections import Counter

import numpy as np

from api_schemas.metrics import Evaluation
from api_schemas.model_card import ModelCard
from model_export.data.tiles import Tile
from model_export.networks.segmenter import Segmenter
from model_export.torch_backend import TorchBackend
from tilelabel import asprs
from tilelabel.blocks.block_store import BlockStore
from tilelabel.evaluation.metrics import Confusion
from tilelabel.geometry.attributes import pack_readings
from tilelabel.inference.network import Network
from tilelabel.inference.voting import Ensemble, vote
from tilelabel.inference.zones import ZoneMerger

SAMPLED_POINTS = 1_000_000  # about as many at most are scored while the run goes on


def validate(network: Segmenter, card: ModelCard, tiles: list[Tile], device: str, whole: bool) -> Evaluation | None:
    """Unless `whole`, a large set is sampled, by the same blocks each time."""
    ensemble = Ensemble([Network(card, TorchBackend(network, device), device == "cuda")])
    codes = np.array([entry.code for entry in card.classes], np.uint8)
    confusion = Confusion(classes=[entry.model_copy(update={"by_height": False}) for entry in card.classes])
    has_noise_class = asprs.has_noise(card.classes)
    stride = 1 if whole else 1 + sum(len(tile.points.xyz) for tile in tiles) // SAMPLED_POINTS

    def count(allowed: np.ndarray, predicted: np.ndarray) -> None:
        is_scored = np.bitwise_count(allowed) == 1
        confusion.add(codes[np.bitwise_count(allowed[is_scored] - 1)], predicted[is_scored])

    for number, tile in enumerate(tiles):
        points, merger = tile.points, ZoneMerger()
        metres, readings = points.xyz.T.astype(float, order="C"), pack_readings(points.returns, points.channels)
        blocks = BlockStore.of(metres, readings, card.preprocessing, has_noise_class)
        sampled = [key for key, _ in Counter(blocks.sizes()).most_common()[number % stride :: stride]]
        for key in sampled:
            for votes in vote([blocks.load(key)], ensemble):
                for zone_votes in filter(None, map(merger.merge, votes.zones)):
                    count(points.allowed[zone_votes.indices], codes[zone_votes.probabilities.argmax(1)])
            noise = points.allowed[blocks.low_noise(key)]
            count(noise, np.full(len(noise), asprs.LOW_NOISE))
    return confusion.evaluation()
