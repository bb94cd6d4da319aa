"""/v1/jobs"""

from typing import Annotated

from celery import Celery
from fastapi import APIRouter, BackgroundTasks, Depends, Form, Header, HTTPException, Path, Query, Request, Response

from api_schemas.job import MAX_SET_TILES, Job, JobList, Link
from api_schemas.job_files import RESULT
from api_schemas.options import PRODUCT_TYPES, RESULT_TYPES
from api_schemas.report import Report
from jobstore.database.rows import JobRow
from jobstore.logs import log_job
from jobstore.store import JobStore
from service.job_creation import queue_job, submit
from service.lookup import as_job, as_report, download_names, find_job
from service.middleware.auth_and_limits import JOBS, Owner
from service.problems import documented
from service.routes.download import send_output
from service.submission import Submission, refusing_slips
from worker.broker import wake_worker

_UNKNOWN: dict[int | str, str] = {404: "There is no such job."}
_UNFINISHED: dict[int | str, str] = {**_UNKNOWN, 409: "The job has not finished, or has failed."}
_FILE: dict[str, object] = {"content": {kind: {} for kind in (*RESULT_TYPES.values(), *PRODUCT_TYPES.values())}}
_DOWNLOAD = {200: _FILE, 206: _FILE, **documented(_UNFINISHED)}

FileKey = Annotated[str, Path(examples=["result", "dtm"])]
IdempotencyKey = Annotated[
    str | None, Header(pattern="^[ -~]{1,255}$", description="Repeating a request with it gives the same job.")
]


def announce(row: JobRow, afterwards: BackgroundTasks, celery: Celery) -> None:
    log_job(row.id, "accepted", key=row.owner, file=row.filename)
    afterwards.add_task(wake_worker, celery)


def accepted(row: JobRow, response: Response, afterwards: BackgroundTasks, celery: Celery) -> Job:
    announce(row, afterwards, celery)
    response.headers["Location"] = f"{JOBS}/{row.id}"
    return as_job(row)


def remove_job(store: JobStore, row: JobRow, afterwards: BackgroundTasks) -> None:
    if row.set_id:
        raise HTTPException(409, f"the job is a tile of a set, which is deleted as a whole: {JOBS}/{row.set_id}")
    for tile in store.jobs.remove(row)[1:]:
        afterwards.add_task(store.files.remove, tile.id)
    store.files.remove(row.id)
    log_job(row.id, "deleted", key=row.owner)


def job_routes(store: JobStore, celery: Celery) -> APIRouter:
    router = APIRouter(prefix=JOBS, tags=["jobs"])

    def existing(owner: Owner, job_id: str) -> JobRow:
        return find_job(store, owner, job_id)

    def successful(row: Annotated[JobRow, Depends(existing)]) -> JobRow:
        if row.status == "failed":
            raise HTTPException(409, f"the job failed: {row.error}")
        if row.status != "successful":
            raise HTTPException(409, f"the job is still {row.status}, at {row.progress}%", {"Retry-After": "1"})
        return row

    @router.post(
        "",
        status_code=202,
        dependencies=[Depends(refusing_slips())],
        responses=documented({413: "The upload is too large.", 422: "A file or an option cannot be used."}),
    )
    def create_job(
        form: Annotated[Submission, Form(media_type="multipart/form-data")],
        owner: Owner,
        response: Response,
        afterwards: BackgroundTasks,
        idempotency_key: IdempotencyKey = None,
    ) -> Job:
        """Send a tile to be labelled, then poll the `Location` of the answer."""
        row = submit(form, owner, idempotency_key, store, queue_job)
        return accepted(row, response, afterwards, celery)

    @router.get("")
    def list_jobs(
        owner: Owner,
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
        before: Annotated[int | None, Query(ge=1, le=2**53, description="Set by a page's `next` link.")] = None,
    ) -> JobList:
        """Your jobs, newest first."""
        rows = store.jobs.newest(owner, limit + 1, before)
        more = [Link(rel="next", href=f"{JOBS}?limit={limit}&before={rows[limit - 1].number}")] if rows[limit:] else []
        return JobList(jobs=[as_job(row) for row in rows[:limit]], links=more)

    @router.get("/{job_id}", responses=documented(_UNKNOWN))
    async def get_job(row: Annotated[JobRow, Depends(existing)]) -> Job:
        """A job's status and progress."""
        return as_job(row)

    @router.get("/{job_id}/tiles", responses=documented(_UNKNOWN))
    def list_tiles(
        row: Annotated[JobRow, Depends(existing)],
        limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
        offset: Annotated[int, Query(ge=0, le=MAX_SET_TILES)] = 0,
    ) -> JobList:
        """A set's tiles, in the order given. Each is a job, whose result is there as soon as it is successful."""
        following = Link(rel="next", href=f"{JOBS}/{row.id}/tiles?limit={limit}&offset={offset + limit}")
        tiles = [as_job(tile) for tile in store.jobs.tiles(row, limit, offset)]
        return JobList(jobs=tiles, links=[following] if offset + limit < (row.tiles or 0) else [])

    @router.delete("/{job_id}", responses=documented(_UNKNOWN))
    def delete_job(row: Annotated[JobRow, Depends(existing)], afterwards: BackgroundTasks) -> Job:
        """Cancel a job if it is unfinished, and remove it with its files."""
        remove_job(store, row, afterwards)
        return as_job(row).model_copy(update={"status": "dismissed", "stage": None, "links": []})

    @router.get("/{job_id}/result", response_class=Response, responses=_DOWNLOAD)
    def get_result(request: Request, row: Annotated[JobRow, Depends(successful)]) -> Response:
        """The labelled file. Range requests work."""
        if row.tiles:
            raise HTTPException(404, f"the job is a set, whose tiles have the results: {JOBS}/{row.id}/tiles")
        return send_output(request, row, RESULT, store.files)

    @router.get("/{job_id}/products/{key}", response_class=Response, responses=_DOWNLOAD)
    def get_product(request: Request, row: Annotated[JobRow, Depends(successful)], key: FileKey) -> Response:
        """A product by its key, or any of the job's files by its name, as the STAC item links them. Ranges work."""
        for known, name in download_names(row).items():
            if key in (known, name):
                return send_output(request, row, known, store.files)
        raise HTTPException(404, f"the job made no {key!r}: its `products` were {row.options['products'] or 'none'}")

    @router.get("/{job_id}/metrics", responses=documented(_UNFINISHED))
    def get_metrics(row: Annotated[JobRow, Depends(successful)]) -> Report:
        """Points and mean confidence per class, and scores if the job had reference labels."""
        return as_report(row)

    return router
