"""Progress and timing of a run, by stage."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from api_schemas.report import Stage
from tilelabel.formats.cloud import Advance

# Told the stage and the percentage of the whole run, by one thread at a time. It may raise to cancel.
OnProgress = Callable[[Stage, float], None]


class Progress:
    def __init__(self, on_progress: OnProgress | None, passes: int = 1) -> None:
        self.seconds: dict[Stage, float] = {}
        self._on_progress = on_progress or (lambda stage, percent: None)
        # Shares of the time for a typical LAZ tile.
        costs: dict[Stage, int] = {"inspect": 2, "tile": 34, "infer": 56 * passes, "stitch": 8}
        self._shares = {stage: 100 * cost / sum(costs.values()) for stage, cost in costs.items()}

    @contextmanager
    def stage(self, stage: Stage, work: int = 1) -> Iterator[Advance]:
        """Time a stage, and give it a function to report how much more of its `work` is done."""
        started, before, done = time.perf_counter(), sum(self._shares[past] for past in self.seconds), 0.0
        lock = threading.Lock()

        def advance(amount: float) -> None:
            nonlocal done
            with lock:
                done += amount
                self._on_progress(stage, min(before + self._shares[stage] * done / max(work, 1), 100))

        advance(0)
        yield advance
        self.seconds[stage] = round(time.perf_counter() - started, 3)
