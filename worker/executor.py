"""All workers as the crew of a split job. The one that holds the job gives the orders, and works on them too."""

import hashlib
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from jobstore.database.rows import JobRow, StepRow
from jobstore.store import JobStore
from tilelabel.errors import KINDS, TilelabelError
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.tasks import ResultT, Task
from tilelabel.runtime.progress import OnProgress
from worker.attempts import patiently
from worker.lease import JobLostError
from worker.scratch import StepsLostError

WAVE_REGIONS = 32  # so about as many workers can share a set of tiles
POLL_SECONDS = 0.05


class CeleryExecutor:
    """Answers stay in the database, so after a crash the orders that were carried out are answered at once."""

    def __init__(
        self,
        store: JobStore,
        job: JobRow,
        context: RunContext,
        on_progress: OnProgress,
        work: Callable[[], bool],
        call_help: Callable[[], None],
    ) -> None:
        """`work` does one of the job's steps, if any is free."""
        self._steps, self._job, self.context = store.steps, job, context
        self._on_progress, self._work, self._call_help, self._calls = on_progress, work, call_help, 0
        self.region_points: float = store.settings.region_points
        self.wave_points: float = WAVE_REGIONS * self.region_points
        # A batch is named for all that came before, so an attempt that takes another course reuses nothing after that.
        self._history = hashlib.sha256(f"{version('tilelabel')} {self.region_points}".encode())

    def run(self, tasks: Sequence[Task[ResultT]]) -> list[ResultT | TilelabelError]:
        if not tasks:
            return []
        self._history.update("".join(task.model_dump_json() for task in tasks).encode())
        batch, steps = self._history.hexdigest()[:16], []
        for number, task in enumerate(tasks):
            task.name = f"{batch}-{number}"
            facts = {"stage": task.stage, "share": task.share, "order": task.model_dump_json()}
            steps.append(StepRow(job_id=self._job.id, batch=batch, **facts))
        if not patiently(self._steps.add, self._job, batch, steps):
            raise JobLostError
        while unfinished := patiently(self._steps.unfinished, self._job, WAVE_REGIONS):
            if not self._job.tiles and (failed := patiently(self._steps.first_failure, self._job)):
                raise _error_of(failed)  # each of the other steps might kill as many workers
            self._on_progress(tasks[0].stage, 0)
            while self._calls < unfinished - 1:  # whoever comes stays for later batches
                self._call_help()
                self._calls += 1
            if not self._work():
                time.sleep(POLL_SECONDS)
        if len(steps := patiently(self._steps.of_batch, self._job, batch)) != len(tasks):
            raise StepsLostError
        return [_outcome(task, step) for task, step in zip(tasks, steps, strict=True)]


def _outcome(task: Task[Any], step: StepRow) -> Any:
    return task.result_type.model_validate_json(step.answer) if step.answer else _error_of(step)


def _error_of(step: StepRow) -> TilelabelError:
    return KINDS.get(str(step.error_type), TilelabelError)(step.error)
