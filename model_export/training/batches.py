"""A batch: preprocessed crops, joined into one graph with no edges between them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from model_export.networks.layers import Levels, SideLogits
from model_export.networks.neighbour_max import gather
from model_export.networks.segmenter import Segmenter
from tilelabel.geometry.preprocess import NetworkInputs
from tilelabel.geometry.pyramid import join_pyramids

_SIZE_BITS = 4  # the significant bits of a padded row count, which gives eight sizes per doubling


class Batch(NamedTuple):
    """The network's inputs for V voxels and N points. Every tensor is `padded`."""

    voxel_features: Tensor  # (V, C)
    levels: Levels
    voxel_of_point: Tensor  # (N,)
    point_features: Tensor  # (N, C)

    def to(self, device: str) -> "Batch":
        def move(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=True)

        levels = Levels(*(list(map(move, tensors)) for tensors in self.levels))
        return Batch(move(self.voxel_features), levels, move(self.voxel_of_point), move(self.point_features))

    def logits(self, network: Segmenter) -> tuple[Tensor, SideLogits]:
        """The points' (N, classes) logits, and any logits for deep supervision."""
        embeddings, side_logits = network.backbone(self.voxel_features, self.levels)
        point_embeddings = gather(embeddings, self.voxel_of_point)
        return network.head(point_embeddings, self.point_features), side_logits


def join(blocks: list[NetworkInputs], points: list[np.ndarray]) -> Batch:
    """One batch of several blocks. `points[i]` holds the indices of the points of block i that the head labels."""
    voxel_of_point = []
    point_features = []
    first_voxel = 0
    for block, indices in zip(blocks, points, strict=True):
        voxel_of_point.append(block.grid.voxel_of_point[indices] + first_voxel)
        point_features.append(block.point_features(indices))
        first_voxel += len(block.voxel_features)
    pyramid = join_pyramids([block.pyramid for block in blocks])
    return Batch(
        voxel_features=padded(np.concatenate([block.voxel_features for block in blocks])),
        levels=Levels.of(pyramid, padded),
        voxel_of_point=padded(np.concatenate(voxel_of_point)),
        point_features=padded(np.concatenate(point_features)),
    )


def padded(rows: np.ndarray) -> Tensor:
    """The rows, and the first few again up to a round count: torch compiles a CPU kernel for each new shape."""
    multiple = 1 << max(len(rows).bit_length() - _SIZE_BITS, 0)
    missing = -len(rows) % multiple
    return torch.from_numpy(np.concatenate([rows, rows[:missing]]))
