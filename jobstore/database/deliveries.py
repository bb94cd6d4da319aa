"""Which webhooks are due. A finished job's row is its own outbox, so no crash can lose a call."""

from sqlalchemy import select, update

from api_schemas.job import Delivery
from jobstore.database.connection import Sessions
from jobstore.database.rows import JobRow, Now

MAX_DELIVERIES = 17  # with pauses that double from a second, they span 18 hours
_HOLD_SECONDS = 60  # how long a claimed delivery is left to its sender
_PROGRESS_STEP = 10  # percent between two callbacks about progress


def claim_delivery(sessions: Sessions) -> JobRow | None:
    has_progressed = (JobRow.status == "running") & (JobRow.progress >= JobRow.webhook_progress)
    has_news = JobRow.finished.is_not(None) | has_progressed
    due = JobRow.webhook == "pending", has_news, JobRow.webhook_due < Now()
    with sessions.begin() as session:
        number = session.scalar(select(JobRow.number).where(*due).order_by(JobRow.webhook_due).limit(1))
        if number is None:
            return None
        return session.scalar(
            update(JobRow)
            .where(JobRow.number == number, *due)
            .values(webhook_attempts=JobRow.webhook_attempts + 1, webhook_due=Now() + _HOLD_SECONDS)
            .returning(JobRow)
        )


def record_delivery(sessions: Sessions, job: JobRow, was_delivered: bool) -> None:
    change = update(JobRow).where(JobRow.id == job.id)
    if job.finished is None:  # news of progress goes stale, so it is not repeated
        change = change.values(webhook_progress=job.progress + _PROGRESS_STEP, webhook_attempts=0, webhook_due=0)
    elif was_delivered or job.webhook_attempts >= MAX_DELIVERIES:
        outcome: Delivery = "delivered" if was_delivered else "failed"
        change = change.values(webhook=outcome, webhook_secret=None)
    else:
        change = change.values(webhook_due=Now() + 2.0 ** (job.webhook_attempts - 1))
    with sessions.begin() as session:
        session.execute(change)
