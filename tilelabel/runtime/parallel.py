"""Work on every core within a memory budget, with results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
