"""Running the jobs in the table, and helping with those of other workers."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from api_schemas.report import Report
from jobstore.database.queue import failure, success
from jobstore.database.rows import JobRow, StepRow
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
from worker.attempts import HandBackError, Record, attempt, patiently
from worker.executor import POLL_SECONDS, CeleryExecutor
from worker.workspace import JobWorkspace

LINGER_SECONDS = 10  # for a job's next steps, while its files and models are at hand


def run_jobs(
    settings: Settings,
    is_stopping: Callable[[], bool] = lambda: False,
    call_help: Callable[[], None] = lambda: None,
    small_only: bool = False,
) -> None:
    """Work until nothing is waiting, or the worker is asked to stop. A waiting job comes before another's steps."""
    warm_up()
    with closing(JobStore(settings)) as store, _Shift(store, is_stopping, call_help) as shift:
        leave_at = 0.0
        while not is_stopping():
            if not store.queue.has_work(small_only):
                if time.monotonic() > leave_at:
                    return
                time.sleep(POLL_SECONDS)
            elif job := store.queue.claim(small_only):
                shift.run_job(job)
            elif not small_only and shift.run_step():
                leave_at = time.monotonic() + LINGER_SECONDS


class _Shift(ExitStack):
    """Holds the workshop of the job that was last worked on."""

    def __init__(self, store: JobStore, is_stopping: Callable[[], bool], call_help: Callable[[], None]) -> None:
        super().__init__()
        self._store, self._is_stopping, self._call_help = store, is_stopping, call_help
        self._workspace: JobWorkspace | None = None

    def run_job(self, job: JobRow) -> None:
        log_job(job.id, "started", attempt=job.attempts)
        self._attempt(job, partial(self._label, job))
        self._leave()
        self._store.steps.clear_up(self._store.files)

    def run_step(self, job_id: str | None = None) -> bool:
        """False if none was free."""
        if step := patiently(self._store.queue.claim_step, job_id):
            log_job(step.job_id, "started a step", step=step.number, stage=step.stage, attempt=step.attempts)
            self._attempt(step, partial(self._perform, step))
        return step is not None

    def _attempt(self, row: JobRow | StepRow, work: Callable[[OnProgress], Record]) -> None:
        if not attempt(self._store, row, work):
            log_job(row.job_id, "was removed or taken over")
            if patiently(self._store.queue.was_removed, row.job_id):  # we may have stored a file since
                self._store.files.remove(row.job_id)

    def _enter(self, job_id: str) -> JobWorkspace:
        if self._workspace is None or self._workspace.job_id != job_id:
            self._leave()
            self._workspace = JobWorkspace(
                self._store, job_id, self.enter_context(scratch_folder(self._store.settings))
            )
        return self._workspace

    def _leave(self) -> None:
        self._workspace = None
        self.close()

    def _perform(self, step: StepRow, on_progress: OnProgress) -> Record:
        result = self._enter(step.job_id).perform(step, on_progress)
        log_job(step.job_id, "finished a step", step=step.number, seconds=round(result.seconds, 1))
        return partial(self._store.queue.answer, step, result.model_dump_json())

    def _label(self, job: JobRow, on_progress: OnProgress) -> Record:
        workspace = self._enter(job.id)
        context, output_format = workspace.context, None
        if tile := workspace.whole_tile(on_progress):
            given = tile.cloud, tile.destination, context.bundles, context.options
            report = label_cloud(*given, reference=tile.reference, on_progress=on_progress)
            workspace.keep(0, report)
            output_format = tile.output_format
        else:
            executor = CeleryExecutor(
                self._store, job, context, on_progress, partial(self._work_on, job), self._call_help
            )
            if job.tiles:
                report = self._label_set(job, workspace.tiles, Run(executor, job.tiles, job.separately))
            else:
                outcome = Run(executor, 1).label_one()
                report, output_format = outcome.report, outcome.output_format
        log_job(job.id, "labelled", points=report.points, seconds=round(sum(report.seconds.values()), 1))
        return partial(self._store.queue.succeed, job, report, output_format)

    def _work_on(self, job: JobRow) -> bool:
        if self._is_stopping():
            raise HandBackError
        return self.run_step(job.id)

    def _label_set(self, job: JobRow, tiles: list[JobRow], run: Run) -> Report:
        reports, errors = [], []
        for number, outcome in run.label():
            if isinstance(outcome, TilelabelError):
                errors.append(outcome)
                ending = failure(str(outcome), kind_of(outcome))
            else:
                reports.append(outcome.report)
                ending = success(outcome.report, outcome.output_format)
            patiently(self._store.steps.end_tile, job, tiles[number], ending)
        if errors:
            raise type(errors[0])(f"{len(errors):,} of {len(tiles):,} tiles failed. The first: {errors[0]}")
        return pool_reports(reports)
