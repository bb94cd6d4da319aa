"""From a form to a queued job. What a header can show to be wrong is refused here, before it is queued."""

import shutil
import uuid
from pathlib import Path
from urllib.parse import unquote

from fastapi import HTTPException, UploadFile

from api_schemas.job import JobOptions
from api_schemas.model_card import ModelCard
from jobstore.files import PIECE_BYTES, REFERENCE, UPLOAD
from jobstore.garbage import remove_unless_claimed
from jobstore.outbound import check_input_url, check_web_url
from jobstore.rows import JobRow
from jobstore.scratch import scratch_folder
from jobstore.store import JobStore
from service.lookup import find_upload
from service.submission import Submission, plain_name
from tilelabel.bundle import find_ensemble
from tilelabel.class_rules import ClassRules
from tilelabel.formats import Cloud, open_cloud
from tilelabel.formats.cloud import require_attributes
from tilelabel.formats.declared_units import parse_crs
from tilelabel.formats.output import check_codes, naming_write_errors
from tilelabel.metrics import check_point_counts

_BYTES_PER_POINT = 5  # of a well compressed LAZ: a guess for ranking an upload whose header is not at hand


def submit(form: Submission, owner: str, idempotency_key: str | None, store: JobStore) -> JobRow:
    """The new job, or the one that an earlier request with this key made."""
    fingerprint = form.fingerprint() if idempotency_key else None
    job = store.jobs.with_idempotency_key(owner, idempotency_key)
    if job is None:
        job = JobRow(id=uuid.uuid4().hex, owner=owner, idempotency_key=idempotency_key, fingerprint=fingerprint)
        try:
            _queue(job, form, store)
        except HTTPException:  # a twin request may just have taken the key, or the upload
            if (job := store.jobs.with_idempotency_key(owner, idempotency_key)) is None:
                raise
    if job.fingerprint != fingerprint:
        raise HTTPException(422, f"the Idempotency-Key belongs to job {job.id}, whose file or options were different")
    return job


def _queue(job: JobRow, form: Submission, store: JobStore) -> None:
    options, settings = form.options(), store.settings
    cards = [bundle.card for bundle in find_ensemble(options.model, settings.models_dir, by_name_only=True)]
    options.model = ",".join(card.name for card in cards)
    rules = ClassRules(cards[0].classes, options)
    parse_crs(options.crs)
    if form.webhook_url:
        check_web_url(form.webhook_url, settings)
        job.webhook, job.webhook_url, job.webhook_secret = "pending", form.webhook_url, form.webhook_secret
    points = None
    with scratch_folder(settings) as scratch:
        reference = _receive(form.reference, scratch / REFERENCE) if form.reference else None
        if form.file:
            cloud = _receive(form.file, scratch / UPLOAD, options.ply_names)
            _check(cloud, reference, cards[0], rules, options)
            job.filename, job.parts, points = cloud.name, [UPLOAD], cloud.point_count
        elif form.url:
            check_input_url(form.url, settings)
            job.filename, job.url = plain_name(unquote(form.url.partition("?")[0])), form.url
        elif form.upload:
            points = _take_over_upload(job, form.upload, store) // _BYTES_PER_POINT
        if not form.upload:  # an upload's files are looked after already
            remove_unless_claimed(store.sessions, job.id)
        for path in list(scratch.iterdir()):
            store.files.put(job.id, path.name, path)
    job.options, job.reference_filename = options.model_dump(mode="json"), reference.name if reference else None
    job.work = None if points is None else points * options.votes * len(cards)
    if not store.jobs.add(job, from_upload=form.upload is not None):
        raise HTTPException(409, "another request has just used this upload or Idempotency-Key")


def _receive(upload: UploadFile, path: Path, ply_names: dict[str, str] | None = None) -> Cloud:
    with naming_write_errors("the upload"), path.open("wb") as stored:
        shutil.copyfileobj(upload.file, stored, PIECE_BYTES)
    return open_cloud(path, plain_name(upload.filename), ply_names)


def _check(cloud: Cloud, reference: Cloud | None, card: ModelCard, rules: ClassRules, options: JobOptions) -> None:
    require_attributes(cloud, card.preprocessing.attributes)
    if reference:
        check_point_counts(cloud, reference)
    check_codes(cloud, options.format_for(cloud.format), rules.highest_code)


def _take_over_upload(job: JobRow, id_or_url: str, store: JobStore) -> int:
    upload = find_upload(store, job.owner, id_or_url.rpartition("/")[2])
    if upload.received < upload.length:
        raise HTTPException(409, f"the upload has only {upload.received:,} of its {upload.length:,} bytes")
    job.id, job.filename, job.parts = upload.id, upload.filename, upload.parts
    return upload.length
