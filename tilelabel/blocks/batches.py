"""Grouping blocks into batches that fit the memory budget."""

from collections.abc import Iterator

from tilelabel.blocks.block_store import MAX_BLOCK_POINTS
from tilelabel.blocks.tiling import BlockKey

# The memory of a block in progress, besides that of its voxels.
_BYTES_PER_POINT = 80
_RASTER_BYTES = 3_000_000
# A guess at a block's voxels, for wooded land: a fixed number, and one more for so many points.
_BASE_VOXELS = 100_000
_POINTS_PER_EXTRA_VOXEL = 30
_MAX_BATCH_SHARE = 0.25  # of the memory budget: a batch ends once it needs more


def plan_batches(
    sizes: dict[BlockKey, int], batch_points: int, voxel_bytes: int, memory_bytes: int
) -> Iterator[tuple[list[BlockKey], float]]:
    """Runs of blocks with at least `batch_points` points, each with the share of the memory that it needs."""
    keys = []
    points = 0
    needed_bytes = 0
    for key, size in sizes.items():
        keys.append(key)
        points += size
        needed_bytes += _block_bytes(size, voxel_bytes)
        if points >= batch_points or needed_bytes > _MAX_BATCH_SHARE * memory_bytes:
            yield keys, needed_bytes / memory_bytes
            keys = []
            points = 0
            needed_bytes = 0
    if keys:
        yield keys, needed_bytes / memory_bytes


def _block_bytes(points: int, voxel_bytes: int) -> int:
    """An estimate of the memory that labelling one block takes."""
    loaded = min(points, MAX_BLOCK_POINTS)
    voxels = min(loaded, _BASE_VOXELS + loaded // _POINTS_PER_EXTRA_VOXEL)
    return _BYTES_PER_POINT * loaded + voxel_bytes * voxels + _RASTER_BYTES
