"""From a form to a queued job. What a header can show to be wrong is refused here, before it is queued."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from fastapi import HTTPException, UploadFile

from api_schemas.model_card import ModelCard
from jobstore.database.garbage import remove_unless_claimed
from jobstore.database.rows import JobRow, UploadRow
from jobstore.files.file_store import PIECE_BYTES, REFERENCE, UPLOAD
from jobstore.files.scratch import scratch_folder
from jobstore.outbound import check_input_url, check_web_url
from jobstore.settings import Settings
from jobstore.store import JobStore
from service.lookup import find_job, find_upload
from service.submission import JobForm, Submission, plain_name
from tilelabel.errors import naming_write_errors
from tilelabel.formats.cloud import CloudFile
from tilelabel.formats.crs.declared_units import parse_crs
from tilelabel.formats.opening import open_cloud
from tilelabel.inference.bundle import find_ensemble
from tilelabel.labels.class_rules import ClassRules
from tilelabel.pipeline.preflight import check_headers

BYTES_PER_POINT = 5  # of a well compressed LAZ: a guess for ranking an upload whose header is not at hand


Form = TypeVar("Form", bound=JobForm)


def submit(
    form: Form,
    owner: str,
    idempotency_key: str | None,
    store: JobStore,
    queue: Callable[[JobRow, Form, JobStore], None],
    **columns: object,
) -> JobRow:
    """The new job, with any further `columns`, or the one that an earlier request with this key made."""
    fingerprint = form.fingerprint(columns) if idempotency_key else None
    job = store.jobs.with_idempotency_key(owner, idempotency_key)
    if job is None:
        job = JobRow(
            id=uuid.uuid4().hex, owner=owner, idempotency_key=idempotency_key, fingerprint=fingerprint, **columns
        )
        try:
            queue(job, form, store)
        except HTTPException:  # a twin request may just have taken the key, or the upload
            if (job := store.jobs.with_idempotency_key(owner, idempotency_key)) is None:
                raise
    if job.fingerprint != fingerprint:
        raise HTTPException(422, f"the Idempotency-Key belongs to job {job.id}, whose file or options were different")
    return job


def check_options(job: JobRow, form: JobForm, settings: Settings) -> ModelCard:
    """Give the job its options and its webhook, and return its first model's card."""
    options = form.options()
    cards = [bundle.card for bundle in find_ensemble(options.model, settings.models_dir, by_name_only=True)]
    options.model = ",".join(card.name for card in cards)
    ClassRules(cards[0].classes, options)  # refuses classes that the model lacks
    parse_crs(options.crs)
    if form.webhook_url:
        check_web_url(form.webhook_url, settings)
        job.webhook, job.webhook_url, job.webhook_secret = "pending", form.webhook_url, form.webhook_secret
    job.options = options.model_dump(mode="json")
    return cards[0]


def queue_job(job: JobRow, form: Submission, store: JobStore) -> None:
    options, settings, card = form.options(), store.settings, check_options(job, form, store.settings)
    points, borrowed = None, {}  # by the id of a job or an upload, its files that this job needs too
    with scratch_folder(settings) as scratch:
        reference = _receive(form.reference, scratch / REFERENCE) if form.reference else None
        if form.file:
            cloud = _receive(form.file, scratch / UPLOAD, options.ply_names)
            check_headers(cloud, reference, card, options)
            job.filename, job.parts, points = cloud.name, [UPLOAD], cloud.point_count
        elif form.url:
            job.filename, job.url = name_in(form.url), form.url
        elif form.upload:
            upload = whole_upload(store, job.owner, form.upload)
            job.id, job.filename, job.parts = upload.id, upload.filename, upload.parts
            points = upload.length // BYTES_PER_POINT
        elif form.job:
            earlier = find_job(store, job.owner, form.job.rpartition("/")[2])
            keeps_reference = not (reference or form.reference_url or form.reference_upload)
            borrowed[earlier.id] = _take_inputs(job, earlier, keeps_reference)
            points = None if earlier.work is None else earlier.work // passes(earlier.options)
        if spent := _set_reference(job, form, reference, store):
            borrowed[spent.id] = spent.parts
        for url in filter(None, (job.url, job.reference_url)):
            check_input_url(url, settings)
        if not form.upload:  # an upload's files are looked after already
            remove_unless_claimed(store.sessions, job.id)
        for path in list(scratch.iterdir()):
            store.files.put(job.id, path.name, path)
    for lender, names in borrowed.items():
        for name in names:
            store.files.copy(lender, name, job.id)
    job.work = None if points is None else points * passes(job.options)
    if not store.jobs.add(job, [job.id] if form.upload else []):
        raise HTTPException(409, "another request has just used this upload or Idempotency-Key")
    if spent and store.uploads.remove(spent):
        store.files.remove(spent.id)


def passes(options: dict[str, Any]) -> int:
    return options["votes"] * len(options["model"].split(","))


def name_in(url: str) -> str:
    return plain_name(unquote(url.partition("?")[0]))


def _take_inputs(job: JobRow, earlier: JobRow, with_reference: bool) -> list[str]:
    """Returns the names of the stored files among them."""
    if earlier.tiles:
        raise HTTPException(422, "job: it is a set, which has no input of its own; name one of its tiles")
    job.filename, job.parts, job.url = earlier.filename, earlier.parts, earlier.url
    if not with_reference:
        return earlier.parts
    job.reference_filename, job.reference_url = earlier.reference_filename, earlier.reference_url
    job.reference_parts = earlier.reference_parts
    return earlier.parts + earlier.reference_parts


def _set_reference(job: JobRow, form: Submission, received: CloudFile | None, store: JobStore) -> UploadRow | None:
    """Returns the upload that holds the reference, if one does."""
    if received:
        job.reference_filename, job.reference_parts = received.name, [REFERENCE]
    elif form.reference_url:
        job.reference_filename, job.reference_url = name_in(form.reference_url), form.reference_url
    elif form.reference_upload:
        upload = whole_upload(store, job.owner, form.reference_upload)
        if upload.id == job.id:
            raise HTTPException(422, "the reference is the input itself: use evaluate=true to score against that")
        job.reference_filename, job.reference_parts = upload.filename, upload.parts
        return upload
    return None


def save(upload: UploadFile, path: Path) -> Path:
    with naming_write_errors("the upload"), path.open("wb") as stored:
        shutil.copyfileobj(upload.file, stored, PIECE_BYTES)
    return path


def _receive(upload: UploadFile, path: Path, ply_names: dict[str, str] | None = None) -> CloudFile:
    return open_cloud(save(upload, path), plain_name(upload.filename), ply_names)


def whole_upload(store: JobStore, owner: str, id_or_url: str) -> UploadRow:
    upload = find_upload(store, owner, id_or_url.rpartition("/")[2])
    if upload.received < upload.length:
        raise HTTPException(409, f"the upload has only {upload.received:,} of its {upload.length:,} bytes")
    return upload
