"""Points grouped into voxels, and voxels into columns."""

from typing import NamedTuple

import numpy as np

from tilelabel.runtime.kernel import kernel

MM_PER_METRE = 1000


class VoxelGrid(NamedTuple):
    """Occupied voxels, sorted by x, y and z cell, so that their order does not depend on the points' order."""

    centres: np.ndarray  # (V, 3) int32 mm: mean of the voxel's points
    column: np.ndarray  # (V,) x cell * columns_y + y cell
    voxel_of_point: np.ndarray  # (N,)
    members: np.ndarray  # (N,) point indices, voxel after voxel
    member_start: np.ndarray  # (V + 1,) into members
    column_start: np.ndarray  # (columns_x * columns_y + 1,) into the voxels
    columns_x: int
    columns_y: int
    corner_x: int  # mm: the grid's west edge
    corner_y: int  # mm: its south edge
    width: int  # mm: of a column


@kernel
def cell_of(coordinate: int, cells_per_mm: float) -> int:
    """The index of the cell that holds a coordinate in mm, on a grid anchored at zero."""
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
def bounding_box(xyz: np.ndarray) -> tuple[int, int, int, int, int, int]:
    """The lowest x, y and z of (N >= 1, 3) points, and then the highest."""
    min_x, min_y, min_z = xyz[0, 0], xyz[0, 1], xyz[0, 2]
    max_x, max_y, max_z = min_x, min_y, min_z
    for point in range(len(xyz)):
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        min_x, min_y, min_z = min(min_x, x), min(min_y, y), min(min_z, z)
        max_x, max_y, max_z = max(max_x, x), max(max_y, y), max(max_z, z)
    return min_x, min_y, min_z, max_x, max_y, max_z


@kernel
def voxelize(xyz: np.ndarray, width: int, height: int) -> VoxelGrid:
    """Group (N >= 1, 3) int32 points into voxels on a grid anchored at zero, in linear time. Lengths are in mm."""
    count = len(xyz)
    min_x, min_y, min_z, max_x, max_y, max_z = bounding_box(xyz)
    first_x, first_y, first_z = min_x // width, min_y // width, min_z // height
    columns_x = max_x // width - first_x + 1
    columns_y = max_y // width - first_y + 1
    layer_count = max_z // height - first_z + 1

    # Sort the points by column, and within a column by layer.
    columns_per_mm = 1 / width
    layers_per_mm = 1 / height
    columns = np.empty(count, np.int32)
    layers = np.empty(count, np.int32)
    members = np.empty(count, np.int32)
    for point in range(count):
        x = cell_of(xyz[point, 0], columns_per_mm) - first_x
        y = cell_of(xyz[point, 1], columns_per_mm) - first_y
        columns[point] = x * columns_y + y
        layers[point] = cell_of(xyz[point, 2], layers_per_mm) - first_z
        members[point] = point
    members = _sort_by(layers, layer_count, members)
    members = _sort_by(columns, columns_x * columns_y, members)

    # A new voxel starts wherever the column or the layer changes.
    voxel_of_point = np.empty(count, np.int32)
    member_start = np.empty(count + 1, np.int32)
    voxels = 0
    last_column = -1
    last_layer = -1
    for at in range(count):
        point = members[at]
        member_start[voxels] = at  # overwritten unless a voxel starts here, which spares a branch
        voxels += (columns[point] != last_column) | (layers[point] != last_layer)
        last_column = columns[point]
        last_layer = layers[point]
        voxel_of_point[point] = voxels - 1
    member_start[voxels] = count

    # Each voxel's centre and column.
    centres = np.empty((voxels, 3), np.int32)
    column = np.empty(voxels, np.int32)
    column_start = np.zeros(columns_x * columns_y + 1, np.int32)
    for voxel in range(voxels):
        start, end = member_start[voxel], member_start[voxel + 1]
        sum_x = sum_y = sum_z = 0
        for at in range(start, end):
            point = members[at]
            sum_x += xyz[point, 0]
            sum_y += xyz[point, 1]
            sum_z += xyz[point, 2]
        size = end - start
        centres[voxel, 0] = sum_x // size
        centres[voxel, 1] = sum_y // size
        centres[voxel, 2] = sum_z // size
        column[voxel] = columns[members[start]]
        column_start[column[voxel] + 1] += 1
    for index in range(columns_x * columns_y):
        column_start[index + 1] += column_start[index]

    return VoxelGrid(
        centres=centres,
        column=column,
        voxel_of_point=voxel_of_point,
        members=members,
        member_start=member_start[: voxels + 1].copy(),
        column_start=column_start,
        columns_x=columns_x,
        columns_y=columns_y,
        corner_x=first_x * width,
        corner_y=first_y * width,
        width=width,
    )
