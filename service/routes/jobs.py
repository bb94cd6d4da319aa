"""/v1/jobs: creating, listing and deleting jobs, and downloading their files."""

from typing import Annotated

from celery import Celery
from fastapi import APIRouter, BackgroundTasks, Depends, Form, Header, HTTPException, Path, Query, Request, Response

from api_schemas.job import MAX_JOB_NUMBER, MAX_SET_TILES, Job, JobList, Link
from api_schemas.job_files import RESULT
from api_schemas.options import PRODUCT_TYPES, RESULT_TYPES
from api_schemas.report import Report
from jobstore.database.rows import JobRow
from jobstore.logs import log_job
from jobstore.store import JobStore
from service.forms import Submission, reject_form_mistakes
from service.job_creation import queue_job, submit
from service.job_documents import as_job, as_report, download_names
from service.lookup import find_job
from service.middleware.auth_and_limits import Owner
from service.paths import JOBS
from service.problems import RETRY_WHEN_UNFINISHED, error_responses
from service.routes.download import send_output
from worker.broker import wake_worker

_MAX_PAGE_SIZE = 1000  # jobs

# Responses for the OpenAPI document.
_UNKNOWN_JOB: dict[int | str, str] = {404: "There is no such job."}
_UNFINISHED_JOB: dict[int | str, str] = {**_UNKNOWN_JOB, 409: "The job has not finished, or has failed."}
_MEDIA_TYPES = (*RESULT_TYPES.values(), *PRODUCT_TYPES.values())
_FILE: dict[str, object] = {"content": {media_type: {} for media_type in _MEDIA_TYPES}}
_DOWNLOAD_RESPONSES = {200: _FILE, 206: _FILE, **error_responses(_UNFINISHED_JOB)}

FileKey = Annotated[str, Path(examples=["result", "dtm"])]
IdempotencyKey = Annotated[
    str | None, Header(pattern="^[ -~]{1,255}$", description="Repeating a request with it gives the same job.")
]


def announce_job(row: JobRow, background: BackgroundTasks, celery: Celery) -> None:
    """Log a new job, and wake a worker once the response is sent."""
    log_job(row.id, "accepted", key=row.owner, file=row.filename)
    background.add_task(wake_worker, celery)


def respond_accepted(row: JobRow, response: Response, background: BackgroundTasks, celery: Celery) -> Job:
    """Announce a new job, point the `Location` header at it, and return its document."""
    announce_job(row, background, celery)
    response.headers["Location"] = f"{JOBS}/{row.id}"
    return as_job(row)


def remove_job(store: JobStore, row: JobRow, background: BackgroundTasks) -> None:
    """Delete a job and its files. The files of a set's tiles are removed once the response is sent."""
    if row.set_id:
        raise HTTPException(409, f"the job is a tile of a set, which is deleted as a whole: {JOBS}/{row.set_id}")
    removed_tiles = store.jobs.remove(row)[1:]  # the first row is the job's own
    for tile in removed_tiles:
        background.add_task(store.files.remove, tile.id)
    store.files.remove(row.id)
    log_job(row.id, "deleted", key=row.owner)


