"""Combining the progress of upload, labelling and download into one percentage that never falls."""

from collections.abc import Callable
from functools import partial

# Called with the phase (`upload`, `queue`, one of the job's stages, or `download`) and a percentage.
# It may raise to cancel.
OnPhase = Callable[[str, float], None]
OnBytes = Callable[[int], None]  # called with how many of a file's bytes have been transferred


def scale_progress(on_progress: OnPhase | None, start: float, end: float) -> OnPhase:
    """A callback that maps 0 to 100 onto `start` to `end` percent. It stands still while lost work is repeated."""
    highest = start

    def report(phase: str, percent: float) -> None:
        nonlocal highest
        highest = max(highest, start + (end - start) * percent / 100)
        if on_progress:
            on_progress(phase, highest)

    return report


def byte_callbacks(on_progress: OnPhase | None, phase: str, sizes: list[int]) -> list[OnBytes]:
    """A callback for each of several files that are transferred in turn, given their sizes in bytes."""
    report = scale_progress(on_progress, 0, 100)
    total_bytes = max(sum(sizes), 1)

    def on_bytes(earlier_bytes: int, transferred_bytes: int) -> None:
        percent = 100 * (earlier_bytes + transferred_bytes) / total_bytes
        report(phase, min(percent, 100))

    callbacks: list[OnBytes] = []
    earlier_bytes = 0
    for size in sizes:
        callbacks.append(partial(on_bytes, earlier_bytes))
        earlier_bytes += size
    return callbacks
