"""Running the jobs in the table, and helping with those of other workers."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from api_schemas.report import Report
from jobstore.database.queue import failure, success
from jobstore.database.rows import JobRow, TaskRow
from jobstore.files.scratch import scratch_folder
from jobstore.logs import log_job
from jobstore.settings import Settings
from jobstore.store import JobStore
from tilelabel.errors import TilelabelError, kind_of
from tilelabel.evaluation.pooling import pool_reports
from tilelabel.pipeline.local import label_cloud
from tilelabel.pipeline.run import Run
from tilelabel.runtime.progress import OnProgress
from tilelabel.warm_up import warm_up
from worker.attempts import HandBackError, RecordOutcome, attempt, with_database_retries
from worker.executor import POLL_SECONDS, CeleryExecutor
from worker.workspace import JobWorkspace

LINGER_SECONDS = 10  # how long to wait for a job's next tasks, while its files and models are loaded


def run_jobs(
    settings: Settings,
    is_stopping: Callable[[], bool] = lambda: False,
    wake_worker: Callable[[], None] = lambda: None,
    small_only: bool = False,
) -> None:
    """Work until nothing is waiting, or the worker is asked to stop. A waiting job comes before another's tasks."""
    warm_up()
    with closing(JobStore(settings)) as store, _JobRunner(store, is_stopping, wake_worker) as runner:
        leave_at = 0.0
        while not is_stopping():
            if not store.queue.has_work(small_only):
                if time.monotonic() > leave_at:
                    return
                time.sleep(POLL_SECONDS)
            elif job := store.queue.claim(small_only):
                runner.run_job(job)
            elif not small_only and runner.run_task():
                leave_at = time.monotonic() + LINGER_SECONDS


class _JobRunner(ExitStack):
    """Runs jobs and tasks, and keeps the workspace of the job that it last worked on."""

    def __init__(self, store: JobStore, is_stopping: Callable[[], bool], wake_worker: Callable[[], None]) -> None:
        super().__init__()
        self._store = store
        self._is_stopping = is_stopping
        self._wake_worker = wake_worker
        self._workspace: JobWorkspace | None = None

    def run_job(self, job: JobRow) -> None:
        log_job(job.id, "started", attempt=job.attempts)
        self._attempt(job, partial(self._label, job))
        self._close_workspace()
        self._store.tasks.clear_up(self._store.files)

    def run_task(self, job_id: str | None = None) -> bool:
        """Claim and run one task, of this job or of any. Returns False if none was unclaimed."""
        task = with_database_retries(self._store.queue.claim_task, job_id)
        if task is None:
            return False
        log_job(task.job_id, "started a task", task=task.number, stage=task.stage, attempt=task.attempts)
        self._attempt(task, partial(self._execute, task))
        return True

    def _attempt(self, row: JobRow | TaskRow, work: Callable[[OnProgress], RecordOutcome]) -> None:
        if not attempt(self._store, row, work):
            log_job(row.job_id, "was removed or taken over")
            if with_database_retries(self._store.queue.was_removed, row.job_id):  # we may have stored a file since
                self._store.files.remove(row.job_id)

    def _open_workspace(self, job_id: str) -> JobWorkspace:
        if self._workspace is None or self._workspace.job_id != job_id:
            self._close_workspace()
            scratch = self.enter_context(scratch_folder(self._store.settings))
            self._workspace = JobWorkspace(self._store, job_id, scratch)
        return self._workspace

    def _close_workspace(self) -> None:
        self._workspace = None
        self.close()

    def _execute(self, task: TaskRow, on_progress: OnProgress) -> RecordOutcome:
        result = self._open_workspace(task.job_id).run_task(task, on_progress)
        log_job(task.job_id, "finished a task", task=task.number, seconds=round(result.seconds, 1))
        return partial(self._store.queue.store_result, task, result.model_dump_json())

    def _label(self, job: JobRow, on_progress: OnProgress) -> RecordOutcome:
        workspace = self._open_workspace(job.id)
        context = workspace.context
        output_format = None
        tile = workspace.unsplit_tile(on_progress)
        if tile:
            report = label_cloud(
                tile.cloud,
                tile.destination,
                context.bundles,
                context.options,
                reference=tile.reference,
                on_progress=on_progress,
            )
            workspace.store_outputs(0, report)
            output_format = tile.output_format
        else:
            executor = CeleryExecutor(
                self._store, job, context, on_progress, partial(self._work_on, job), self._wake_worker
            )
            if job.tiles:
                report = self._label_set(job, workspace.tiles, Run(executor, job.tiles, job.separately))
            else:
                outcome = Run(executor, 1).label_one()
                report = outcome.report
                output_format = outcome.output_format
        log_job(job.id, "labelled", points=report.points, seconds=round(sum(report.seconds.values()), 1))
        return partial(self._store.queue.succeed, job, report, output_format)

    def _work_on(self, job: JobRow) -> bool:
        if self._is_stopping():
            raise HandBackError
        return self.run_task(job.id)

    def _label_set(self, job: JobRow, tiles: list[JobRow], run: Run) -> Report:
        reports = []
        errors = []
        for number, outcome in run.label():
            if isinstance(outcome, TilelabelError):
                errors.append(outcome)
                columns = failure(str(outcome), kind_of(outcome))
            else:
                reports.append(outcome.report)
                columns = success(outcome.report, outcome.output_format)
            with_database_retries(self._store.tasks.end_tile, job, tiles[number], columns)
        if errors:
            raise type(errors[0])(f"{len(errors):,} of {len(tiles):,} tiles failed. The first: {errors[0]}")
        return pool_reports(reports)
