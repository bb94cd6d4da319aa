"""The executor of a split job. The worker that holds the job queues its tasks for all workers, and runs some too."""

import hashlib
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from jobstore.database.rows import JobRow, TaskRow
from jobstore.store import JobStore
from tilelabel.errors import KINDS, TilelabelError
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.tasks import ResultT, Task
from tilelabel.runtime.progress import OnProgress
from worker.attempts import with_database_retries
from worker.lease import JobLostError
from worker.scratch import TaskFilesLostError

WAVE_REGIONS = 32  # so about as many workers can share a set of tiles
MAX_WORKERS_PER_JOB = WAVE_REGIONS  # that a job asks for, with its own: more would find no task in a wave
POLL_SECONDS = 0.05


class CeleryExecutor:
    """Runs tasks through the database. Their results stay there, so after a crash no finished task runs again."""

    def __init__(
        self,
        store: JobStore,
        job: JobRow,
        context: RunContext,
        on_progress: OnProgress,
        work: Callable[[], bool],
        wake_worker: Callable[[], None],
    ) -> None:
        """`work` runs one of the job's tasks, if any is unclaimed. `wake_worker` asks one more worker to join."""
        self.context = context
        self._task_table = store.tasks
        self._job = job
        self._on_progress = on_progress
        self._work = work
        self._wake_worker = wake_worker
        self._workers_woken = 0
        self.region_points: float = store.settings.region_points
        self.wave_points: float = WAVE_REGIONS * self.region_points
        # A batch's name hashes all tasks so far, so a new attempt reuses results only until its tasks first differ.
        self._history = hashlib.sha256(f"{version('tilelabel')} {self.region_points}".encode())

    def run(self, tasks: Sequence[Task[ResultT]]) -> list[ResultT | TilelabelError]:
        if not tasks:
            return []
        self._history.update("".join(task.model_dump_json() for task in tasks).encode())
        batch = self._history.hexdigest()[:16]
        rows = []
        for number, task in enumerate(tasks):
            task.name = f"{batch}-{number}"
            rows.append(
                TaskRow(
                    job_id=self._job.id,
                    batch=batch,
                    stage=task.stage,
                    share=task.share,
                    task_json=task.model_dump_json(),
                )
            )
        if not with_database_retries(self._task_table.add, self._job, batch, rows):
            raise JobLostError
        while wanted_workers := self._count_wanted_workers():
            self._raise_if_only_tile_failed()
            self._on_progress(tasks[0].stage, 0)
            while self._workers_woken < wanted_workers - 1:  # besides this one; they stay for later batches
                self._wake_worker()
                self._workers_woken += 1
            if not self._work():
                time.sleep(POLL_SECONDS)
        rows = with_database_retries(self._task_table.of_batch, self._job, batch)
        if len(rows) != len(tasks):
            raise TaskFilesLostError
        return [_outcome(task, row) for task, row in zip(tasks, rows, strict=True)]

    def _count_wanted_workers(self) -> int:
        """One for each unfinished task, up to the limit. So it is 0 once all have finished."""
        return with_database_retries(self._task_table.count_unfinished, self._job, MAX_WORKERS_PER_JOB)

    def _raise_if_only_tile_failed(self) -> None:
        """A job of one tile ends at its first failed task. If that one crashed workers, its other tasks may too."""
        if self._job.tiles:  # a set goes on with its other tiles
            return
        failed = with_database_retries(self._task_table.first_failure, self._job)
        if failed:
            raise _error_of(failed)


def _outcome(task: Task[Any], row: TaskRow) -> Any:
    return task.result_type.model_validate_json(row.result_json) if row.result_json else _error_of(row)


def _error_of(row: TaskRow) -> TilelabelError:
    return KINDS.get(str(row.error_type), TilelabelError)(row.error)
