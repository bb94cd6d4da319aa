"""From an id to a row, and from that to what its owner is shown. Another key's id is as unknown as a wrong one."""

import re
from pathlib import PurePosixPath

from fastapi import HTTPException

from api_schemas.job import Job, Link
from api_schemas.job_files import RESULT, file_names
from api_schemas.report import Report
from jobstore.database.rows import JobRow, UploadRow
from jobstore.store import JobStore
from service.middleware.auth_and_limits import JOBS

_is_id = re.compile("[0-9a-f]{32}").fullmatch  # PostgreSQL would raise on some text


def find_job(store: JobStore, owner: str, job_id: str) -> JobRow:
    if _is_id(job_id) and (row := store.jobs.get(owner, job_id)):
        return row
    raise HTTPException(404, f"there is no job {job_id!r}")


def find_upload(store: JobStore, owner: str, upload_id: str) -> UploadRow:
    if _is_id(upload_id) and (row := store.uploads.get(owner, upload_id)):
        return row
    raise HTTPException(404, f"there is no upload {upload_id!r}: it may have expired, or become a job")


def download_names(row: JobRow) -> dict[str, str]:
    """Of a successful job's result and products, by key."""
    if row.tiles:
        return {}
    stem = PurePosixPath(row.filename).stem.removesuffix(".copc")
    return file_names(f"{stem}.labelled", row.output_format or "las", row.report["products"] if row.report else [])


def as_report(row: JobRow) -> Report:
    """Of a successful job, with its products named as they are downloaded."""
    products = {key: name for key, name in download_names(row).items() if key != RESULT}
    return Report.model_validate(row.report).model_copy(update={"products": products})


def output_paths(row: JobRow) -> dict[str, str]:
    """Where the service has the result, the metrics and each product. Empty unless the job is successful."""
    if row.status != "successful":
        return {}
    files = {key: key if key == RESULT else f"products/{key}" for key in download_names(row)}
    parts = sorted((files | {"metrics": "metrics"}).items(), key=lambda item: item[1] != item[0])
    return {key: f"{JOBS}/{row.id}/{part}" for key, part in parts}


def as_job(row: JobRow) -> Job:
    links = [Link(rel="self", href=f"{JOBS}/{row.id}")]
    links += [Link(rel=key, href=path) for key, path in output_paths(row).items()]
    links += [Link(rel="tiles", href=f"{JOBS}/{row.id}/tiles")] if row.tiles else []
    links += [Link(rel="set", href=f"{JOBS}/{row.set_id}")] if row.set_id else []
    derived = {"warnings": row.report["warnings"] if row.report else [], "links": links}
    if row.error and row.status != "failed":  # why it waits for another try
        derived |= {"warnings": [row.error], "error": None}
    return Job.model_validate({name: getattr(row, name) for name in Job.model_fields.keys() - derived.keys()} | derived)
