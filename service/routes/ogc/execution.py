"""Turning an execute request into a job, by way of the form that `POST /v1/jobs` takes."""

import asyncio
import base64
import io
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from fastapi import HTTPException, Request, UploadFile
from pydantic import ValidationError

from api_schemas.job import JobOptions
from api_schemas.ogc import Execute, FileInput, StoredResponseOptions
from api_schemas.options import PRODUCT_SUFFIXES
from api_schemas.problem import describe_invalid
from jobstore.database.rows import JobRow
from jobstore.files.scratch import scratch_folder
from jobstore.outbound import check_web_url
from jobstore.store import JobStore
from service.forms import Submission
from service.job_creation import queue_job, submit
from service.paths import UPLOADS
from service.routes.upload_parts import limited_body, write_part
from tilelabel.errors import BadOptionError, TilelabelError

_MAX_REQUEST_MIB = 32
MAX_REQUEST_BYTES = _MAX_REQUEST_MIB * 2**20
_TOO_LARGE = f"an execute request takes at most {_MAX_REQUEST_MIB} MiB: send the file to {UPLOADS}, and link it"
_MAX_JSON_VALUES = 20_000  # a parsed value takes many times the memory of its text
_PARSER_THREADS = 2  # few, since malloc keeps memory for each

# For each file input, the form's fields that take it inline, as a tus upload, and as a URL.
_FORM_FIELDS = {
    "tile": ("file", "upload", "url"),
    "reference": ("reference", "reference_upload", "reference_url"),
}


class ExecuteHandler:
    """Creates jobs from execute requests. Bodies wait on disk, so only a few are in memory however many arrive."""

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._parser_pool = ThreadPoolExecutor(_PARSER_THREADS)

    async def create_job(self, request: Request, owner: str, idempotency_key: str | None, base_url: str) -> JobRow:
        with scratch_folder(self._store.settings) as scratch:
            body_path = scratch / "request"
            await write_part(body_path, limited_body(request, MAX_REQUEST_BYTES, _TOO_LARGE))
            work = partial(self._parse_and_submit, body_path, owner, idempotency_key, base_url)
            future = self._parser_pool.submit(_call_without_traceback, work)
            return await asyncio.wrap_future(future)

    def _parse_and_submit(self, body_path: Path, owner: str, idempotency_key: str | None, base_url: str) -> JobRow:
        execute = _parse(body_path.read_bytes())
        callback_urls = execute.subscriber.model_dump(exclude_none=True).values()
        for url in callback_urls:
            check_web_url(url, self._store.settings)
        options = StoredResponseOptions(
            outputs=execute.outputs, response=execute.response, subscriber=execute.subscriber, base_url=base_url
        )
        return submit(
            _as_form(execute, base_url),
            owner,
            idempotency_key,
            self._store,
            queue_job,
            ogc_request=options.model_dump(),
            webhook="pending" if callback_urls else None,
            webhook_progress=0 if execute.subscriber.in_progress_uri else None,
        )


def _call_without_traceback(work: Callable[[], JobRow]) -> JobRow:
    """Strip the traceback from expected errors. It would hold the whole request until the next garbage collection."""
    try:
        return work()
    except (TilelabelError, HTTPException) as error:
        error.__context__ = None
        raise error.with_traceback(None) from None


def _parse(text: bytes) -> Execute:
    # A value inside an array or an object follows one of these characters.
    value_count = text.count(b",") + text.count(b"[") + text.count(b"{")
    if value_count > _MAX_JSON_VALUES:
        raise HTTPException(413, f"an execute request takes at most {_MAX_JSON_VALUES:,} JSON values")
    try:
        return Execute.model_validate_json(text)
    except ValidationError as error:
        raise BadOptionError(describe_invalid(error.errors(include_input=False))) from None


def _as_form(execute: Execute, base_url: str) -> Submission:
    fields = execute.inputs.model_dump(include=set(JobOptions.model_fields))
    products_in_outputs = execute.outputs.keys() & PRODUCT_SUFFIXES.keys()
    fields["products"] = {*execute.inputs.product_keys, *products_in_outputs}
    for name in _FORM_FIELDS:
        file_input = getattr(execute.inputs, name)
        if file_input:
            fields |= _file_field(name, file_input, base_url)
    return Submission.model_validate(fields)


def _file_field(name: str, file_input: FileInput, base_url: str) -> dict[str, object]:
    """The one form field that gives this file. A link to one of the service's own uploads is not fetched."""
    inline_field, upload_field, url_field = _FORM_FIELDS[name]
    if file_input.href:
        is_own_upload = re.fullmatch(f"({re.escape(base_url)})?{UPLOADS}/[^/]+", file_input.href)
        field = upload_field if is_own_upload else url_field
        return {field: file_input.href}
    try:
        content = _decode_base64(file_input.value or "")
    except ValueError:
        raise BadOptionError(f'inputs.{name}: must be base64, or a link such as {{"href": "https://..."}}') from None
    return {inline_field: UploadFile(io.BytesIO(content), size=len(content), filename=name)}


def _decode_base64(text: str) -> bytes:
    """Decode strictly, except that line breaks are allowed."""
    return base64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True)
