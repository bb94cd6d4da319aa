"""The job table, as workers use it. A worker's updates count only while it holds the job's latest lease."""

import uuid

from sqlalchemy import ColumnElement, and_, select, update

from api_schemas.options import OutputFormat
from api_schemas.report import Report, Stage
from jobstore.database import Sessions
from jobstore.rows import JobRow, Now
from jobstore.settings import Settings


class JobQueue:
    def __init__(self, sessions: Sessions, settings: Settings) -> None:
        self._sessions, self._settings = sessions, settings

    def has_work(self, small_only: bool = False) -> bool:
        with self._sessions() as session:
            return session.scalar(select(JobRow.number).where(self._claimable(small_only)).limit(1)) is not None

    def claim(self, small_only: bool = False) -> JobRow | None:
        """Take the first in rank of the jobs that wait, or whose worker has gone silent."""
        attempts = self._settings.max_attempts
        error = f"the worker died on this job in {attempts} attempts: the file may be damaged, or need more memory"
        hopeless = and_(JobRow.status == "running", JobRow.held_until < Now(), JobRow.attempts >= attempts)
        free = select(JobRow.number).where(self._claimable(small_only), ~hopeless)
        first = free.order_by(JobRow.rank, JobRow.number).limit(1).with_for_update(skip_locked=True)
        with self._sessions.begin() as session:
            session.execute(update(JobRow).where(hopeless).values(status="failed", error=error, **_ENDED))
            return session.scalar(
                update(JobRow)
                .where(JobRow.number == first.scalar_subquery())
                .values(status="running", stage="inspect", progress=0, error=None, started=Now())
                .values(attempts=JobRow.attempts + 1, lease=uuid.uuid4().hex, held_until=self._lease_end())
                .returning(JobRow)
            )

    def was_removed(self, job: JobRow) -> bool:
        with self._sessions() as session:
            return session.scalar(select(JobRow.number).where(JobRow.id == job.id)) is None

    def heartbeat(self, job: JobRow, stage: Stage, progress: int) -> bool:
        """False, here and below, if the job was removed or taken over."""
        return self._update_held(job, stage=stage, progress=progress, held_until=self._lease_end())

    def succeed(self, job: JobRow, report: Report, output_format: OutputFormat) -> bool:
        outcome = {"report": report.model_dump(mode="json"), "output_format": output_format}
        return self._update_held(job, status="successful", progress=100, **outcome, **_ENDED)

    def fail(self, job: JobRow, error: str, error_type: str | None = None) -> bool:
        cause = {"error": "".join(filter(str.isprintable, error)), "error_type": error_type}
        return self._update_held(job, status="failed", **cause, **_ENDED)

    def release(self, job: JobRow, reason: str | None = None, pause: float = 0, costs_attempt: bool = False) -> bool:
        """Hand a job back unfinished, to be claimed again after `pause` seconds."""
        retry = {"error": reason, "held_until": Now() + pause, "attempts": job.attempts - (not costs_attempt)}
        return self._update_held(job, status="accepted", stage=None, progress=0, started=None, **retry)

    def _update_held(self, job: JobRow, **values: object) -> bool:
        held = and_(JobRow.id == job.id, JobRow.status == "running", JobRow.lease == job.lease)
        with self._sessions.begin() as session:
            return session.scalar(update(JobRow).where(held).values(**values).returning(JobRow.number)) is not None

    def _lease_end(self) -> ColumnElement[float]:
        return Now() + self._settings.lease_seconds

    def _claimable(self, small_only: bool) -> ColumnElement[bool]:
        free = and_(JobRow.finished.is_(None), JobRow.held_until <= Now())
        return and_(free, JobRow.work < self._settings.small_job_points) if small_only else free


_ENDED = {"stage": None, "finished": Now()}
