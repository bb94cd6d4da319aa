"""The one preprocessing step that training and serving share."""

from dataclasses import dataclass

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.errors import BadFileError
from tilelabel.geometry.attributes import mean_channels
from tilelabel.geometry.features import point_features, voxel_features
from tilelabel.geometry.pyramid import Pyramid, build_pyramid
from tilelabel.geometry.surfaces import Surfaces, build_surfaces
from tilelabel.geometry.voxels import VoxelGrid, voxelize
from tilelabel.geometry.wide_context import WideContext

MAX_VOXELS = 2_000_000  # 54 in every column of the default model's block


@dataclass
class NetworkInputs:
    """A block, ready for the network. Point features are made on demand, since they outweigh all the rest."""

    voxel_features: np.ndarray
    pyramid: Pyramid
    grid: VoxelGrid
    surfaces: Surfaces
    planes: np.ndarray
    xyz: np.ndarray
    readings: np.ndarray
    channels: int

    def point_features(self, points: np.ndarray) -> np.ndarray:
        features = point_features(self.xyz, self.readings, self.grid, self.surfaces, self.planes, points)
        if not self.channels:
            return features
        alone = np.arange(len(points), dtype=np.int32)
        return np.hstack([features, mean_channels(self.readings[points], alone, len(points), self.channels)])


def preprocess(
    xyz: np.ndarray, readings: np.ndarray, wide_context: WideContext, settings: Preprocessing
) -> NetworkInputs:
    """Take (N >= 1, 3) int32 mm from a nearby origin, and (N,) readings as `pack_readings` makes them."""
    grid = voxelize(xyz, *settings.voxel_mm)
    if len(grid.centres) > MAX_VOXELS:
        raise BadFileError(
            f"the points fill {len(grid.centres):,} voxels of one block, and the limit is {MAX_VOXELS:,}: "
            "a scan of surfaces does not, so check the unit of Z"
        )
    pyramid = build_pyramid(grid, settings)
    surfaces = build_surfaces(xyz, grid, pyramid.neighbours[0])
    features, planes = voxel_features(xyz, readings, grid, pyramid.neighbours[0], surfaces, wide_context)
    if channels := settings.channels:
        features = np.hstack([features, mean_channels(readings, grid.voxel_of_point, len(features), channels)])
    return NetworkInputs(features, pyramid, grid, surfaces, planes, xyz, readings, channels)
