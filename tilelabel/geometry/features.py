"""What the network is told about each voxel and each point. Every value is local and free of absolute position."""

import numpy as np

from tilelabel.geometry.planes import NO_POINTS, Plane, add_point, fit_plane
from tilelabel.geometry.surfaces import OPENING_RADII, Surfaces, quarter_of
from tilelabel.geometry.voxels import VoxelGrid
from tilelabel.geometry.wide_context import WIDE_CONTEXT_FEATURES, WideContext, look_up
from tilelabel.runtime.kernel import kernel

VOXEL_FEATURES = 32 + WIDE_CONTEXT_FEATURES
POINT_FEATURES = 16


@kernel
def _length(mm: float) -> np.float32:
    """Linear within a decimetre and a square root beyond, so that kerbs and towers both register."""
    metres = min(max(np.float32(mm) * np.float32(0.001), np.float32(-60)), np.float32(60))
    return np.float32(metres / np.sqrt(abs(metres) + np.float32(0.1)))


@kernel
def _slope(rise: float) -> float:
    return 2 * rise / (1 + abs(rise))


@kernel
def _echo(packed: int) -> tuple[int, int, int]:
    """Whether returns came before and after this one, and how many others. 0 of 0 reads as a single return."""
    number, total = packed & 15, packed >> 4 & 15
    return int(number > 1), int(max(number, 1) < total), min(max(total - 1, 0), 3)


@kernel
def _describe_plane(plane: Plane, row: np.ndarray, at: int) -> None:
    row[at], row[at + 1] = _slope(plane.slope_x), _slope(plane.slope_y)
    row[at + 2] = _slope(np.sqrt(plane.slope_x**2 + plane.slope_y**2))
    row[at + 3], row[at + 4] = _length(4 * plane.roughness), _length(plane.vertical_spread)
    row[at + 5], row[at + 6] = _length(plane.horizontal_spread), plane.elongation


@kernel
def voxel_features(
    xyz: np.ndarray,
    readings: np.ndarray,
    grid: VoxelGrid,
    neighbours: np.ndarray,
    surfaces: Surfaces,
    wide_context: WideContext,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (V, VOXEL_FEATURES) features, and the (V, 3, 3) planes that `point_features` measures from.

    The planes are the voxel's own, its neighbourhood's and the floor: height above the centre, slope x, slope y.
    """
    centres, width = grid.centres, float(grid.width)
    features = np.empty((len(centres), VOXEL_FEATURES), np.float32)
    planes = np.empty((len(centres), 3, 3), np.float32)
    row = np.empty(VOXEL_FEATURES, np.float32)
    for voxel in range(len(centres)):
        x, y, z = centres[voxel, 0], centres[voxel, 1], centres[voxel, 2]
        sums, later, earlier, others, bottom, top = NO_POINTS, 0, 0, 0, 0, 0
        for at in range(grid.member_start[voxel], grid.member_start[voxel + 1]):
            point = grid.members[at]
            dz = xyz[point, 2] - z
            sums = add_point(sums, float(xyz[point, 0] - x), float(xyz[point, 1] - y), float(dz))
            is_later, is_earlier, other_returns = _echo(readings[point])
            later, earlier, others = later + is_later, earlier + is_earlier, others + other_returns
            bottom, top = min(bottom, dz), max(top, dz)
        count, own = sums[0], fit_plane(sums, width)

        sums = NO_POINTS
        for rank in range(neighbours.shape[1]):
            other = neighbours[voxel, rank]
            dx, dy = float(centres[other, 0] - x), float(centres[other, 1] - y)
            sums = add_point(sums, dx, dy, float(centres[other, 2] - z))
        around = fit_plane(sums, width)

        column = grid.column[voxel]
        floor_x, floor_y = surfaces.floor[column, 1], surfaces.floor[column, 2]
        inside_x, inside_y = (x - grid.corner_x) % grid.width, (y - grid.corner_y) % grid.width
        floor = surfaces.floor[column, 0] - z + floor_x * inside_x + floor_y * inside_y
        planes[voxel, 0, 0], planes[voxel, 0, 1], planes[voxel, 0, 2] = own.height, own.slope_x, own.slope_y
        planes[voxel, 1, 0], planes[voxel, 1, 1], planes[voxel, 1, 2] = around.height, around.slope_x, around.slope_y
        planes[voxel, 2, 0], planes[voxel, 2, 1], planes[voxel, 2, 2] = floor, floor_x, floor_y

        row[0] = 0.5 * np.log(min(count, 400.0))
        row[1], row[2], row[3] = 2 * later / count, 2 * earlier / count, others / count
        _describe_plane(own, row, 4)
        _describe_plane(around, row, 11)
        row[18], row[19], row[20] = _length(top - bottom), _length(-2 * around.height), surfaces.is_pit[voxel]
        row[21], row[22] = _length(-floor), _length(4 * surfaces.floor[column, 3])
        row[23], row[24] = _length(z - surfaces.lowest[column]), _length(surfaces.highest[column] - z)
        row[25], row[26] = _length(z - surfaces.lowest_nearby[column]), _length(surfaces.highest_nearby[column] - z)
        for index in range(len(OPENING_RADII)):
            row[27 + index] = _length(z - surfaces.openings[index, column])
        beyond = look_up(wide_context, x, y)
        for index in range(WIDE_CONTEXT_FEATURES):
            row[32 + index] = beyond[index]
        for index in range(VOXEL_FEATURES):
            features[voxel, index] = row[index]
    return features, planes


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
        for plane in range(3):
            expected = planes[voxel, plane, 0] + planes[voxel, plane, 1] * dx + planes[voxel, plane, 2] * dy
            features[at, 6 + plane] = 3 * (dz - expected)
        features[at, 9] = 3 * (z - surfaces.quarters[column, quarter, 0])
        features[at, 10] = surfaces.quarters[column, quarter, 1] - z
        features[at, 11], features[at, 12] = 2 * (z - surfaces.lowest[column]), surfaces.highest[column] - z
        features[at, 13], features[at, 14] = 2 * (z - surfaces.openings[0, column]), z - surfaces.openings[2, column]
        features[at, 15] = z - surfaces.openings[4, column]
        for index in range(6, POINT_FEATURES):
            features[at, index] = _length(features[at, index])
    return features
