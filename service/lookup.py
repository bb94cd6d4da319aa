"""Finding a caller's job or upload by its id. One that belongs to another API key gives 404, as an unknown id does."""

import re

from fastapi import HTTPException

from jobstore.database.rows import JobRow, UploadRow
from jobstore.store import JobStore

_ID_PATTERN = re.compile("[0-9a-f]{32}")  # checked first, since PostgreSQL raises on some text, such as NUL


def find_job(store: JobStore, owner: str, job_id: str) -> JobRow:
    row = store.jobs.get(owner, job_id) if _ID_PATTERN.fullmatch(job_id) else None
    if row is None:
        raise HTTPException(404, f"there is no job {job_id!r}")
    return row


def find_upload(store: JobStore, owner: str, upload_id: str) -> UploadRow:
    row = store.uploads.get(owner, upload_id) if _ID_PATTERN.fullmatch(upload_id) else None
    if row is None:
        raise HTTPException(404, f"there is no upload {upload_id!r}: it may have expired, or become a job")
    return row


def find_finished_upload(store: JobStore, owner: str, id_or_url: str) -> UploadRow:
    upload = find_upload(store, owner, id_from_url(id_or_url))
    if upload.received < upload.length:
        raise HTTPException(409, f"the upload has only {upload.received:,} of its {upload.length:,} bytes")
    return upload


def id_from_url(id_or_url: str) -> str:
    """The last segment of a URL. A bare id is returned as it is."""
    return id_or_url.rpartition("/")[2]
