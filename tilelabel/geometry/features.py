"""What the network is told about each voxel and each point. Every value is local and free of absolute position.

A model reads the first so many features, as its card says. So new features go at the end, and none ever changes.
Small factors, here and there, only bring a feature's usual values near to 1. `readings` are as `attributes` packs them.

    A voxel's  0      log of its points
               1-3    shares of later and of earlier returns; mean number of other returns
               4-10   the plane through its points: slopes, roughness, spreads and elongation
               11-17  the same through its neighbours' centres
               18-20  its thickness; its height above its neighbours' plane; whether it is a pit
               21-31  heights from its column's floor, lowest and highest points, and openings (`surfaces`)
               32-48  the wide context of its cell (`wide_context`)
               49-53  heights above the wide context's surfaces
               54-55  its share of its column's points; its height above the column's fullest voxel
               56-59  the points below, level with and above it in its cell (`profiles`)
               60-63  height above its cell's lowest and firm floors, with their roughness

    A point's  0-2    whether it is a later or an earlier return; the number of other returns
               3-5    its offset from its voxel's centre
               6-17   heights above the planes and surfaces around it
"""

import numpy as np

from api_schemas.model_card import POINT_FEATURES, VOXEL_FEATURES
from tilelabel.geometry import profiles as profile
from tilelabel.geometry.planes import NO_POINTS, Plane, add_point, fit_plane
from tilelabel.geometry.profiles import Profiles
from tilelabel.geometry.surfaces import OPENING_RADII, Surfaces, quarter_of
from tilelabel.geometry.voxels import VoxelGrid
from tilelabel.geometry.wide_context import WIDE_FEATURES, WIDE_HEIGHTS, WideContext, cell_at
from tilelabel.runtime.kernel import kernel

# Where each group of a voxel's features starts.
_OWN_PLANE = 4
_NEIGHBOURS_PLANE = 11
_THICKNESS = 18
_ABOVE_NEIGHBOURS = 19
_IS_PIT = 20
_SURFACES = 21
_WIDE = 32
_WIDE_HEIGHTS = _WIDE + WIDE_FEATURES
_PROFILE = _WIDE_HEIGHTS + WIDE_HEIGHTS

ABOVE_FLOORS = slice(16, 18)  # of a point's features

# The planes through or under a voxel, from which its points are measured.
_OWN, _NEIGHBOURS, _COLUMN_FLOOR, _CELL_FLOORS = range(4)
_PLANES = _CELL_FLOORS + 2

_LONGEST = 60  # metres that `_length` tells apart
_MOST_POINTS = 400  # that counts tell apart


@kernel
def _length(mm: float) -> np.float32:
    """A length as a feature: linear within a decimetre and a square root beyond, to suit both kerbs and towers."""
    metres = min(max(np.float32(mm) * np.float32(0.001), np.float32(-_LONGEST)), np.float32(_LONGEST))
    return np.float32(metres / np.sqrt(abs(metres) + np.float32(0.1)))


@kernel
def _long_length(mm: float) -> np.float32:
    """The same for lengths of up to kilometres: linear within a metre and a fourth root beyond. NaN gives zero."""
    metres = np.float32(0 if np.isnan(mm) else mm * 0.001)
    size = np.sqrt(abs(metres) + np.float32(1))
    return np.float32(metres / (size * np.sqrt(size)))


@kernel
def _slope(rise: float) -> float:
    """A slope as a feature, from -2 to 2."""
    return 2 * rise / (1 + abs(rise))


@kernel
def _count(points: float) -> np.float32:
    """A number of points as a feature."""
    return np.float32(np.sqrt(np.sqrt(np.float32(min(points, _MOST_POINTS)))))


@kernel
def _echo(packed: int) -> tuple[int, int, int]:
    """Whether this return follows another, whether another follows it, and how many others there are, up to 3.

    Return 0 of 0 reads as a single return.
    """
    number = packed & 15
    total = packed >> 4 & 15
    return int(number > 1), int(max(number, 1) < total), min(max(total - 1, 0), 3)


@kernel
def _describe_plane(plane: Plane, row: np.ndarray, at: int) -> None:
    row[at] = _slope(plane.slope_x)
    row[at + 1] = _slope(plane.slope_y)
    row[at + 2] = _slope(np.sqrt(plane.slope_x**2 + plane.slope_y**2))
    row[at + 3] = _length(4 * plane.roughness)
    row[at + 4] = _length(plane.vertical_spread)
    row[at + 5] = _length(plane.horizontal_spread)
    row[at + 6] = plane.elongation


@kernel
def _keep_plane(planes: np.ndarray, voxel: int, which: int, height: float, slope_x: float, slope_y: float) -> None:
    planes[voxel, which, 0] = height
    planes[voxel, which, 1] = slope_x
    planes[voxel, which, 2] = slope_y


