"""The table of resumable uploads."""

from sqlalchemy import ColumnElement, func, select, update

from jobstore.database.connection import Sessions
from jobstore.database.garbage import discard
from jobstore.database.rows import Now, UploadRow
from jobstore.settings import Settings


class UploadTable:
    def __init__(self, sessions: Sessions, settings: Settings) -> None:
        self._sessions = sessions
        self._settings = settings

    def add(self, upload: UploadRow) -> None:
        upload.expires = self._expiry()
        with self._sessions.begin() as session:
            session.add(upload)
            session.flush()
            session.refresh(upload)  # for the expiry, which the database has worked out

    def get(self, owner: str, upload_id: str) -> UploadRow | None:
        current = UploadRow.owner == owner, UploadRow.id == upload_id, UploadRow.expires > Now()
        with self._sessions() as session:
            return session.scalar(select(UploadRow).where(*current))

    def count(self, owner: str) -> int:
        with self._sessions() as session:
            return session.scalars(select(func.count()).where(UploadRow.owner == owner)).one()

    def append(self, upload: UploadRow, part: str, size: int) -> UploadRow | None:
        """None if the upload has changed or gone since it was read."""
        with self._sessions.begin() as session:
            return session.scalar(
                update(UploadRow)
                .where(UploadRow.id == upload.id, UploadRow.received == upload.received)
                .values(received=upload.received + size, parts=[*upload.parts, part], expires=self._expiry())
                .returning(UploadRow)
            )

    def remove(self, upload: UploadRow) -> bool:
        """False if it has become a job, or gone."""
        with self._sessions.begin() as session:
            return bool(discard(session, UploadRow, UploadRow.id == upload.id))

    def remove_abandoned(self) -> list[UploadRow]:
        with self._sessions.begin() as session:
            return discard(session, UploadRow, UploadRow.expires < Now())

    def _expiry(self) -> ColumnElement[float]:
        return Now() + self._settings.upload_expiry_hours * 3600
