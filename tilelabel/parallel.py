"""Work on every core within a memory budget, with results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from tilelabel.blocks import MAX_BLOCK_POINTS
from tilelabel.tiling import BlockKey

POINT_BYTES, RASTER_BYTES = 80, 3_000_000  # for a block in progress

Item = TypeVar("Item")
Result = TypeVar("Result")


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


@contextmanager
def ordered_map(
    function: Callable[[Item], Result], items: Iterable[tuple[Item, float]], threads: int
) -> Iterator[Iterator[Result]]:
    """Like `Executor.map`, but it runs only a little ahead.

    Each item comes with the share of the memory budget that it needs. One that exceeds the budget runs alone.
    """
    pool = ThreadPoolExecutor(threads)

    def results() -> Iterator[Result]:
        pending: deque[tuple[Future[Result], float]] = deque()
        for item, share in items:
            while pending and (len(pending) > 2 * threads or share + sum(held for _, held in pending) > 1):
                yield pending.popleft()[0].result()
            pending.append((pool.submit(function, item), share))
        while pending:
            yield pending.popleft()[0].result()

    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