@kernel
def _above_plane(planes: np.ndarray, voxel: int, which: int, dx: int, dy: int, dz: int) -> float:
    """The height in mm above a plane, of a point at this offset from its voxel's centre."""
    return dz - (planes[voxel, which, 0] + planes[voxel, which, 1] * dx + planes[voxel, which, 2] * dy)


@kernel
def voxel_features(
    xyz: np.ndarray,
    readings: np.ndarray,
    grid: VoxelGrid,
    neighbours: np.ndarray,
    surfaces: Surfaces,
    profiles: Profiles,
    wide_context: WideContext,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (V, VOXEL_FEATURES) features, and the (V, 5, 3) planes that `point_features` measures from.

    A plane is its height in mm above the voxel's centre, its slope in x and its slope in y.
    """
    features = np.empty((len(grid.centres), VOXEL_FEATURES), np.float32)
    planes = np.empty((len(grid.centres), _PLANES, 3), np.float32)
    _describe_own_points(xyz, readings, grid, features, planes)
    _describe_neighbours(grid, neighbours, features, planes)
    _describe_surfaces(grid, surfaces, features, planes)
    _describe_wide_context(grid, wide_context, features)
    _describe_columns(grid, features)
    _describe_profiles(grid, profiles, features, planes)
    return features, planes


@kernel
def _describe_own_points(
    xyz: np.ndarray, readings: np.ndarray, grid: VoxelGrid, features: np.ndarray, planes: np.ndarray
) -> None:
    for voxel in range(len(grid.centres)):
        x, y, z = grid.centres[voxel, 0], grid.centres[voxel, 1], grid.centres[voxel, 2]
        sums = NO_POINTS
        later = earlier = others = bottom = top = 0
        for at in range(grid.member_start[voxel], grid.member_start[voxel + 1]):
            point = grid.members[at]
            dz = xyz[point, 2] - z
            sums = add_point(sums, float(xyz[point, 0] - x), float(xyz[point, 1] - y), float(dz))
            is_later, is_earlier, other_returns = _echo(readings[point])
            later += is_later
            earlier += is_earlier
            others += other_returns
            bottom = min(bottom, dz)
            top = max(top, dz)
        count = sums[0]
        plane = fit_plane(sums, float(grid.width))
        _keep_plane(planes, voxel, _OWN, plane.height, plane.slope_x, plane.slope_y)
        row = features[voxel]
        row[0] = 0.5 * np.log(min(count, float(_MOST_POINTS)))
        row[1] = 2 * later / count
        row[2] = 2 * earlier / count
        row[3] = others / count
        _describe_plane(plane, row, _OWN_PLANE)
        row[_THICKNESS] = _length(top - bottom)


@kernel
def _describe_neighbours(grid: VoxelGrid, neighbours: np.ndarray, features: np.ndarray, planes: np.ndarray) -> None:
    centres = grid.centres
    for voxel in range(len(centres)):
        x, y, z = centres[voxel, 0], centres[voxel, 1], centres[voxel, 2]
        sums = NO_POINTS
        for rank in range(neighbours.shape[1]):
            other = neighbours[voxel, rank]
            dx, dy, dz = centres[other, 0] - x, centres[other, 1] - y, centres[other, 2] - z
            sums = add_point(sums, float(dx), float(dy), float(dz))
        plane = fit_plane(sums, float(grid.width))
        _keep_plane(planes, voxel, _NEIGHBOURS, plane.height, plane.slope_x, plane.slope_y)
        row = features[voxel]
        _describe_plane(plane, row, _NEIGHBOURS_PLANE)
        row[_ABOVE_NEIGHBOURS] = _length(-2 * plane.height)


@kernel
def _describe_surfaces(grid: VoxelGrid, surfaces: Surfaces, features: np.ndarray, planes: np.ndarray) -> None:
    for voxel in range(len(grid.centres)):
        x, y, z = grid.centres[voxel, 0], grid.centres[voxel, 1], grid.centres[voxel, 2]
        column = grid.column[voxel]
        slope_x, slope_y = surfaces.floor[column, 1], surfaces.floor[column, 2]
        inside_x = (x - grid.corner_x) % grid.width
        inside_y = (y - grid.corner_y) % grid.width
        floor = surfaces.floor[column, 0] - z + slope_x * inside_x + slope_y * inside_y
        _keep_plane(planes, voxel, _COLUMN_FLOOR, floor, slope_x, slope_y)
        row = features[voxel]
        row[_IS_PIT] = surfaces.is_pit[voxel]
        row[_SURFACES] = _length(-floor)
        row[_SURFACES + 1] = _length(4 * surfaces.floor[column, 3])
        row[_SURFACES + 2] = _length(z - surfaces.lowest[column])
        row[_SURFACES + 3] = _length(surfaces.highest[column] - z)
        row[_SURFACES + 4] = _length(z - surfaces.lowest_nearby[column])
        row[_SURFACES + 5] = _length(surfaces.highest_nearby[column] - z)
        for index in range(len(OPENING_RADII)):
            row[_SURFACES + 6 + index] = _length(z - surfaces.openings[index, column])


@kernel
def _describe_wide_context(grid: VoxelGrid, context: WideContext, features: np.ndarray) -> None:
    for voxel in range(len(grid.centres)):
        cell_x, cell_y = cell_at(context, grid.centres[voxel, 0], grid.centres[voxel, 1])
        for index in range(WIDE_FEATURES):
            features[voxel, _WIDE + index] = context.features[cell_x, cell_y, index]
        for index in range(WIDE_HEIGHTS):
            above = grid.centres[voxel, 2] - context.heights[cell_x, cell_y, index]
            features[voxel, _WIDE_HEIGHTS + index] = _long_length(above)


@kernel
def _describe_columns(grid: VoxelGrid, features: np.ndarray) -> None:
    """A voxel's share of its column's points, and its height above the column's fullest voxel."""
    for column in range(len(grid.column_start) - 1):
        first, end = grid.column_start[column], grid.column_start[column + 1]
        column_points = grid.member_start[end] - grid.member_start[first]
        fullest = profile.fullest_voxel(grid, range(first, end))
        for voxel in range(first, end):
            points = grid.member_start[voxel + 1] - grid.member_start[voxel]
            features[voxel, _PROFILE] = 2 * np.sqrt(points / column_points)
            features[voxel, _PROFILE + 1] = _long_length(2 * (grid.centres[voxel, 2] - grid.centres[fullest, 2]))


@kernel
def _describe_profiles(grid: VoxelGrid, profiles: Profiles, features: np.ndarray, planes: np.ndarray) -> None:
    layers, counts, floors = profiles
    for voxel in range(len(grid.centres)):
        layer = layers.voxel_of_point[voxel]
        row = features[voxel]
        row[_PROFILE + 2] = 3 * np.sqrt(counts[layer, profile.SHARE_BELOW])
        row[_PROFILE + 3] = _count(counts[layer, profile.POINTS_LEVEL])
        row[_PROFILE + 4] = _count(counts[layer, profile.POINTS_BELOW])
        row[_PROFILE + 5] = _count(counts[layer, profile.POINTS_ABOVE])
        cell = layers.column[layer]
        middle_x, middle_y = profile.cell_middle(layers, cell)
        dx, dy = grid.centres[voxel, 0] - middle_x, grid.centres[voxel, 1] - middle_y
        for which in range(len(floors)):
            slope_x, slope_y = floors[which, cell, 1], floors[which, cell, 2]
            floor = floors[which, cell, 0] - grid.centres[voxel, 2] + slope_x * dx + slope_y * dy
            _keep_plane(planes, voxel, _CELL_FLOORS + which, floor, slope_x, slope_y)
            row[_PROFILE + 6 + 2 * which] = _long_length(-3 * floor)
            row[_PROFILE + 7 + 2 * which] = _long_length(6 * floors[which, cell, 3])


@kernel
def point_features(
    xyz: np.ndarray, readings: np.ndarray, grid: VoxelGrid, surfaces: Surfaces, planes: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """(len(points), POINT_FEATURES): the detail finer than a voxel."""
    features = np.empty((len(points), POINT_FEATURES), np.float32)
    per_width = 2 / grid.width
    for at in range(len(points)):
        point = points[at]
        voxel = grid.voxel_of_point[point]
        column = grid.column[voxel]
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        dx, dy, dz = x - grid.centres[voxel, 0], y - grid.centres[voxel, 1], z - grid.centres[voxel, 2]
        quarter = quarter_of(x - grid.corner_x, y - grid.corner_y, per_width)
        features[at, 0], features[at, 1], features[at, 2] = _echo(readings[point])
        features[at, 3], features[at, 4], features[at, 5] = dx * per_width, dy * per_width, dz * per_width
        # The rest are heights in mm, until the loop below.
        features[at, 6] = 3 * _above_plane(planes, voxel, _OWN, dx, dy, dz)
        features[at, 7] = 3 * _above_plane(planes, voxel, _NEIGHBOURS, dx, dy, dz)
        features[at, 8] = 3 * _above_plane(planes, voxel, _COLUMN_FLOOR, dx, dy, dz)
        features[at, 9] = 3 * (z - surfaces.quarters[column, quarter, 0])
        features[at, 10] = surfaces.quarters[column, quarter, 1] - z
        features[at, 11] = 2 * (z - surfaces.lowest[column])
        features[at, 12] = surfaces.highest[column] - z
        features[at, 13] = 2 * (z - surfaces.openings[0, column])
        features[at, 14] = z - surfaces.openings[2, column]
        features[at, 15] = z - surfaces.openings[4, column]
        features[at, 16] = 2 * _above_plane(planes, voxel, _CELL_FLOORS + profile.LOWEST_FLOOR, dx, dy, dz)
        features[at, 17] = 2 * _above_plane(planes, voxel, _CELL_FLOORS + profile.FIRM_FLOOR, dx, dy, dz)
        for index in range(6, POINT_FEATURES):
            features[at, index] = _length(features[at, index])
    return features
