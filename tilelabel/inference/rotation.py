"""A block turned and lifted, so that each pass over it cuts it into other voxels."""

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.block_store import Block
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.voxels import MM_PER_METRE

_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken


def turned_inputs(block: Block, rows: slice | np.ndarray, turn: int, settings: Preprocessing) -> NetworkInputs:
    """Preprocess the block's points in `rows`. Turn 0 leaves them as they are."""
    xyz, readings = block.xyz[rows], block.readings[rows]
    if turn == 0:
        return preprocess(xyz, readings, block.surroundings, settings)
    fraction = turn * _GOLDEN_RATIO % 1
    cos, sin = np.cos(2 * np.pi * fraction), np.sin(2 * np.pi * fraction)
    turned = np.empty_like(xyz)
    turned[:, 0], turned[:, 1] = np.rint(cos * xyz[:, 0] - sin * xyz[:, 1]), np.rint(sin * xyz[:, 0] + cos * xyz[:, 1])
    turned[:, 2] = xyz[:, 2] + round(fraction * settings.voxel_height * MM_PER_METRE)
    return preprocess(turned, readings, block.surroundings.turned(np.array([[cos, -sin], [sin, cos]])), settings)
