"""/v1/sets: a job of many tiles that give each other context. Each tile is a job too, with its own result."""

import uuid
from typing import Annotated, Self

from celery import Celery
from fastapi import APIRouter, BackgroundTasks, Depends, Form, HTTPException, Response, UploadFile
from pydantic import Field, StringConstraints, model_validator

from api_schemas.job import MAX_SET_TILES, Job
from jobstore.database.garbage import remove_unless_claimed
from jobstore.database.rows import JobRow
from jobstore.files.file_store import UPLOAD
from jobstore.files.scratch import scratch_folder
from jobstore.outbound import check_input_url
from jobstore.store import JobStore
from service.job_creation import BYTES_PER_POINT, check_options, name_in, passes, save, submit, whole_upload
from service.middleware.auth_and_limits import SETS, Owner
from service.problems import documented
from service.routes.jobs import IdempotencyKey, accepted
from service.submission import MAX_URL_LENGTH, JobForm, plain_name, refusing_slips

MAX_FILES = 100  # in one request, each of which holds a descriptor and up to a megabyte
_SOURCES = ("file", "upload", "url")

Url = Annotated[str, StringConstraints(max_length=MAX_URL_LENGTH)]


class SetForm(JobForm):
    """The form of `POST /v1/sets`. Repeat `file`, `upload` or `url` for each tile; they are listed in that order."""

    file: list[UploadFile] = Field([], description=f"Up to {MAX_FILES} LAS, LAZ or PLY files.")
    upload: list[Url] = Field([], description="The ids or URLs of finished tus uploads.")
    url: list[Url] = Field([], description="http, https or s3 URLs.")
    separately: bool = Field(False, description="Take no context from other tiles.")

    @property
    def tile_count(self) -> int:
        return len(self.file) + len(self.upload) + len(self.url)

    @model_validator(mode="after")
    def _has_tiles(self) -> Self:
        if not 0 < self.tile_count <= MAX_SET_TILES:
            raise ValueError(f"a set takes 1 to {MAX_SET_TILES:,} tiles, each as a file, an upload or a url")
        return self


def set_routes(store: JobStore, celery: Celery) -> APIRouter:
    limits = {"max_files": MAX_FILES, "max_fields": MAX_SET_TILES + 64, "max_part_size": MAX_URL_LENGTH}
    router = APIRouter(prefix=SETS, tags=["jobs"], form_limits=limits)  # type: ignore[arg-type]

    @router.post(
        "",
        status_code=202,
        dependencies=[Depends(refusing_slips(*_SOURCES))],
        responses=documented({413: "The upload is too large.", 422: "An option cannot be used."}),
    )
    def create_set(
        form: Annotated[SetForm, Form(media_type="multipart/form-data")],
        owner: Owner,
        response: Response,
        afterwards: BackgroundTasks,
        idempotency_key: IdempotencyKey = None,
    ) -> Job:
        """Send adjacent tiles to be labelled without seams. A bad one fails alone."""
        row = submit(form, owner, idempotency_key, store, _queue)
        return accepted(row, response, afterwards, celery)

    return router


def _queue(job: JobRow, form: SetForm, store: JobStore) -> None:
    check_options(job, form, store.settings)
    if form.tile_count > (limit := store.settings.max_queued_jobs):
        raise HTTPException(422, f"the set has {form.tile_count:,} tiles, and the limit is {limit:,} waiting jobs")
    for url in form.url:
        check_input_url(url, store.settings)
    uploads = [whole_upload(store, job.owner, given) for given in form.upload]
    if len({upload.id for upload in uploads}) < len(uploads):
        raise HTTPException(422, "upload: the same one is given twice")
    tiles = [_stored(file, store) for file in form.file]
    tiles += [JobRow(id=upload.id, filename=upload.filename, parts=upload.parts) for upload in uploads]
    tiles += [JobRow(id=uuid.uuid4().hex, filename=name_in(url), url=url) for url in form.url]
    size = sum(file.size or 0 for file in form.file) + sum(upload.length for upload in uploads)
    job.filename = tiles[0].filename + (f" and {len(tiles) - 1:,} more" if tiles[1:] else "")
    job.work, job.separately = None if form.url else size // BYTES_PER_POINT * passes(job.options), form.separately
    if not store.jobs.add(job, [upload.id for upload in uploads], tiles):
        raise HTTPException(409, "another request has just used one of these uploads, or this Idempotency-Key")


def _stored(file: UploadFile, store: JobStore) -> JobRow:
    tile = JobRow(id=uuid.uuid4().hex, filename=plain_name(file.filename), parts=[UPLOAD])
    remove_unless_claimed(store.sessions, tile.id)
    with scratch_folder(store.settings) as scratch:
        store.files.put(tile.id, UPLOAD, save(file, scratch / UPLOAD))
    return tile
