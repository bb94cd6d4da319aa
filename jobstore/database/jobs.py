"""The job table, as the service uses it. Whatever takes an `owner` sees only that key's jobs."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.exc import IntegrityError

from api_schemas.job import Status
from jobstore.database.connection import Sessions
from jobstore.database.garbage import discard
from jobstore.database.rows import GarbageRow, JobRow, Now, TaskRow, UploadRow

# A job's rank is its arrival time plus a delay for its size, so later, smaller jobs may overtake it.
POINTS_PER_SECOND_YIELDED = 100_000  # makes the delay about ten times the job's own run time
MAX_YIELD_SECONDS = 3600


class JobTable:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def add(self, job: JobRow, upload_ids: Collection[str] = (), tiles: Sequence[JobRow] = ()) -> bool:
        """Queue a job, or a set of `tiles`, and make its files its own.

        False if its idempotency key is taken, or one of the uploads that it takes over is gone.
        """
        delay = MAX_YIELD_SECONDS if job.work is None else min(job.work / POINTS_PER_SECOND_YIELDED, MAX_YIELD_SECONDS)
        job.rank = Now() + float(delay)
        job.tiles = len(tiles) or None
        for tile in tiles:
            tile.set_id = job.id
            tile.owner = job.owner
            tile.options = job.options
            tile.rank = 0
        take_uploads = delete(UploadRow).where(UploadRow.id.in_(upload_ids)).returning(UploadRow.id)
        with suppress(IntegrityError), self._sessions() as session:
            if len(session.scalars(take_uploads).all()) == len(upload_ids):
                session.execute(delete(GarbageRow).where(GarbageRow.job_id.in_([row.id for row in (job, *tiles)])))
                session.add_all([job, *tiles])
                session.commit()
                return True
        return False

    def get(self, owner: str, job_id: str) -> JobRow | None:
        return self._find(JobRow.owner == owner, JobRow.id == job_id)

    def with_idempotency_key(self, owner: str, key: str | None) -> JobRow | None:
        return self._find(JobRow.owner == owner, JobRow.idempotency_key == key) if key else None

    def newest(
        self, owner: str, limit: int, before: int | None = None, conditions: Iterable[ColumnElement[bool]] = ()
    ) -> list[JobRow]:
        """The owner's jobs, newest first, without the tiles of sets."""
        own = select(JobRow).where(JobRow.owner == owner, JobRow.set_id.is_(None), *conditions)
        query = own.order_by(JobRow.number.desc()).limit(limit)
        with self._sessions() as session:
            return list(session.scalars(query if before is None else query.where(JobRow.number < before)))

    def tiles(self, job: JobRow, limit: int, skipped: int) -> list[JobRow]:
        query = select(JobRow).filter_by(set_id=job.id).order_by(JobRow.number).offset(skipped).limit(limit)
        with self._sessions() as session:
            return list(session.scalars(query))

    def count_waiting(self, owner: str) -> int:
        with self._sessions() as session:
            return session.scalars(select(func.count()).where(JobRow.owner == owner, JobRow.status == "accepted")).one()

    def count_by_status(self) -> dict[Status, tuple[int, float]]:
        """For each status in use: how many jobs have it, and the age of the oldest in seconds."""
        columns = select(JobRow.status, func.count(), Now() - func.min(JobRow.created))
        query = columns.where(JobRow.set_id.is_(None)).group_by(JobRow.status)
        with self._sessions() as session:
            return {status: (count, age) for status, count, age in session.execute(query)}

    def remove(self, job: JobRow) -> list[JobRow]:
        """Delete a job, and return its row and its tiles' rows. Its worker finds out at the next heartbeat."""
        return self._remove([job.id])

    def remove_finished(self, seconds_ago: float) -> list[JobRow]:
        """Delete and return a batch of the jobs that finished that long ago, unless their webhook is pending."""
        expired = JobRow.finished < Now() - seconds_ago, JobRow.webhook.is_distinct_from("pending")
        with self._sessions() as session:
            job_ids = session.scalars(select(JobRow.id).where(*expired, JobRow.set_id.is_(None)).limit(1000)).all()
        return self._remove(job_ids)

    def _remove(self, job_ids: Sequence[str]) -> list[JobRow]:
        with self._sessions.begin() as session:
            rows = discard(session, JobRow, JobRow.id.in_(job_ids))
            rows += discard(session, JobRow, JobRow.set_id.in_(job_ids))
            session.execute(delete(TaskRow).where(TaskRow.job_id.in_(job_ids)))
        return rows

    def _find(self, *conditions: ColumnElement[bool]) -> JobRow | None:
        with self._sessions() as session:
            return session.scalar(select(JobRow).where(*conditions))
