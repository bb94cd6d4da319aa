"""Jobs and their steps, resumable uploads, API keys and files to remove."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, String, UniqueConstraint, text

revision = "0001"
down_revision = None


def _leased() -> list[Column[Any]]:
    return [
        Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("status", String, nullable=False),
        Column("attempts", BigInteger, nullable=False),
        Column("lease", String),
        Column("held_until", Double, nullable=False),
        Column("stage", String),
        Column("progress", BigInteger, nullable=False),
        Column("error", String),
        Column("error_type", String),
        Column("started", Double),
        Column("finished", Double),
        Column("forgiven", BigInteger, nullable=False),
    ]


def upgrade() -> None:
    op.create_table(
        "jobs",
        *_leased(),
        Column("id", String, nullable=False, unique=True),
        Column("owner", String, nullable=False),
        Column("idempotency_key", String),
        Column("fingerprint", String),
        Column("filename", String, nullable=False),
        Column("parts", JSON, nullable=False),
        Column("url", String),
        Column("reference_filename", String),
        Column("reference_parts", JSON, nullable=False),
        Column("reference_url", String),
        Column("options", JSON, nullable=False),
        Column("work", BigInteger),
        Column("rank", Double, nullable=False),
        Column("tiles", BigInteger),
        Column("separately", Boolean, nullable=False),
        Column("set_id", String),
        Column("output_format", String),
        Column("report", JSON),
        Column("created", Double, nullable=False),
        Column("webhook", String, index=True),
        Column("webhook_url", String),
        Column("webhook_secret", String),
        Column("webhook_attempts", BigInteger, nullable=False),
        Column("webhook_due", Double, nullable=False),
        Column("webhook_progress", BigInteger),
        Column("ogc_request", JSON),
        UniqueConstraint("owner", "idempotency_key", name="uq_jobs_idempotency"),
    )
    unfinished, queued = text("finished IS NULL"), text("finished IS NULL AND set_id IS NULL")
    in_a_set = text("set_id IS NOT NULL")
    op.create_index("ix_jobs_set", "jobs", ["set_id", "number"], sqlite_where=in_a_set, postgresql_where=in_a_set)
    op.create_index("ix_jobs_queue", "jobs", ["rank", "number"], sqlite_where=queued, postgresql_where=queued)
    op.create_index("ix_jobs_status", "jobs", ["status", "owner"])
    op.create_index("ix_jobs_owner", "jobs", ["owner", "number"])
    op.create_table(
        "steps",
        *_leased(),
        Column("job_id", String, nullable=False),
        Column("batch", String, nullable=False),
        Column("share", Double, nullable=False),
        Column("order", String, nullable=False),
        Column("answer", String),
    )
    op.create_index(
        "ix_steps_queue", "steps", ["job_id", "number"], sqlite_where=unfinished, postgresql_where=unfinished
    )
    op.create_index("ix_steps_status", "steps", ["status"])
    op.create_index("ix_steps_job", "steps", ["job_id", "batch"])
    op.create_table(
        "uploads",
        Column("id", String, primary_key=True),
        Column("owner", String, nullable=False),
        Column("filename", String, nullable=False),
        Column("tus_metadata", String, nullable=False),
        Column("length", BigInteger, nullable=False),
        Column("received", BigInteger, nullable=False),
        Column("parts", JSON, nullable=False),
        Column("expires", Double, nullable=False),
    )
    op.create_table(
        "api_keys",
        Column("name", String, primary_key=True),
        Column("digest", String, unique=True),
        Column("created", Double, nullable=False),
    )
    op.create_table("garbage", Column("job_id", String, primary_key=True), Column("due", Double, nullable=False))
