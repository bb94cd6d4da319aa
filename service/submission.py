"""From an upload to a job. What a header can show to be wrong is refused here, before it is queued."""

import os
import shutil
import uuid
from pathlib import Path, PureWindowsPath

from fastapi import HTTPException, Request, UploadFile
from pydantic import Field

from api_schemas.job import JobOptions
from jobstore.files import JobFiles
from jobstore.settings import Settings
from jobstore.table import JobRow, JobTable
from tilelabel.bundle import find_ensemble
from tilelabel.class_rules import ClassRules
from tilelabel.errors import OutputError
from tilelabel.formats import Cloud, open_cloud
from tilelabel.formats.cloud import require_attributes
from tilelabel.formats.declared_units import parse_crs
from tilelabel.formats.output import check_codes
from tilelabel.metrics import check_point_counts

MAX_NAME_LENGTH = 200


class Submission(JobOptions):
    """The form of `POST /v1/jobs`."""

    file: UploadFile = Field(description="A LAS, LAZ or PLY file.")
    reference: UploadFile | None = Field(None, description="The same points in the same order, with true classes.")


async def refuse_slips(request: Request) -> None:
    """Name the mistakes in a form that would otherwise be ignored, or be explained in Python's terms."""
    if request.query_params:
        raise HTTPException(422, f"{next(iter(request.query_params))}: options go in the form, not in the URL")
    form = await request.form()
    for name, value in form.items():
        if len(form.getlist(name)) > 1:
            raise HTTPException(422, f"{name}: given more than once, and a job takes one")
        if name in ("file", "reference") and value and isinstance(value, str):
            raise HTTPException(422, f"{name}: must be an uploaded file, not text; in curl, put @ before its name")


def submit(form: Submission, settings: Settings, table: JobTable) -> JobRow:
    options = JobOptions(**form.model_dump(exclude={"file", "reference"}))
    cards = [bundle.card for bundle in find_ensemble(options.model, settings.models_dir, by_name_only=True)]
    options.model = ",".join(card.name for card in cards)
    rules = ClassRules(cards[0].classes, options)
    parse_crs(options.crs)
    job_id = uuid.uuid4().hex
    files = JobFiles.of(settings, job_id)
    try:
        cloud = _store(form.file, files.upload, options.ply_names)
        require_attributes(cloud, cards[0].preprocessing.attributes)
        # A browser sends an empty, nameless file for a field that was left blank.
        reference = _store(form.reference, files.reference) if form.reference and form.reference.filename else None
        if reference:
            check_point_counts(cloud, reference)
        output_format = options.output_format or ("laz" if cloud.format == "laz" else "las")
        check_codes(cloud, output_format, rules.highest_code)
        return table.add(job_id, cloud.name, reference.name if reference else None, options, output_format)
    except BaseException:
        files.remove()
        raise


def _store(upload: UploadFile, path: Path, ply_names: dict[str, str] | None = None) -> Cloud:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as stored:
            shutil.copyfileobj(upload.file, stored, 1 << 20)
            stored.flush()
            os.fsync(stored.fileno())
    except OSError as error:
        raise OutputError(f"the upload cannot be stored: {error.strerror}") from error
    name = "".join(filter(str.isprintable, PureWindowsPath(upload.filename or "").name))
    return open_cloud(path, name[-MAX_NAME_LENGTH:] or path.name, ply_names)
