"""The steps of jobs that are split among workers, as the worker that holds such a job sees them."""

from sqlalchemy import delete, func, select, update

from jobstore.database.connection import Sessions
from jobstore.database.queue import update_held
from jobstore.database.rows import JobRow, StepRow
from jobstore.files.file_store import FileStore


def steps_folder(job_id: str) -> str:
    """In the file store."""
    return f"{job_id}/steps"


class StepTable:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def add(self, job: JobRow, batch: str, steps: list[StepRow]) -> bool:
        """Unless an earlier attempt added this batch. False if the job was removed or taken over."""
        with self._sessions.begin() as session:
            if not update_held(session, job, stage=steps[0].stage):
                return False
            if not session.scalar(select(StepRow.number).filter_by(job_id=job.id, batch=batch).limit(1)):
                session.add_all(steps)
        return True

    def unfinished(self, job: JobRow, most: int) -> int:
        some = select(StepRow.number).where(StepRow.job_id == job.id, StepRow.finished.is_(None)).limit(most)
        with self._sessions() as session:
            return session.scalars(select(func.count()).select_from(some.subquery())).one()

    def first_failure(self, job: JobRow) -> StepRow | None:
        with self._sessions() as session:
            return session.scalar(select(StepRow).filter_by(job_id=job.id, status="failed").order_by(StepRow.number))

    def of_batch(self, job: JobRow, batch: str) -> list[StepRow]:
        query = select(StepRow).filter_by(job_id=job.id, batch=batch).order_by(StepRow.number)
        with self._sessions() as session:
            return list(session.scalars(query))

    def tiles(self, job_id: str) -> list[JobRow]:
        """Those of a set, or else the job itself. Empty if it was removed."""
        query = select(JobRow).where((JobRow.set_id == job_id) | (JobRow.id == job_id) & JobRow.tiles.is_(None))
        with self._sessions() as session:
            return list(session.scalars(query.order_by(JobRow.number)))

    def end_tile(self, job: JobRow, tile: JobRow, outcome: dict[str, object]) -> None:
        change = update(JobRow).where(JobRow.id == tile.id, JobRow.finished.is_(None))
        with self._sessions.begin() as session:
            session.execute(change.values(started=job.started, attempts=1, lease=job.lease, **outcome))

    def forget(self, job_id: str) -> None:
        """So that the job starts over."""
        with self._sessions.begin() as session:
            session.execute(delete(StepRow).filter_by(job_id=job_id))

    def clear_up(self, files: FileStore) -> None:
        """Remove the steps of jobs that have ended, and their files."""
        ended = select(JobRow.id).where(JobRow.id.in_(select(StepRow.job_id)), JobRow.finished.is_not(None))
        with self._sessions() as session:
            job_ids = list(session.scalars(ended))
        for job_id in job_ids:
            files.remove(steps_folder(job_id))
            self.forget(job_id)
