"""Progress callbacks, and each stage's share of a run."""

import threading
from collections.abc import Callable

from api_schemas.report import Stage

# Called with the stage and the percentage of the whole run, by one thread at a time. It may raise to cancel.
OnProgress = Callable[[Stage, float], None]
OnShare = Callable[[float], None]  # called with the share of one task that is done, from 0 to 1
Advance = Callable[[float], None]  # called with how many more points are done

# Percent of the time for a typical LAZ tile, with one pass of the network and no products.
_INSPECT_COST = 2
_TILE_COST = 34
_INFER_COST = 56
_STITCH_COST = 8
_PRODUCTS_COST = 32


def stage_shares(passes: int, has_products: bool) -> dict[Stage, float]:
    """The percentage of a run's time that each stage is expected to take."""
    costs: dict[Stage, int] = {
        "inspect": _INSPECT_COST,
        "tile": _TILE_COST,
        "infer": _INFER_COST * passes,
        "stitch": _STITCH_COST + (_PRODUCTS_COST if has_products else 0),
    }
    total = sum(costs.values())
    return {stage: 100 * cost / total for stage, cost in costs.items()}


def counting(work: int, on_share: OnShare) -> Advance:
    """A function with which any thread reports how much more of the `work` is done."""
    lock = threading.Lock()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        with lock:
            done += amount
            on_share(min(done / max(work, 1), 1))

    return advance