def job_routes(store: JobStore, celery: Celery) -> APIRouter:
    router = APIRouter(prefix=JOBS, tags=["jobs"])

    def existing_job(owner: Owner, job_id: str) -> JobRow:
        return find_job(store, owner, job_id)

    def successful_job(row: Annotated[JobRow, Depends(existing_job)]) -> JobRow:
        if row.status == "failed":
            raise HTTPException(409, f"the job failed: {row.error}")
        if row.status != "successful":
            raise HTTPException(409, f"the job is still {row.status}, at {row.progress}%", RETRY_WHEN_UNFINISHED)
        return row

    @router.post(
        "",
        status_code=202,
        dependencies=[Depends(reject_form_mistakes())],
        responses=error_responses({413: "The upload is too large.", 422: "A file or an option cannot be used."}),
    )
    def create_job(
        form: Annotated[Submission, Form(media_type="multipart/form-data")],
        owner: Owner,
        response: Response,
        background: BackgroundTasks,
        idempotency_key: IdempotencyKey = None,
    ) -> Job:
        """Send a tile to be labelled, then poll the `Location` of the answer."""
        row = submit(form, owner, idempotency_key, store, queue_job)
        return respond_accepted(row, response, background, celery)

    @router.get("")
    def list_jobs(
        owner: Owner,
        limit: Annotated[int, Query(ge=1, le=_MAX_PAGE_SIZE)] = 50,
        before: Annotated[
            int | None, Query(ge=1, le=MAX_JOB_NUMBER, description="Set by a page's `next` link.")
        ] = None,
    ) -> JobList:
        """Your jobs, newest first."""
        rows = store.jobs.newest(owner, limit + 1, before)  # one more, to tell whether a next page exists
        page = rows[:limit]
        links = []
        if len(rows) > limit:
            links.append(Link(rel="next", href=f"{JOBS}?limit={limit}&before={page[-1].number}"))
        return JobList(jobs=[as_job(row) for row in page], links=links)

    @router.get("/{job_id}", responses=error_responses(_UNKNOWN_JOB))
    async def get_job(row: Annotated[JobRow, Depends(existing_job)]) -> Job:
        """A job's status and progress."""
        return as_job(row)

    @router.get("/{job_id}/tiles", responses=error_responses(_UNKNOWN_JOB))
    def list_tiles(
        row: Annotated[JobRow, Depends(existing_job)],
        limit: Annotated[int, Query(ge=1, le=_MAX_PAGE_SIZE)] = _MAX_PAGE_SIZE,
        offset: Annotated[int, Query(ge=0, le=MAX_SET_TILES)] = 0,
    ) -> JobList:
        """A set's tiles, in the order given. Each is a job, whose result is there as soon as it is successful."""
        page = store.jobs.tiles(row, limit, offset)
        next_offset = offset + limit
        links = []
        if next_offset < (row.tiles or 0):
            links.append(Link(rel="next", href=f"{JOBS}/{row.id}/tiles?limit={limit}&offset={next_offset}"))
        return JobList(jobs=[as_job(tile) for tile in page], links=links)

    @router.delete("/{job_id}", responses=error_responses(_UNKNOWN_JOB))
    def delete_job(row: Annotated[JobRow, Depends(existing_job)], background: BackgroundTasks) -> Job:
        """Cancel a job if it is unfinished, and remove it with its files."""
        remove_job(store, row, background)
        return as_job(row).model_copy(update={"status": "dismissed", "stage": None, "links": []})

    @router.get("/{job_id}/result", response_class=Response, responses=_DOWNLOAD_RESPONSES)
    def get_result(request: Request, row: Annotated[JobRow, Depends(successful_job)]) -> Response:
        """The labelled file. Range requests work."""
        if row.tiles:
            raise HTTPException(404, f"the job is a set, whose tiles have the results: {JOBS}/{row.id}/tiles")
        return send_output(request, row, RESULT, store.files)

    @router.get("/{job_id}/products/{key}", response_class=Response, responses=_DOWNLOAD_RESPONSES)
    def get_product(request: Request, row: Annotated[JobRow, Depends(successful_job)], key: FileKey) -> Response:
        """A product by its key, or any of the job's files by its name, as the STAC item links them. Ranges work."""
        for output_key, filename in download_names(row).items():
            if key in (output_key, filename):
                return send_output(request, row, output_key, store.files)
        products = row.options["products"] or "none"
        raise HTTPException(404, f"the job made no {key!r}: its `products` were {products}")

    @router.get("/{job_id}/metrics", responses=error_responses(_UNFINISHED_JOB))
    def get_metrics(row: Annotated[JobRow, Depends(successful_job)]) -> Report:
        """Points and mean confidence per class, and scores if the job had reference labels."""
        return as_report(row)

    return router
