"""A client's progress, as one rising percentage."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

# Told `upload`, `queue`, one of the job's stages or `download`, and a percentage. It may raise to cancel.
OnStep = Callable[[str, float], None]
OnBytes = Callable[[int], None]  # told how many of a file's bytes have gone across


def share(on_progress: OnStep | None, start: float, end: float) -> OnStep:
    """A step's progress as a part of the whole. It stands still while lost work is done again."""
    most = start

    def report(step: str, percent: float) -> None:
        nonlocal most
        most = max(most, start + (end - start) * percent / 100)
        if on_progress:
            on_progress(step, most)

    return report


def meters(on_progress: OnStep | None, step: str, sizes: list[int]) -> list[OnBytes]:
    """One for each of several files that go across in turn."""
    report, total = share(on_progress, 0, 100), max(sum(sizes), 1)

    def count(before: int, done: int) -> None:
        report(step, min(100 * (before + done) / total, 100))

    return [partial(count, before) for before in accumulate(sizes[:-1], initial=0)]
