"""Turning a submitted form into a queued job. Faults that show in a file's header are rejected before queueing."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fastapi import HTTPException, UploadFile

from api_schemas.model_card import ModelCard
from jobstore.database.garbage import remove_unless_claimed
from jobstore.database.rows import JobRow, UploadRow
from jobstore.files.file_store import PIECE_BYTES, REFERENCE, UPLOAD
from jobstore.files.scratch import scratch_folder
from jobstore.outbound import check_input_url, check_web_url
from jobstore.settings import Settings
from jobstore.store import JobStore
from service.forms import JobForm, Submission, filename_from_url, safe_filename
from service.lookup import find_finished_upload, find_job, id_from_url
from tilelabel.errors import naming_write_errors
from tilelabel.formats.cloud import CloudFile
from tilelabel.formats.crs.declared_units import parse_crs
from tilelabel.formats.opening import open_cloud
from tilelabel.inference.bundle import find_ensemble
from tilelabel.labels.class_rules import ClassRules
from tilelabel.pipeline.preflight import check_headers

BYTES_PER_POINT = 5  # in a well compressed LAZ file; estimates a job's size when its header has not been read

FormT = TypeVar("FormT", bound=JobForm)


def submit(
    form: FormT,
    owner: str,
    idempotency_key: str | None,
    store: JobStore,
    queue: Callable[[JobRow, FormT, JobStore], None],
    **columns: object,
) -> JobRow:
    """Return a new job, or the one that an earlier request with this idempotency key created.

    `queue` fills in the new row from the form and adds it to the table. `columns` are further values for that row.
    """
    fingerprint = form.fingerprint(columns) if idempotency_key else None
    job = store.jobs.with_idempotency_key(owner, idempotency_key)
    if job is None:
        job = JobRow(
            id=uuid.uuid4().hex, owner=owner, idempotency_key=idempotency_key, fingerprint=fingerprint, **columns
        )
        try:
            queue(job, form, store)
        except HTTPException:
            # A concurrent copy of this request may just have taken the key, or the upload.
            job = store.jobs.with_idempotency_key(owner, idempotency_key)
            if job is None:
                raise
    if job.fingerprint != fingerprint:
        raise HTTPException(422, f"the Idempotency-Key belongs to job {job.id}, whose file or options were different")
    return job


def queue_job(job: JobRow, form: Submission, store: JobStore) -> None:
    """Check the form of a single tile, store its files, and add the job to the table."""
    options = form.options()
    card = apply_options(job, form, store.settings)
    point_count = None
    files_to_copy: dict[str, list[str]] = {}  # names in the file store, by the id of the job or upload that has them

    with scratch_folder(store.settings) as scratch:
        reference = _save_and_open(form.reference, scratch / REFERENCE) if form.reference else None
        if form.file:
            cloud = _save_and_open(form.file, scratch / UPLOAD, options.ply_names)
            check_headers(cloud, reference, card, options)
            job.filename = cloud.name
            job.parts = [UPLOAD]
            point_count = cloud.point_count
        elif form.url:
            job.filename = filename_from_url(form.url)
            job.url = form.url
        elif form.upload:
            upload = find_finished_upload(store, job.owner, form.upload)
            job.id = upload.id  # so the upload's stored files become the job's
            job.filename = upload.filename
            job.parts = upload.parts
            point_count = upload.length // BYTES_PER_POINT
        elif form.job:
            earlier = find_job(store, job.owner, id_from_url(form.job))
            has_new_reference = reference or form.reference_url or form.reference_upload
            files_to_copy[earlier.id] = _reuse_inputs(job, earlier, with_reference=not has_new_reference)
            if earlier.work is not None:
                point_count = earlier.work // count_passes(earlier.options)

        reference_upload = _set_reference(job, form, reference, store)
        if reference_upload:
            files_to_copy[reference_upload.id] = reference_upload.parts
        for url in (job.url, job.reference_url):
            if url:
                check_input_url(url, store.settings)

        if not form.upload:  # an upload's files are removed anyway when it expires
            remove_unless_claimed(store.sessions, job.id)
        for path in list(scratch.iterdir()):
            store.files.put(job.id, path.name, path)

    for source_id, names in files_to_copy.items():
        for name in names:
            store.files.copy(source_id, name, job.id)
    job.work = None if point_count is None else point_count * count_passes(job.options)
    upload_ids = [job.id] if form.upload else []
    if not store.jobs.add(job, upload_ids):
        raise HTTPException(409, "another request has just used this upload or Idempotency-Key")
    if reference_upload and store.uploads.remove(reference_upload):
        store.files.remove(reference_upload.id)


def apply_options(job: JobRow, form: JobForm, settings: Settings) -> ModelCard:
    """Check the form's options and webhook, and set them on the job. Returns the card of the job's first model."""
    options = form.options()
    bundles = find_ensemble(options.model, settings.models_dir, by_name_only=True)
    cards = [bundle.card for bundle in bundles]
    options.model = ",".join(card.name for card in cards)
    ClassRules(cards[0].classes, options)  # raises for classes that the model lacks
    parse_crs(options.crs)  # raises for an unknown CRS
    if form.webhook_url:
        check_web_url(form.webhook_url, settings)
        job.webhook = "pending"
        job.webhook_url = form.webhook_url
        job.webhook_secret = form.webhook_secret
    job.options = options.model_dump(mode="json")
    return cards[0]


def count_passes(options: dict[str, Any]) -> int:
    """How many times a network runs over each point, given a job's stored options."""
    model_count = len(options["model"].split(","))
    return options["votes"] * model_count


def save_file(upload: UploadFile, path: Path) -> None:
    """Write a form's file to `path`."""
    with naming_write_errors("the upload"), path.open("wb") as stream:
        shutil.copyfileobj(upload.file, stream, PIECE_BYTES)


def _save_and_open(upload: UploadFile, path: Path, ply_names: dict[str, str] | None = None) -> CloudFile:
    save_file(upload, path)
    return open_cloud(path, safe_filename(upload.filename), ply_names)


def _reuse_inputs(job: JobRow, earlier: JobRow, with_reference: bool) -> list[str]:
    """Give `job` the inputs of an earlier one. Returns the names of the stored files that must be copied."""
    if earlier.tiles:
        raise HTTPException(422, "job: it is a set, which has no input of its own; name one of its tiles")
    job.filename = earlier.filename
    job.parts = earlier.parts
    job.url = earlier.url
    if not with_reference:
        return earlier.parts
    job.reference_filename = earlier.reference_filename
    job.reference_parts = earlier.reference_parts
    job.reference_url = earlier.reference_url
    return earlier.parts + earlier.reference_parts


def _set_reference(
    job: JobRow, form: Submission, reference_file: CloudFile | None, store: JobStore
) -> UploadRow | None:
    """Set the form's reference on the job, if it has one. Returns the tus upload that holds it, if any."""
    if reference_file:
        job.reference_filename = reference_file.name
        job.reference_parts = [REFERENCE]
    elif form.reference_url:
        job.reference_filename = filename_from_url(form.reference_url)
        job.reference_url = form.reference_url
    elif form.reference_upload:
        upload = find_finished_upload(store, job.owner, form.reference_upload)
        if upload.id == job.id:
            raise HTTPException(422, "the reference is the input itself: use evaluate=true to score against that")
        job.reference_filename = upload.filename
        job.reference_parts = upload.parts
        return upload
    return None
