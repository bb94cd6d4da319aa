"""Telling a job's owner of it, as Standard Webhooks describes, or as an OGC subscriber expects."""

import base64
import hmac
import json
import time
from typing import Any

import httpx

from jobstore.database.deliveries import claim_delivery, record_delivery
from jobstore.database.rows import JobRow
from jobstore.logs import log_job
from jobstore.outbound import outbound_client
from jobstore.settings import Settings
from jobstore.store import JobStore
from service.lookup import as_job
from service.routes.ogc.documents import callback
from service.submission import signing_key
from tilelabel.errors import BadOptionError


def deliver_next_webhook(store: JobStore) -> bool:
    """False if none is due."""
    if (job := claim_delivery(store.sessions)) is None:
        return False
    url, message = callback(job) if job.ogc_request else (job.webhook_url, _event(job))
    if url is None:  # the subscriber has no use for this outcome
        record_delivery(store.sessions, job, was_taken=True)
        return True
    try:
        status = _call(job, url, json.dumps(message), store.settings)
        was_taken, answer = httpx.codes.is_success(status), str(status)
    except (httpx.HTTPError, BadOptionError) as error:
        was_taken, answer = False, repr(error)
    record_delivery(store.sessions, job, was_taken)
    log_job(
        job.id, "webhook delivered" if was_taken else "webhook refused", answer=answer, attempt=job.webhook_attempts
    )
    return True


def _event(row: JobRow) -> dict[str, Any]:
    job = as_job(row).model_dump(mode="json")
    return {"type": f"job.{row.status}", "timestamp": job["finished"], "data": job}


def _call(row: JobRow, url: str, body: str, settings: Settings) -> int:
    """A redirect is not followed, and so counts as a refusal."""
    now = str(int(time.time()))
    headers = {"content-type": "application/json"}
    if row.webhook_secret:
        signature = hmac.digest(signing_key(row.webhook_secret), f"{row.id}.{now}.{body}".encode(), "sha256")
        signed = f"v1,{base64.b64encode(signature).decode()}"
        headers |= {"webhook-id": row.id, "webhook-timestamp": now, "webhook-signature": signed}
    with (
        outbound_client(settings, timeout=15) as client,
        client.stream("POST", url, content=body, headers=headers) as response,
    ):
        return response.status_code
