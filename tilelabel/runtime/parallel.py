"""Running a function on several threads within a memory budget, with results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_AHEAD = 2  # for each thread


@contextmanager
def ordered_map(
    function: Callable[[Item], Result], items: Iterable[tuple[Item, float]], threads: int
) -> Iterator[Iterator[Result]]:
    """Like `ThreadPoolExecutor.map`, but it runs only a little ahead of the consumer.

    Each item comes with the share of the memory budget that it needs. One that exceeds the budget runs alone.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[tuple[Future[Result], float]] = deque()

    def has_room(share: float) -> bool:
        share_in_use = sum(held for _, held in pending)
        return len(pending) <= _ITEMS_AHEAD * threads and share + share_in_use <= 1

    def oldest_result() -> Result:
        future, _ = pending.popleft()
        return future.result()

    def results() -> Iterator[Result]:
        for item, share in items:
            while pending and not has_room(share):
                yield oldest_result()
            pending.append((pool.submit(function, item), share))
        while pending:
            yield oldest_result()

    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
