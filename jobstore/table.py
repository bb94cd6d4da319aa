"""The job table: the one record of what is to do, who is doing it, and how it ended."""

import time
from typing import Any

from sqlalchemy import JSON, URL, ColumnElement, Double, String, and_, create_engine, delete, or_, select, update
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker
from sqlalchemy.schema import CreateIndex, CreateTable

from api_schemas.job import JobOptions, Status
from api_schemas.options import FileFormat
from api_schemas.report import Report, Stage
from jobstore.settings import Settings
from tilelabel.errors import BadFileError


class _Base(DeclarativeBase):
    pass


class JobRow(_Base):
    """Times are seconds since 1970."""

    __tablename__ = "jobs"

    number: Mapped[int] = mapped_column(primary_key=True)  # order of arrival
    id: Mapped[str] = mapped_column(unique=True)
    filename: Mapped[str]
    reference_filename: Mapped[str | None]
    options: Mapped[dict[str, Any]] = mapped_column(JSON)
    output_format: Mapped[FileFormat] = mapped_column(String)
    status: Mapped[Status] = mapped_column(String, default="accepted", index=True)
    stage: Mapped[Stage | None] = mapped_column(String)
    progress: Mapped[int] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)
    lease_until: Mapped[float] = mapped_column(Double, default=0)
    report: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    error: Mapped[str | None]
    created: Mapped[float] = mapped_column(Double, default=time.time)
    started: Mapped[float | None] = mapped_column(Double)
    finished: Mapped[float | None] = mapped_column(Double)


class JobTable:
    """A worker's updates count only while it holds the job's latest attempt."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        url = URL.create("sqlite", database=str(settings.make_data_dir() / "jobs.sqlite"))
        self._engine = create_engine(url, connect_args={"timeout": 30})
        self._sessions = sessionmaker(self._engine, expire_on_commit=False)
        try:
            self._create_schema()
        except DatabaseError as error:
            raise BadFileError(f"the job table {url.database} cannot be used: {error.orig}") from error

    def _create_schema(self) -> None:
        """Unlike `create_all`, this is safe when the service and a worker start together."""
        with self._engine.begin() as connection:
            for table in _Base.metadata.sorted_tables:
                connection.execute(CreateTable(table, if_not_exists=True))
                for index in table.indexes:
                    connection.execute(CreateIndex(index, if_not_exists=True))

    def close(self) -> None:
        self._engine.dispose()

    def add(
        self, job_id: str, filename: str, reference_filename: str | None, options: JobOptions, output_format: FileFormat
    ) -> JobRow:
        row = JobRow(
            id=job_id,
            filename=filename,
            reference_filename=reference_filename,
            options=options.model_dump(mode="json"),
            output_format=output_format,
        )
        with self._sessions.begin() as session:
            session.add(row)
        return row

    def get(self, job_id: str) -> JobRow | None:
        with self._sessions() as session:
            return session.scalar(select(JobRow).where(JobRow.id == job_id))

    def newest(self, limit: int, before: int | None = None) -> list[JobRow]:
        query = select(JobRow).order_by(JobRow.number.desc()).limit(limit)
        with self._sessions() as session:
            return list(session.scalars(query if before is None else query.where(JobRow.number < before)))

    def remove(self, job_id: str) -> JobRow | None:
        """A worker that holds the job finds out at its next heartbeat."""
        with self._sessions.begin() as session:
            return session.scalar(delete(JobRow).where(JobRow.id == job_id).returning(JobRow))

    def has_work(self) -> bool:
        with self._sessions() as session:
            return session.scalar(select(JobRow.number).where(_claimable()).limit(1)) is not None

    def claim(self) -> JobRow | None:
        """Take the oldest job that is waiting, or whose worker has gone silent."""
        attempts = self._settings.max_attempts
        error = f"the worker died on this job in {attempts} attempts: the file may be damaged, or need more memory"
        oldest = select(JobRow.number).where(_claimable()).order_by(JobRow.number).limit(1).scalar_subquery()
        with self._sessions.begin() as session:
            session.execute(
                update(JobRow)
                .where(_abandoned(), JobRow.attempts >= attempts)
                .values(status="failed", error=error, stage=None, finished=time.time())
            )
            return session.scalar(
                update(JobRow)
                .where(JobRow.number == oldest, _claimable())
                .values(status="running", stage="inspect", progress=0, attempts=JobRow.attempts + 1)
                .values(started=time.time(), lease_until=self._lease_end())
                .returning(JobRow)
            )

    def heartbeat(self, job: JobRow, stage: Stage, progress: int) -> bool:
        """False if the job was removed, or taken over."""
        return self._update_held(job, stage=stage, progress=progress, lease_until=self._lease_end())

    def succeed(self, job: JobRow, report: Report) -> None:
        self._finish(job, status="successful", progress=100, report=report.model_dump(mode="json"))

    def fail(self, job: JobRow, error: str) -> None:
        self._finish(job, status="failed", error=error)

    def release(self, job: JobRow) -> None:
        """Hand a job back unfinished, at no cost in attempts."""
        self._update_held(job, status="accepted", stage=None, progress=0, started=None, attempts=job.attempts - 1)

    def _finish(self, job: JobRow, **values: object) -> None:
        self._update_held(job, stage=None, finished=time.time(), **values)

    def _update_held(self, job: JobRow, **values: object) -> bool:
        held = and_(JobRow.id == job.id, JobRow.status == "running", JobRow.attempts == job.attempts)
        with self._sessions.begin() as session:
            return session.scalar(update(JobRow).where(held).values(**values).returning(JobRow.number)) is not None

    def _lease_end(self) -> float:
        return time.time() + self._settings.lease_seconds


def _abandoned() -> ColumnElement[bool]:
    return and_(JobRow.status == "running", JobRow.lease_until < time.time())


def _claimable() -> ColumnElement[bool]:
    return or_(JobRow.status == "accepted", _abandoned())
