"""Carrying out a run's tasks: the interface, and the executor that works in this process."""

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
_PERCENT_DECIMALS = 6  # so that the shares add up to exactly 100


def execute(task: Task[ResultT], context: RunContext, on_share: OnShare) -> ResultT:
    """Carry out one task in this process, and time it."""
    started = time.perf_counter()
    on_share(0)
    result = _STAGES[task.stage](task, context, on_share)
    result.seconds = time.perf_counter() - started
    return result


class Executor(Protocol):
    context: RunContext
    region_points: float  # the most that one task should hold
    wave_points: float  # of the tiles that are worked on together

    def run(self, tasks: Sequence[Task[ResultT]]) -> list[ResultT | TilelabelError]:
        """Name the tasks, carry them out in any order, and return each one's result or error."""


class LocalExecutor:
    """Carries out tasks one after the other, in this process."""

    region_points: float = float("inf")
    wave_points: float = 4e6

    def __init__(self, context: RunContext, on_progress: OnProgress | None = None) -> None:
        self.context = context
        self._on_progress = on_progress or (lambda stage, percent: None)
        self._task_count = 0
        self._percent_done = 0.0

    def run(self, tasks: Sequence[Task[ResultT]]) -> list[ResultT | TilelabelError]:
        return [self._run_task(task) for task in tasks]

    def _run_task(self, task: Task[ResultT]) -> ResultT | TilelabelError:
        """An error of one tile is returned. One that would fail every tile, such as a broken model, is raised."""
        task.name = str(self._task_count)
        self._task_count += 1
        percent_before = self._percent_done
        self._percent_done += task.share

        def on_share(done: float) -> None:
            percent = round(percent_before + task.share * done, _PERCENT_DECIMALS)
            self._on_progress(task.stage, min(percent, 100))

        try:
            return execute(task, self.context, on_share)
        except (BadFileError, BadOptionError) as error:
            return error
        except OutputError as error:
            if isinstance(task, InspectTask):  # one tile's destination; in a later stage, the disk is full
                return error
            raise
