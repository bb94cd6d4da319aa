"""The job table, as the service uses it. Whatever takes an `owner` sees only that key's jobs."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.exc import IntegrityError

from api_schemas.job import Status
from jobstore.database import Sessions
from jobstore.garbage import discard
from jobstore.rows import GarbageRow, JobRow, Now, StepRow, UploadRow

POINTS_PER_SECOND_YIELDED = 100_000  # so a job lets later, smaller ones pass for about ten times its own length
MAX_YIELD_SECONDS = 3600


class JobTable:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def add(self, job: JobRow, from_upload: bool = False) -> bool:
        """Queue a job and make its files its own. False if its idempotency key is taken, or its upload is gone."""
        yields = MAX_YIELD_SECONDS if job.work is None else min(job.work / POINTS_PER_SECOND_YIELDED, MAX_YIELD_SECONDS)
        job.rank = Now() + float(yields)
        take_upload = delete(UploadRow).where(UploadRow.id == job.id).returning(UploadRow.id)
        try:
            with self._sessions.begin() as session:
                if from_upload and session.scalar(take_upload) is None:
                    return False
                session.execute(delete(GarbageRow).where(GarbageRow.job_id == job.id))
                session.add(job)
        except IntegrityError:
            return False
        return True

    def get(self, owner: str, job_id: str) -> JobRow | None:
        return self._find(JobRow.owner == owner, JobRow.id == job_id)

    def with_idempotency_key(self, owner: str, key: str | None) -> JobRow | None:
        return self._find(JobRow.owner == owner, JobRow.idempotency_key == key) if key else None

    def newest(
        self, owner: str, limit: int, before: int | None = None, conditions: Iterable[ColumnElement[bool]] = ()
    ) -> list[JobRow]:
        query = select(JobRow).where(JobRow.owner == owner, *conditions).order_by(JobRow.number.desc()).limit(limit)
        with self._sessions() as session:
            return list(session.scalars(query if before is None else query.where(JobRow.number < before)))

    def count_waiting(self, owner: str) -> int:
        with self._sessions() as session:
            return session.scalars(select(func.count()).where(JobRow.owner == owner, JobRow.status == "accepted")).one()

    def census(self) -> dict[Status, tuple[int, float]]:
        """For each status in use: how many jobs have it, and the age of the oldest in seconds."""
        query = select(JobRow.status, func.count(), Now() - func.min(JobRow.created)).group_by(JobRow.status)
        with self._sessions() as session:
            return {status: (count, age) for status, count, age in session.execute(query)}

    def remove(self, job: JobRow) -> None:
        """A worker that holds the job finds out at its next heartbeat."""
        with self._sessions.begin() as session:
            discard(session, JobRow, JobRow.id == job.id)
            session.execute(delete(StepRow).filter_by(job_id=job.id))

    def remove_finished(self, seconds_ago: float) -> list[JobRow]:
        """A batch of the jobs that finished before then, unless their webhook is still to be delivered."""
        expired = JobRow.finished < Now() - seconds_ago, JobRow.webhook.is_distinct_from("pending")
        with self._sessions.begin() as session:
            return discard(session, JobRow, JobRow.id.in_(select(JobRow.id).where(*expired).limit(1000)))

    def _find(self, *conditions: ColumnElement[bool]) -> JobRow | None:
        with self._sessions() as session:
            return session.scalar(select(JobRow).where(*conditions))
