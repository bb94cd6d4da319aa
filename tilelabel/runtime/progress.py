"""How far a run has come."""

import threading
from collections.abc import Callable

from api_schemas.report import Stage

# Told the stage and the percentage of the whole run, by one thread at a time. It may raise to cancel.
OnProgress = Callable[[Stage, float], None]
OnShare = Callable[[float], None]  # the same for one step, from 0 to 1
Advance = Callable[[float], None]  # told how many more points are done


def stage_shares(passes: int, has_products: bool) -> dict[Stage, float]:
    """Percentages of the time for a typical LAZ tile."""
    costs: dict[Stage, int] = {"inspect": 2, "tile": 34, "infer": 56 * passes, "stitch": 40 if has_products else 8}
    return {stage: 100 * cost / sum(costs.values()) for stage, cost in costs.items()}


def counting(work: int, on_share: OnShare) -> Advance:
    """A function for any thread to report how much more of the `work` is done."""
    lock, done = threading.Lock(), 0.0

    def advance(amount: float) -> None:
        nonlocal done
        with lock:
            done += amount
            on_share(min(done / max(work, 1), 1))

    return advance
