"""Who carries out a run's orders: this process, or the workers of a service."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tilelabel.errors import BadFileError, BadOptionError, OutputError, TilelabelError
from tilelabel.pipeline.context import Bench
from tilelabel.pipeline.infer import vote_region
from tilelabel.pipeline.inspect import inspect
from tilelabel.pipeline.stitch import stitch
from tilelabel.pipeline.tasks import Answered, Inspect, Order
from tilelabel.pipeline.tile import deal_points
from tilelabel.runtime.progress import OnProgress, OnShare

_STEPS: dict[str, Callable[[Any, Bench, OnShare], Any]] = {
    "inspect": inspect,
    "tile": deal_points,
    "infer": vote_region,
    "stitch": stitch,
}


def carry_out(order: Order[Answered], bench: Bench, on_share: OnShare) -> Answered:
    started = time.perf_counter()
    on_share(0)
    answer = _STEPS[order.stage](order, bench, on_share)
    answer.seconds = time.perf_counter() - started
    return answer


class Crew(Protocol):
    bench: Bench
    region_points: float  # the most that one order should hold
    wave_points: float  # of the tiles that are worked on together

    def run(self, orders: Sequence[Order[Answered]]) -> list[Answered | TilelabelError]:
        """Name the orders, carry them out in any order, and return each one's answer or why it failed."""


class LocalCrew:
    region_points, wave_points = float("inf"), 4e6

    def __init__(self, bench: Bench, on_progress: OnProgress | None = None) -> None:
        self.bench, self._on_progress = bench, on_progress or (lambda stage, percent: None)
        self._count, self._percent = 0, 0.0

    def run(self, orders: Sequence[Order[Answered]]) -> list[Answered | TilelabelError]:
        return [self._run(order) for order in orders]

    def _run(self, order: Order[Answered]) -> Answered | TilelabelError:
        """A full disk or a broken model would fail every tile, so that is raised."""
        before, order.name = self._percent, str(self._count)
        self._count, self._percent = self._count + 1, before + order.share

        def on_share(done: float) -> None:
            self._on_progress(order.stage, min(round(before + order.share * done, 6), 100))

        try:
            return carry_out(order, self.bench, on_share)
        except (BadFileError, BadOptionError, OutputError) as error:
            if isinstance(error, OutputError) and not isinstance(order, Inspect):
                raise
            return error
