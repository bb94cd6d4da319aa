"""The tables. Times are seconds since 1970 by the database's clock, so machines need not agree on the time."""

from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, Index, Integer, String, UniqueConstraint, text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
from sqlalchemy.sql.functions import FunctionElement

from api_schemas.job import Delivery, Status
from api_schemas.options import OutputFormat
from api_schemas.report import Stage

NO_KEY = ""  # the owner of whatever is made while the service asks for no keys
_UNFINISHED = text("finished IS NULL")
_QUEUED = text("finished IS NULL AND set_id IS NULL")
_IN_A_SET = text("set_id IS NOT NULL")


class Now(FunctionElement[float]):
    """The SQL expression for the present time."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: object, **__: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: object, **__: object) -> str:
    return "date_part('epoch', statement_timestamp())"


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {float: Double, int: BigInteger, dict[str, Any]: JSON, list[str]: JSON}
    __mapper_args__ = {"eager_defaults": True}  # noqa: RUF012


class Leased(Base):
    """The columns of a job or a task that one worker at a time holds under a lease."""

    __abstract__ = True

    number: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)  # by arrival
    status: Mapped[Status] = mapped_column(String, default="accepted")
    attempts: Mapped[int] = mapped_column(default=0)
    uncounted_attempts: Mapped[int] = mapped_column("forgiven", default=0)  # those that `max_attempts` leaves out
    lease: Mapped[str | None]  # a token that only the latest claimant has
    held_until: Mapped[float] = mapped_column(default=0)  # the end of a lease, or of the pause before a retry
    stage: Mapped[Stage | None] = mapped_column(String)
    progress: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]  # why it failed, or why it waits for a retry
    error_type: Mapped[str | None]  # the class of TilelabelError with which it failed, if any
    started: Mapped[float | None]
    finished: Mapped[float | None]


class JobRow(Leased):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("owner", "idempotency_key", name="uq_jobs_idempotency"),
        Index("ix_jobs_queue", "rank", "number", sqlite_where=_QUEUED, postgresql_where=_QUEUED),
        Index("ix_jobs_set", "set_id", "number", sqlite_where=_IN_A_SET, postgresql_where=_IN_A_SET),
        Index("ix_jobs_status", "status", "owner"),
        Index("ix_jobs_owner", "owner", "number"),
    )

    id: Mapped[str] = mapped_column(unique=True)
    owner: Mapped[str]
    idempotency_key: Mapped[str | None]
    fingerprint: Mapped[str | None]  # of the request that came with that key

    filename: Mapped[str]
    parts: Mapped[list[str]] = mapped_column(default=list)  # the stored files that, end to end, are the input
    url: Mapped[str | None]  # of the input, if it has no parts
    reference_filename: Mapped[str | None]
    reference_parts: Mapped[list[str]] = mapped_column(default=list)
    reference_url: Mapped[str | None]
    options: Mapped[dict[str, Any]]
    work: Mapped[int | None]  # points times passes, if known
    rank: Mapped[float]  # the lowest is claimed first

    tiles: Mapped[int | None]  # how many, if it is a set, which has no input or result of its own
    separately: Mapped[bool] = mapped_column(default=False)
    set_id: Mapped[str | None]  # if it is a tile of one, and so is never claimed itself

    output_format: Mapped[OutputFormat | None] = mapped_column(String)
    report: Mapped[dict[str, Any] | None]
    created: Mapped[float] = mapped_column(default=Now())

    webhook: Mapped[Delivery | None] = mapped_column(String, index=True)
    webhook_url: Mapped[str | None]
    webhook_secret: Mapped[str | None]
    webhook_attempts: Mapped[int] = mapped_column(default=0)
    webhook_due: Mapped[float] = mapped_column(default=0)
    webhook_progress: Mapped[int | None]  # the progress that is next worth a call, if such calls were asked for
    ogc_request: Mapped[dict[str, Any] | None]  # the outputs and callbacks that an OGC client asked for

    @property
    def job_id(self) -> str:
        return self.id


class TaskRow(Leased):
    """A part of a split job, which any worker may run. It is kept until the job ends."""

    __tablename__ = "steps"  # as in existing databases
    __table_args__ = (
        Index("ix_steps_queue", "job_id", "number", sqlite_where=_UNFINISHED, postgresql_where=_UNFINISHED),
        Index("ix_steps_status", "status"),
        Index("ix_steps_job", "job_id", "batch"),
    )

    job_id: Mapped[str]
    batch: Mapped[str]  # names a group of tasks that may run at once
    share: Mapped[float]  # of the job, in percent
    task_json: Mapped[str] = mapped_column("order")  # emptied once there is a result
    result_json: Mapped[str | None] = mapped_column("answer")


class UploadRow(Base):
    """A resumable upload. The job that is made from it takes over its id, and so its files."""

    __tablename__ = "uploads"

    id: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str]
    filename: Mapped[str]
    tus_metadata: Mapped[str]
    length: Mapped[int]
    received: Mapped[int] = mapped_column(default=0)
    parts: Mapped[list[str]] = mapped_column(default=list)
    expires: Mapped[float]


class KeyRow(Base):
    __tablename__ = "api_keys"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str | None] = mapped_column(unique=True)  # None once revoked
    created: Mapped[float] = mapped_column(default=Now())


class GarbageRow(Base):
    """Files to remove. Only those named here ever are, so a wrong or restored database destroys no result."""

    __tablename__ = "garbage"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    due: Mapped[float]
