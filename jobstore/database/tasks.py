"""The tasks of jobs that are split among workers, as the worker that holds such a job sees them."""

from sqlalchemy import delete, func, select, update

from jobstore.database.connection import Sessions
from jobstore.database.queue import update_held
from jobstore.database.rows import JobRow, TaskRow
from jobstore.files.file_store import FileStore


def tasks_folder(job_id: str) -> str:
    """The folder in the file store for the files that a job's tasks share."""
    return f"{job_id}/steps"  # as in existing file stores


class TaskTable:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def add(self, job: JobRow, batch: str, tasks: list[TaskRow]) -> bool:
        """Add a batch, unless an earlier attempt did. Returns False if the job was removed or taken over."""
        with self._sessions.begin() as session:
            if not update_held(session, job, stage=tasks[0].stage):
                return False
            if not session.scalar(select(TaskRow.number).filter_by(job_id=job.id, batch=batch).limit(1)):
                session.add_all(tasks)
        return True

    def count_unfinished(self, job: JobRow, limit: int) -> int:
        some = select(TaskRow.number).where(TaskRow.job_id == job.id, TaskRow.finished.is_(None)).limit(limit)
        with self._sessions() as session:
            return session.scalars(select(func.count()).select_from(some.subquery())).one()

    def first_failure(self, job: JobRow) -> TaskRow | None:
        with self._sessions() as session:
            return session.scalar(select(TaskRow).filter_by(job_id=job.id, status="failed").order_by(TaskRow.number))

    def of_batch(self, job: JobRow, batch: str) -> list[TaskRow]:
        query = select(TaskRow).filter_by(job_id=job.id, batch=batch).order_by(TaskRow.number)
        with self._sessions() as session:
            return list(session.scalars(query))

    def tiles(self, job_id: str) -> list[JobRow]:
        """The rows of a set's tiles, or else the job's own row. Empty if the job was removed."""
        query = select(JobRow).where((JobRow.set_id == job_id) | (JobRow.id == job_id) & JobRow.tiles.is_(None))
        with self._sessions() as session:
            return list(session.scalars(query.order_by(JobRow.number)))

    def end_tile(self, job: JobRow, tile: JobRow, outcome: dict[str, object]) -> None:
        change = update(JobRow).where(JobRow.id == tile.id, JobRow.finished.is_(None))
        with self._sessions.begin() as session:
            session.execute(change.values(started=job.started, attempts=1, lease=job.lease, **outcome))

    def forget(self, job_id: str) -> None:
        """Delete a job's tasks, so that it starts over."""
        with self._sessions.begin() as session:
            session.execute(delete(TaskRow).filter_by(job_id=job_id))

    def clear_up(self, files: FileStore) -> None:
        """Remove the tasks of jobs that have ended, and their files."""
        ended = select(JobRow.id).where(JobRow.id.in_(select(TaskRow.job_id)), JobRow.finished.is_not(None))
        with self._sessions() as session:
            job_ids = list(session.scalars(ended))
        for job_id in job_ids:
            files.remove(tasks_folder(job_id))
            self.forget(job_id)
