"""The one preprocessing step that training and serving share."""

from dataclasses import dataclass

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.errors import BadFileError
from tilelabel.geometry.attributes import mean_channels
from tilelabel.geometry.features import point_features, voxel_features
from tilelabel.geometry.profiles import build_profiles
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
    settings: Preprocessing

    def point_features(self, points: np.ndarray) -> np.ndarray:
        features = point_features(self.xyz, self.readings, self.grid, self.surfaces, self.planes, points)
        features = np.ascontiguousarray(features[:, : self.settings.point_features])
        if not self.settings.channels:
            return features
        own_group = np.arange(len(points), dtype=np.int32)
        channels = mean_channels(self.readings[points], own_group, len(points), self.settings.channels)
        return np.hstack([features, channels])


def preprocess(
    xyz: np.ndarray, readings: np.ndarray, wide_context: WideContext, settings: Preprocessing
) -> NetworkInputs:
    """Take (N >= 1, 3) int32 mm from a nearby origin, and (N,) readings as `pack_readings` makes them."""
    voxel_width, voxel_height = settings.voxel_mm
    grid = voxelize(xyz, voxel_width, voxel_height)
    if len(grid.centres) > MAX_VOXELS:
        raise BadFileError(
            f"the points fill {len(grid.centres):,} voxels of one block, and the limit is {MAX_VOXELS:,}: "
            "a scan of surfaces does not, so check the unit of Z"
        )
    pyramid = build_pyramid(grid, settings)
    neighbours = pyramid.neighbours[0]
    surfaces = build_surfaces(xyz, grid, neighbours)
    profiles = build_profiles(xyz, grid, voxel_height)
    features, planes = voxel_features(xyz, readings, grid, neighbours, surfaces, profiles, wide_context)
    features = np.ascontiguousarray(features[:, : settings.voxel_features])
    if settings.channels:
        channels = mean_channels(readings, grid.voxel_of_point, len(features), settings.channels)
        features = np.hstack([features, channels])
    return NetworkInputs(features, pyramid, grid, surfaces, planes, xyz, readings, settings)
