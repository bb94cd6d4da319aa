"""Grouping blocks into batches that fit the memory budget."""

from collections.abc import Iterator

from tilelabel.blocks.block_store import MAX_BLOCK_POINTS
from tilelabel.blocks.tiling import BlockKey

POINT_BYTES, RASTER_BYTES = 80, 3_000_000  # for a block in progress


def plan_batches(
    sizes: dict[BlockKey, int], batch_points: int, voxel_bytes: int, memory_bytes: int
) -> Iterator[tuple[list[BlockKey], float]]:
    """Runs of blocks with at least `batch_points` points, each with the share of the memory that it needs."""
    keys, points, needed = [], 0, 0
    for key, size in sizes.items():
        keys.append(key)
        points += size
        held = min(size, MAX_BLOCK_POINTS)
        voxels = min(held, 100_000 + held // 30)  # a guess, for wooded land
        needed += POINT_BYTES * held + voxel_bytes * voxels + RASTER_BYTES
        if points >= batch_points or needed > memory_bytes / 4:
            yield keys, needed / memory_bytes
            keys, points, needed = [], 0, 0
    if keys:
        yield keys, needed / memory_bytes
