"""Points grouped into voxels, and voxels into columns."""

from typing import NamedTuple

import numpy as np

from tilelabel.runtime.kernel import kernel

MM_PER_METRE = 1000


class VoxelGrid(NamedTuple):
    """Occupied voxels, sorted by x, y and z cell, so that their order owes nothing to the points' order."""

    centres: np.ndarray  # (V, 3) int32 mm: mean of the voxel's points
    column: np.ndarray  # (V,) x cell * columns_y + y cell
    voxel_of_point: np.ndarray  # (N,)
    members: np.ndarray  # (N,) point indices, voxel after voxel
    member_start: np.ndarray  # (V + 1,) into members
    column_start: np.ndarray  # (columns_x * columns_y + 1,) into the voxels
    columns_x: int
    columns_y: int
    corner_x: int  # mm
    corner_y: int
    width: int  # mm


@kernel
def cell_of(coordinate: int, cells_per_mm: float) -> int:
    # Half a millimetre keeps the product clear of the cell border, so it equals the slower integer division.
    return int(np.floor((coordinate + 0.5) * cells_per_mm))


@kernel
def _sort_by(keys: np.ndarray, key_count: int, order: np.ndarray) -> np.ndarray:
    """Stable counting sort of `order` by keys[order]."""
    start = np.zeros(key_count + 1, np.int32)
    for key in keys:
        start[key + 1] += 1
    for key in range(key_count):
        start[key + 1] += start[key]
    result = np.empty_like(order)
    for point in order:
        result[start[keys[point]]] = point
        start[keys[point]] += 1
    return result


@kernel
def voxelize(xyz: np.ndarray, width: int, height: int) -> VoxelGrid:
    """Group (N >= 1, 3) int32 points into voxels on a grid anchored at zero, in linear time."""
    count = len(xyz)
    per_width, per_height = 1 / width, 1 / height
    min_x, min_y, min_z = xyz[0, 0], xyz[0, 1], xyz[0, 2]
    max_x, max_y, max_z = min_x, min_y, min_z
    for point in range(count):
        min_x, max_x = min(min_x, xyz[point, 0]), max(max_x, xyz[point, 0])
        min_y, max_y = min(min_y, xyz[point, 1]), max(max_y, xyz[point, 1])
        min_z, max_z = min(min_z, xyz[point, 2]), max(max_z, xyz[point, 2])
    first_x, first_y, first_z = min_x // width, min_y // width, min_z // height
    columns_x, columns_y = max_x // width - first_x + 1, max_y // width - first_y + 1

    columns, layers, members = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.int32)
    for point in range(count):
        x, y = cell_of(xyz[point, 0], per_width) - first_x, cell_of(xyz[point, 1], per_width) - first_y
        columns[point] = x * columns_y + y
        layers[point] = cell_of(xyz[point, 2], per_height) - first_z
        members[point] = point
    members = _sort_by(layers, max_z // height - first_z + 1, members)
    members = _sort_by(columns, columns_x * columns_y, members)

    voxel_of_point, member_start = np.empty(count, np.int32), np.empty(count + 1, np.int32)
    voxels, last_column, last_layer = 0, -1, -1
    for at in range(count):
        point = members[at]
        member_start[voxels] = at
        voxels += (columns[point] != last_column) | (layers[point] != last_layer)
        last_column, last_layer = columns[point], layers[point]
        voxel_of_point[point] = voxels - 1
    member_start[voxels] = count

    centres, column = np.empty((voxels, 3), np.int32), np.empty(voxels, np.int32)
    column_start = np.zeros(columns_x * columns_y + 1, np.int32)
    for voxel in range(voxels):
        start, end = member_start[voxel], member_start[voxel + 1]
        sum_x = sum_y = sum_z = 0
        for at in range(start, end):
            point = members[at]
            sum_x, sum_y, sum_z = sum_x + xyz[point, 0], sum_y + xyz[point, 1], sum_z + xyz[point, 2]
        size = end - start
        centres[voxel, 0], centres[voxel, 1], centres[voxel, 2] = sum_x // size, sum_y // size, sum_z // size
        column[voxel] = columns[members[start]]
        column_start[column[voxel] + 1] += 1
    for index in range(columns_x * columns_y):
        column_start[index + 1] += column_start[index]
    return VoxelGrid(
        centres,
        column,
        voxel_of_point,
        members,
        member_start[: voxels + 1].copy(),
        column_start,
        columns_x,
        columns_y,
        first_x * width,
        first_y * width,
        width,
    )
