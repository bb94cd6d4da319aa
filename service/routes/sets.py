"""/v1/sets: a job of many tiles that give each other context. Each tile is a job too, with its own result."""

import uuid
from typing import Annotated

from celery import Celery
from fastapi import APIRouter, BackgroundTasks, Depends, Form, HTTPException, Response, UploadFile

from api_schemas.job import MAX_SET_TILES, MAX_URL_LENGTH, Job
from jobstore.database.garbage import remove_unless_claimed
from jobstore.database.rows import JobRow
from jobstore.files.file_store import UPLOAD
from jobstore.files.scratch import scratch_folder
from jobstore.outbound import check_input_url
from jobstore.store import JobStore
from service.forms import MAX_SET_FILES, TILE_FIELDS, SetForm, filename_from_url, reject_form_mistakes, safe_filename
from service.job_creation import BYTES_PER_POINT, apply_options, count_passes, save_file, submit
from service.lookup import find_finished_upload
from service.middleware.auth_and_limits import Owner
from service.paths import SETS
from service.problems import error_responses
from service.routes.jobs import IdempotencyKey, respond_accepted

_MAX_OPTION_FIELDS = 64  # in a form, besides those that name its tiles


def set_routes(store: JobStore, celery: Celery) -> APIRouter:
    limits = {
        "max_files": MAX_SET_FILES,
        "max_fields": MAX_SET_TILES + _MAX_OPTION_FIELDS,
        "max_part_size": MAX_URL_LENGTH,
    }
    router = APIRouter(prefix=SETS, tags=["jobs"], form_limits=limits)  # type: ignore[arg-type]

    @router.post(
        "",
        status_code=202,
        dependencies=[Depends(reject_form_mistakes(*TILE_FIELDS))],
        responses=error_responses({413: "The upload is too large.", 422: "An option cannot be used."}),
    )
    def create_set(
        form: Annotated[SetForm, Form(media_type="multipart/form-data")],
        owner: Owner,
        response: Response,
        background: BackgroundTasks,
        idempotency_key: IdempotencyKey = None,
    ) -> Job:
        """Send adjacent tiles to be labelled with each other's points as context. A bad tile does not stop the rest."""
        row = submit(form, owner, idempotency_key, store, _queue_set)
        return respond_accepted(row, response, background, celery)

    return router


def _queue_set(job: JobRow, form: SetForm, store: JobStore) -> None:
    """Check the form, store its files, and add the set and a job for each tile to the table."""
    apply_options(job, form, store.settings)
    limit = store.settings.max_queued_jobs
    if form.tile_count > limit:
        raise HTTPException(422, f"the set has {form.tile_count:,} tiles, and the limit is {limit:,} waiting jobs")
    for url in form.url:
        check_input_url(url, store.settings)
    uploads = [find_finished_upload(store, job.owner, id_or_url) for id_or_url in form.upload]
    upload_ids = [upload.id for upload in uploads]
    if len(set(upload_ids)) < len(upload_ids):
        raise HTTPException(422, "upload: the same one is given twice")

    tiles = [_store_tile(file, store) for file in form.file]
    tiles += [JobRow(id=upload.id, filename=upload.filename, parts=upload.parts) for upload in uploads]
    tiles += [JobRow(id=uuid.uuid4().hex, filename=filename_from_url(url), url=url) for url in form.url]

    job.filename = tiles[0].filename
    if len(tiles) > 1:
        job.filename += f" and {len(tiles) - 1:,} more"
    job.separately = form.separately
    if not form.url:  # the size behind a URL is unknown
        total_bytes = sum(file.size or 0 for file in form.file) + sum(upload.length for upload in uploads)
        job.work = total_bytes // BYTES_PER_POINT * count_passes(job.options)
    if not store.jobs.add(job, upload_ids, tiles):
        raise HTTPException(409, "another request has just used one of these uploads, or this Idempotency-Key")


def _store_tile(file: UploadFile, store: JobStore) -> JobRow:
    """Put a form's file in the file store, and return the row for its tile."""
    tile = JobRow(id=uuid.uuid4().hex, filename=safe_filename(file.filename), parts=[UPLOAD])
    remove_unless_claimed(store.sessions, tile.id)
    with scratch_folder(store.settings) as scratch:
        path = scratch / UPLOAD
        save_file(file, path)
        store.files.put(tile.id, UPLOAD, path)
    return tile
