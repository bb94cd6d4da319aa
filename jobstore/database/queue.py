"""Jobs and their tasks, as workers claim them. A worker's updates count only while it holds the latest lease."""

import uuid
from typing import TypeVar

from sqlalchemy import ColumnElement, Integer, and_, case, cast, func, select, true, update
from sqlalchemy.orm import Session

from api_schemas.options import OutputFormat
from api_schemas.report import Report, Stage
from jobstore.database.connection import Sessions
from jobstore.database.rows import JobRow, Leased, Now, TaskRow
from jobstore.settings import Settings

Row = TypeVar("Row", JobRow, TaskRow)


class JobQueue:
    def __init__(self, sessions: Sessions, settings: Settings) -> None:
        self._sessions = sessions
        self._settings = settings

    def has_work(self, small_only: bool = False) -> bool:
        jobs = select(JobRow.number).where(_is_claimable(JobRow), self._is_queued(small_only))
        tasks = select(TaskRow.number).where(_is_claimable(TaskRow), _job_is_unfinished())
        with self._sessions() as session:
            return any(session.scalar(query.limit(1)) for query in ([jobs] if small_only else [jobs, tasks]))

    def claim(self, small_only: bool = False) -> JobRow | None:
        """Claim the job of lowest rank among those that wait or whose lease has expired."""
        with self._sessions.begin() as session:
            for job in self._fail_abandoned(session, JobRow):
                _fail_tiles(session, job)
            return self._claim(session, JobRow, self._is_queued(small_only), JobRow.rank, stage="inspect")

    def claim_task(self, job_id: str | None = None) -> TaskRow | None:
        """Claim a task in the same way, of this job or of any."""
        with self._sessions.begin() as session:
            self._fail_abandoned(session, TaskRow)
            task = self._claim(
                session, TaskRow, TaskRow.job_id == job_id if job_id else _job_is_unfinished(), TaskRow.job_id
            )
        if task:
            # The job is making progress, so its attempts so far stop counting. A long job can then outlive any number
            # of workers, while a task that kills them still runs out of its own attempts.
            update_job = update(JobRow).where(JobRow.id == task.job_id)
            with self._sessions.begin() as session:
                session.execute(update_job.values(uncounted_attempts=JobRow.attempts))
        return task

    def was_removed(self, job_id: str) -> bool:
        with self._sessions() as session:
            return session.scalar(select(JobRow.number).where(JobRow.id == job_id)) is None

    def heartbeat(self, row: Leased, stage: Stage, progress: int) -> bool:
        """Renew the lease, and record the progress. A split job's progress is summed from its tasks.

        Like the methods below, it returns False if the row was removed or taken over.
        """
        percent: int | ColumnElement[int] = progress
        if isinstance(row, JobRow):
            done = select(func.sum(TaskRow.share * TaskRow.progress) / 100).where(TaskRow.job_id == row.id)
            percent = func.coalesce(cast(done.scalar_subquery(), Integer), progress)
            percent = case((percent > 99, 99), else_=percent)  # 100 means that the result is there
        return self._update_held(row, stage=stage, progress=percent, held_until=self._lease_end())

    def succeed(self, job: JobRow, report: Report, output_format: OutputFormat | None) -> bool:
        return self._update_held(job, **success(report, output_format))

    def store_result(self, task: TaskRow, result_json: str) -> bool:
        return self._update_held(
            task, result_json=result_json, task_json="", status="successful", progress=100, **_FINISHED_COLUMNS
        )

    def fail(self, row: Leased, error: str, error_type: str | None = None) -> bool:
        with self._sessions.begin() as session:
            failed = update_held(session, row, **failure(error, error_type))
            if isinstance(failed, JobRow):
                _fail_tiles(session, failed)
        return failed is not None

    def release(self, row: Leased, reason: str | None = None, pause: float = 0, costs_attempt: bool = False) -> bool:
        """Hand it back unfinished, to be claimed again after `pause` seconds."""
        attempts = row.attempts if costs_attempt else row.attempts - 1  # the claim has counted this one already
        retry = {"error": reason, "held_until": Now() + pause, "attempts": attempts}
        return self._update_held(row, status="accepted", stage=None, progress=0, started=None, **retry)

    def _fail_abandoned(self, session: Session, table: type[Row]) -> list[Row]:
        attempts = self._settings.max_attempts
        error = f"the worker died on this job in {attempts} attempts: the file may be damaged, or need more memory"
        return list(
            session.scalars(
                update(table).where(self._is_out_of_attempts(table)).values(failure(error)).returning(table)
            )
        )

    def _claim(
        self, session: Session, table: type[Row], wanted: ColumnElement[bool], rank: object, **values: object
    ) -> Row | None:
        free = select(table.number).where(_is_claimable(table), wanted, ~self._is_out_of_attempts(table))
        first = free.order_by(rank, table.number).limit(1).with_for_update(skip_locked=True)  # type: ignore[arg-type]
        return session.scalar(
            update(table)
            .where(table.number == first.scalar_subquery())
            .values(status="running", progress=0, error=None, started=Now(), **values)
            .values(attempts=table.attempts + 1, lease=uuid.uuid4().hex, held_until=self._lease_end())
            .returning(table)
        )

    def _update_held(self, row: Leased, **values: object) -> bool:
        with self._sessions.begin() as session:
            return update_held(session, row, **values) is not None

    def _lease_end(self) -> ColumnElement[float]:
        return Now() + self._settings.lease_seconds

    def _is_queued(self, small_only: bool) -> ColumnElement[bool]:
        return and_(JobRow.set_id.is_(None), JobRow.work < self._settings.small_job_points if small_only else true())

    def _is_out_of_attempts(self, table: type[Leased]) -> ColumnElement[bool]:
        has_expired = and_(table.finished.is_(None), table.status == "running", table.held_until < Now())
        return and_(has_expired, table.attempts - table.uncounted_attempts >= self._settings.max_attempts)


_FINISHED_COLUMNS = {"stage": None, "finished": Now()}


def success(report: Report, output_format: OutputFormat | None) -> dict[str, object]:
    outcome = {"report": report.model_dump(mode="json"), "output_format": output_format}
    return {"status": "successful", "progress": 100, **outcome, **_FINISHED_COLUMNS}


def failure(error: str, error_type: str | None = None) -> dict[str, object]:
    return {
        "status": "failed",
        "error": "".join(filter(str.isprintable, error)),
        "error_type": error_type,
        **_FINISHED_COLUMNS,
    }


def update_held(session: Session, row: Leased, **values: object) -> Leased | None:
    table = type(row)
    held = and_(table.number == row.number, table.status == "running", table.lease == row.lease)
    return session.scalar(update(table).where(held).values(**values).returning(table))


def _is_claimable(table: type[Leased]) -> ColumnElement[bool]:
    return and_(table.finished.is_(None), table.held_until <= Now())


def _job_is_unfinished() -> ColumnElement[bool]:
    return select(JobRow.number).where(JobRow.id == TaskRow.job_id, JobRow.finished.is_(None)).exists()


def _fail_tiles(session: Session, job: JobRow) -> None:
    waiting = JobRow.set_id == job.id, JobRow.finished.is_(None)
    session.execute(update(JobRow).where(*waiting).values(failure(str(job.error), job.error_type)))
