"""Test-time rotation: each pass rotates and lifts a block, which cuts it into other voxels."""

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.block_store import Block
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.voxels import MM_PER_METRE

_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken


def rotated_inputs(block: Block, rows: slice | np.ndarray, rotation: int, settings: Preprocessing) -> NetworkInputs:
    """Preprocess the block's points in `rows`. Rotation 0 leaves them as they are."""
    xyz = block.xyz[rows]
    readings = block.readings[rows]
    if rotation == 0:
        return preprocess(xyz, readings, block.wide_context, settings)
    fraction = rotation * _GOLDEN_RATIO % 1
    cos, sin = np.cos(2 * np.pi * fraction), np.sin(2 * np.pi * fraction)
    rotated = np.empty_like(xyz)
    rotated[:, 0] = np.rint(cos * xyz[:, 0] - sin * xyz[:, 1])
    rotated[:, 1] = np.rint(sin * xyz[:, 0] + cos * xyz[:, 1])
    lift = round(fraction * settings.voxel_height * MM_PER_METRE)
    rotated[:, 2] = xyz[:, 2] + lift
    wide_context = block.wide_context.rotated(np.array([[cos, -sin], [sin, cos]])).lifted(lift)
    return preprocess(rotated, readings, wide_context, settings)
