"""Telling a job's owner that it has ended, as Standard Webhooks describes."""

import base64
import hmac
import json
import time

import httpx

from jobstore.deliveries import claim_delivery, record_delivery
from jobstore.logs import log_job
from jobstore.outbound import outbound_client
from jobstore.rows import JobRow
from jobstore.settings import Settings
from jobstore.store import JobStore
from service.lookup import as_job
from service.submission import signing_key
from tilelabel.errors import BadOptionError


def deliver_next_webhook(store: JobStore) -> bool:
    """False if none is due."""
    if (job := claim_delivery(store.sessions)) is None:
        return False
    try:
        status = _call(job, store.settings)
        was_taken, answer = httpx.codes.is_success(status), str(status)
    except (httpx.HTTPError, BadOptionError) as error:
        was_taken, answer = False, repr(error)
    record_delivery(store.sessions, job, was_taken)
    log_job(
        job.id, "webhook delivered" if was_taken else "webhook refused", answer=answer, attempt=job.webhook_attempts
    )
    return True


def _call(row: JobRow, settings: Settings) -> int:
    """A redirect is not followed, and so counts as a refusal."""
    job, now = as_job(row).model_dump(mode="json"), str(int(time.time()))
    body = json.dumps({"type": f"job.{row.status}", "timestamp": job["finished"], "data": job})
    signature = hmac.digest(signing_key(str(row.webhook_secret)), f"{row.id}.{now}.{body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": row.id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    with (
        outbound_client(settings, timeout=15) as client,
        client.stream("POST", str(row.webhook_url), content=body, headers=headers) as response,
    ):
        return response.status_code
