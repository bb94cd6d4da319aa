"""/v1/jobs"""

from pathlib import PurePosixPath
from typing import Annotated

from celery import Celery
from fastapi import APIRouter, BackgroundTasks, Depends, Form, HTTPException, Query, Response
from fastapi.responses import FileResponse

from api_schemas.job import Job, JobList, Link
from api_schemas.report import Report
from jobstore.files import JobFiles
from jobstore.settings import Settings
from jobstore.table import JobRow, JobTable
from service.problems import documented
from service.submission import Submission, refuse_slips, submit
from worker.broker import wake_worker

PREFIX = "/v1/jobs"
MEDIA_TYPES = {"las": "application/vnd.las", "laz": "application/vnd.laszip", "ply": "application/octet-stream"}
_UNKNOWN: dict[int | str, str] = {404: "There is no such job."}
_UNFINISHED: dict[int | str, str] = {**_UNKNOWN, 409: "The job has not finished, or has failed."}


def job_routes(settings: Settings, table: JobTable, celery: Celery) -> APIRouter:
    router = APIRouter(prefix=PREFIX, tags=["jobs"])

    def existing(job_id: str) -> JobRow:
        return _found(table.get(job_id), job_id)

    def successful(job_id: str) -> JobRow:
        row = existing(job_id)
        if row.status == "failed":
            raise HTTPException(409, f"the job failed: {row.error}")
        if row.status != "successful":
            raise HTTPException(409, f"the job is still {row.status}, at {row.progress}%", {"Retry-After": "1"})
        return row

    @router.post(
        "",
        status_code=202,
        dependencies=[Depends(refuse_slips)],
        responses=documented({413: "The upload is too large.", 422: "A file or an option cannot be used."}),
    )
    def create_job(
        form: Annotated[Submission, Form(media_type="multipart/form-data")],
        response: Response,
        afterwards: BackgroundTasks,
    ) -> Job:
        """Upload a tile to be labelled, then poll the `Location` of the answer."""
        row = submit(form, settings, table)
        afterwards.add_task(wake_worker, celery)
        response.headers["Location"] = f"{PREFIX}/{row.id}"
        return _as_job(row)

    @router.get("")
    def list_jobs(
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
        before: Annotated[int | None, Query(ge=1, lt=2**63, description="Set by a page's `next` link.")] = None,
    ) -> JobList:
        """Jobs, newest first."""
        rows = table.newest(limit + 1, before)
        more = (
            [Link(rel="next", href=f"{PREFIX}?limit={limit}&before={rows[limit - 1].number}")] if rows[limit:] else []
        )
        return JobList(jobs=[_as_job(row) for row in rows[:limit]], links=more)

    @router.get("/{job_id}", responses=documented(_UNKNOWN))
    def get_job(row: Annotated[JobRow, Depends(existing)]) -> Job:
        """A job's status and progress."""
        return _as_job(row)

    @router.delete("/{job_id}", responses=documented(_UNKNOWN))
    def delete_job(job_id: str) -> Job:
        """Cancel a job if it is unfinished, and remove it with its files."""
        row = _found(table.remove(job_id), job_id)
        JobFiles.of(settings, row.id).remove()
        return _as_job(row).model_copy(update={"status": "dismissed", "stage": None, "links": []})

    @router.head("/{job_id}/result", include_in_schema=False)
    @router.get(
        "/{job_id}/result",
        response_class=FileResponse,
        responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}, **documented(_UNFINISHED)},
    )
    def get_result(row: Annotated[JobRow, Depends(successful)]) -> FileResponse:
        """The labelled file. Range requests work."""
        return FileResponse(
            JobFiles.of(settings, row.id).result(row.output_format),
            media_type=MEDIA_TYPES[row.output_format],
            filename=f"{PurePosixPath(row.filename).stem}.labelled.{row.output_format}",
        )

    @router.get("/{job_id}/metrics", responses=documented(_UNFINISHED))
    def get_metrics(row: Annotated[JobRow, Depends(successful)]) -> Report:
        """Points and mean confidence per class, and scores if the job had reference labels."""
        return Report.model_validate(row.report)

    return router


def _found(row: JobRow | None, job_id: str) -> JobRow:
    if row is None:
        raise HTTPException(404, f"there is no job {job_id!r}")
    return row


def _as_job(row: JobRow) -> Job:
    links = [Link(rel="self", href=f"{PREFIX}/{row.id}")]
    if row.status == "successful":
        links += [Link(rel=part, href=f"{PREFIX}/{row.id}/{part}") for part in ("result", "metrics")]
    derived = {"warnings": row.report["warnings"] if row.report else [], "links": links}
    return Job.model_validate({name: getattr(row, name) for name in Job.model_fields.keys() - derived.keys()} | derived)
