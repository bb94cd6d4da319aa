"""Who carries out a run's orders: this process, or the workers of a service."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tilelabel.errors import BadFileError, BadOptionError, OutputError, TilelabelError
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.infer import run_infer
from tilelabel.pipeline.inspect import run_inspect
from tilelabel.pipeline.stitch import run_stitch
from tilelabel.pipeline.tasks import InspectTask, ResultT, Task
from tilelabel.pipeline.tile import run_tile
from tilelabel.runtime.progress import OnProgress, OnShare

_STAGES: dict[str, Callable[[Any, RunContext, OnShare], Any]] = {
    "inspect": run_inspect,
    "tile": run_tile,
    "infer": run_infer,
    "stitch": run_stitch,
}


def execute(task: Task[ResultT], context: RunContext, on_share: OnShare) -> ResultT:
    started = time.perf_counter()
    on_share(0)
    result = _STAGES[task.stage](task, context, on_share)
    result.seconds = time.perf_counter() - started
    return result


class Executor(Protocol):
    context: RunContext
    region_points: float  # the most that one order should hold
    wave_points: float  # of the tiles that are worked on together

    def run(self, tasks: Sequence[Task[ResultT]]) -> list[ResultT | TilelabelError]:
        """Name the orders, carry them out in any order, and return each one's answer or why it failed."""


class LocalExecutor:
    region_points, wave_points = float("inf"), 4e6

    def __init__(self, context: RunContext, on_progress: OnProgress | None = None) -> None:
        self.context, self._on_progress = context, on_progress or (lambda stage, percent: None)
        self._count, self._percent = 0, 0.0

    def run(self, tasks: Sequence[Task[ResultT]]) -> list[ResultT | TilelabelError]:
        return [self._run(task) for task in tasks]

    def _run(self, task: Task[ResultT]) -> ResultT | TilelabelError:
        """A full disk or a broken model would fail every tile, so that is raised."""
        before, task.name = self._percent, str(self._count)
        self._count, self._percent = self._count + 1, before + task.share

        def on_share(done: float) -> None:
            self._on_progress(task.stage, min(round(before + task.share * done, 6), 100))

        try:
            return execute(task, self.context, on_share)
        except (BadFileError, BadOptionError, OutputError) as error:
            if isinstance(error, OutputError) and not isinstance(task, InspectTask):
                raise
            return error
