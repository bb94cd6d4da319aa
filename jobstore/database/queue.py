"""Jobs and their steps, as workers claim them. A worker's updates count only while it holds the latest lease."""

import uuid
from typing import TypeVar

from sqlalchemy import ColumnElement, Integer, and_, case, cast, func, select, true, update
from sqlalchemy.orm import Session

from api_schemas.options import OutputFormat
from api_schemas.report import Report, Stage
from jobstore.database.connection import Sessions
from jobstore.database.rows import JobRow, Leased, Now, StepRow
from jobstore.settings import Settings

Row = TypeVar("Row", JobRow, StepRow)


class JobQueue:
    def __init__(self, sessions: Sessions, settings: Settings) -> None:
        self._sessions, self._settings = sessions, settings

    def has_work(self, small_only: bool = False) -> bool:
        jobs = select(JobRow.number).where(_is_free(JobRow), self._is_queued(small_only))
        steps = select(StepRow.number).where(_is_free(StepRow), _is_wanted())
        with self._sessions() as session:
            return any(session.scalar(query.limit(1)) for query in ([jobs] if small_only else [jobs, steps]))

    def claim(self, small_only: bool = False) -> JobRow | None:
        """Take the first in rank of the jobs that wait, or whose worker has gone silent."""
        with self._sessions.begin() as session:
            for job in self._give_up(session, JobRow):
                _fail_tiles(session, job)
            return self._claim(session, JobRow, self._is_queued(small_only), JobRow.rank, stage="inspect")

    def claim_step(self, job_id: str | None = None) -> StepRow | None:
        """The same for a step of this job, or of any."""
        with self._sessions.begin() as session:
            self._give_up(session, StepRow)
            step = self._claim(session, StepRow, StepRow.job_id == job_id if job_id else _is_wanted(), StepRow.job_id)
        if step:  # a death from now on is the step's, so a long job outlives any number of workers
            with self._sessions.begin() as session:
                session.execute(update(JobRow).where(JobRow.id == step.job_id).values(forgiven=JobRow.attempts))
        return step

    def was_removed(self, job_id: str) -> bool:
        with self._sessions() as session:
            return session.scalar(select(JobRow.number).where(JobRow.id == job_id)) is None

    def heartbeat(self, row: Leased, stage: Stage, progress: int) -> bool:
        """False, here and below, if the row was removed or taken over. A job's steps add to its progress."""
        percent: int | ColumnElement[int] = progress
        if isinstance(row, JobRow):
            done = select(func.sum(StepRow.share * StepRow.progress) / 100).where(StepRow.job_id == row.id)
            percent = func.coalesce(cast(done.scalar_subquery(), Integer), progress)
            percent = case((percent > 99, 99), else_=percent)  # 100 means that the result is there
        return self._update_held(row, stage=stage, progress=percent, held_until=self._lease_end())

    def succeed(self, job: JobRow, report: Report, output_format: OutputFormat | None) -> bool:
        return self._update_held(job, **success(report, output_format))

    def answer(self, step: StepRow, answer: str) -> bool:
        return self._update_held(step, answer=answer, order="", status="successful", progress=100, **_ENDED)

    def fail(self, row: Leased, error: str, error_type: str | None = None) -> bool:
        with self._sessions.begin() as session:
            failed = update_held(session, row, **failure(error, error_type))
            if isinstance(failed, JobRow):
                _fail_tiles(session, failed)
        return failed is not None

    def release(self, row: Leased, reason: str | None = None, pause: float = 0, costs_attempt: bool = False) -> bool:
        """Hand it back unfinished, to be claimed again after `pause` seconds."""
        retry = {"error": reason, "held_until": Now() + pause, "attempts": row.attempts - (not costs_attempt)}
        return self._update_held(row, status="accepted", stage=None, progress=0, started=None, **retry)

    def _give_up(self, session: Session, table: type[Row]) -> list[Row]:
        attempts = self._settings.max_attempts
        error = f"the worker died on this job in {attempts} attempts: the file may be damaged, or need more memory"
        return list(
            session.scalars(update(table).where(self._is_hopeless(table)).values(failure(error)).returning(table))
        )

    def _claim(
        self, session: Session, table: type[Row], wanted: ColumnElement[bool], rank: object, **values: object
    ) -> Row | None:
        free = select(table.number).where(_is_free(table), wanted, ~self._is_hopeless(table))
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

    def _is_hopeless(self, table: type[Leased]) -> ColumnElement[bool]:
        is_silent = and_(table.finished.is_(None), table.status == "running", table.held_until < Now())
        return and_(is_silent, table.attempts - table.forgiven >= self._settings.max_attempts)


_ENDED = {"stage": None, "finished": Now()}


def success(report: Report, output_format: OutputFormat | None) -> dict[str, object]:
    outcome = {"report": report.model_dump(mode="json"), "output_format": output_format}
    return {"status": "successful", "progress": 100, **outcome, **_ENDED}


def failure(error: str, error_type: str | None = None) -> dict[str, object]:
    return {"status": "failed", "error": "".join(filter(str.isprintable, error)), "error_type": error_type, **_ENDED}


def update_held(session: Session, row: Leased, **values: object) -> Leased | None:
    table = type(row)
    held = and_(table.number == row.number, table.status == "running", table.lease == row.lease)
    return session.scalar(update(table).where(held).values(**values).returning(table))


def _is_free(table: type[Leased]) -> ColumnElement[bool]:
    return and_(table.finished.is_(None), table.held_until <= Now())


def _is_wanted() -> ColumnElement[bool]:
    return select(JobRow.number).where(JobRow.id == StepRow.job_id, JobRow.finished.is_(None)).exists()


def _fail_tiles(session: Session, job: JobRow) -> None:
    waiting = JobRow.set_id == job.id, JobRow.finished.is_(None)
    session.execute(update(JobRow).where(*waiting).values(failure(str(job.error), job.error_type)))
