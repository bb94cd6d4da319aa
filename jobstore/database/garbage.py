"""Removing files so that a crash at any moment leaves none behind for good."""

from typing import TypeVar

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from jobstore.database.connection import Sessions
from jobstore.database.rows import GarbageRow, JobRow, Now, UploadRow
from jobstore.files.file_store import FileStore

GRACE_SECONDS = 6 * 3600  # longer than anyone may still be storing a file

Row = TypeVar("Row", JobRow, UploadRow)


def discard(session: Session, table: type[Row], *conditions: ColumnElement[bool]) -> list[Row]:
    """Delete and return rows. The caller removes their files, and a garbage row covers a crash or a late write."""
    rows = list(session.scalars(delete(table).where(*conditions).returning(table)))
    for row in rows:
        session.merge(GarbageRow(job_id=row.id, due=Now() + GRACE_SECONDS))
    return rows


def remove_unless_claimed(sessions: Sessions, job_id: str) -> None:
    """Schedule a new job's files for removal, before storing them. Adding the job cancels that."""
    with sessions.begin() as session:
        session.add(GarbageRow(job_id=job_id, due=Now() + GRACE_SECONDS))


def collect_garbage(sessions: Sessions, files: FileStore) -> None:
    with sessions() as session:
        due = list(session.scalars(select(GarbageRow.job_id).where(GarbageRow.due < Now()).limit(1000)))
    for job_id in due:
        files.remove(job_id)
        with sessions.begin() as session:
            session.execute(delete(GarbageRow).where(GarbageRow.job_id == job_id))
