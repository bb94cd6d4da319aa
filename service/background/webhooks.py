"""Delivering webhooks: signed events as in Standard Webhooks for /v1 jobs, and callbacks for OGC subscribers."""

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
from service.forms import signing_key
from service.job_documents import as_job
from service.routes.ogc.documents import subscriber_callback
from tilelabel.errors import BadOptionError

_TIMEOUT_SECONDS = 15


def deliver_next_webhook(store: JobStore) -> bool:
    """Make one attempt at one webhook. Returns False if none is due."""
    job = claim_delivery(store.sessions)
    if job is None:
        return False
    if job.ogc_request:
        url, message = subscriber_callback(job)
    else:
        url = job.webhook_url
        message = _event(job)
    if url is None:  # the subscriber gave no URL for this status
        record_delivery(store.sessions, job, was_delivered=True)
        return True

    try:
        status = _post(job, url, json.dumps(message), store.settings)
        was_delivered = httpx.codes.is_success(status)
        answer = str(status)
    except (httpx.HTTPError, BadOptionError) as error:
        was_delivered = False
        answer = repr(error)
    record_delivery(store.sessions, job, was_delivered)
    event = "webhook delivered" if was_delivered else "webhook refused"
    log_job(job.id, event, answer=answer, attempt=job.webhook_attempts)
    return True


def _event(row: JobRow) -> dict[str, Any]:
    job = as_job(row).model_dump(mode="json")
    return {"type": f"job.{row.status}", "timestamp": job["finished"], "data": job}


def _post(row: JobRow, url: str, body: str, settings: Settings) -> int:
    """Send the body, and return the response's status. A redirect is not followed, and so counts as a failure."""
    headers = {"content-type": "application/json"}
    if row.webhook_secret:
        headers |= _signature_headers(row.id, body, row.webhook_secret)
    with (
        outbound_client(settings, timeout=_TIMEOUT_SECONDS) as client,
        client.stream("POST", url, content=body, headers=headers) as response,
    ):
        return response.status_code


def _signature_headers(message_id: str, body: str, secret: str) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signed_content = f"{message_id}.{timestamp}.{body}".encode()
    signature = hmac.digest(signing_key(secret), signed_content, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
