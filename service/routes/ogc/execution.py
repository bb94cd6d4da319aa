"""From an execute request to a job."""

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
from api_schemas.ogc import Execute, FileInput, KeptWishes, Wishes
from api_schemas.options import PRODUCT_SUFFIXES
from api_schemas.problem import describe_invalid
from jobstore.database.rows import JobRow
from jobstore.files.scratch import scratch_folder
from jobstore.outbound import check_web_url
from jobstore.store import JobStore
from service.job_creation import queue_job, submit
from service.middleware.auth_and_limits import UPLOADS
from service.routes.upload_parts import fill, limited_body
from service.submission import Submission
from tilelabel.errors import BadOptionError, TilelabelError

MAX_REQUEST_BYTES = 32 << 20
_MAX_JSON_MARKS = 20_000  # a parsed value takes many times its text, so their number needs a limit of its own
_TOO_LARGE = f"an execute request takes at most {MAX_REQUEST_BYTES >> 20} MiB: send the file to {UPLOADS}, and link it"
_FIELDS = {"tile": ("file", "upload", "url"), "reference": ("reference", "reference_upload", "reference_url")}


class Executor:
    def __init__(self, store: JobStore) -> None:
        self._store, self._parsers = store, ThreadPoolExecutor(2)  # few threads, as malloc keeps memory for each

    async def run(self, request: Request, owner: str, idempotency_key: str | None, base_url: str) -> JobRow:
        """Bodies wait on disk, so that only a few are in memory however many come at once."""
        with scratch_folder(self._store.settings) as scratch:
            await fill(body := scratch / "request", limited_body(request, MAX_REQUEST_BYTES, _TOO_LARGE))
            work = partial(self._submit, body, owner, idempotency_key, base_url)
            return await asyncio.wrap_future(self._parsers.submit(_forgetting_frames, work))

    def _submit(self, body: Path, owner: str, idempotency_key: str | None, base_url: str) -> JobRow:
        asked = _parse(body.read_bytes())
        callbacks = asked.subscriber.model_dump(exclude_none=True).values()
        for url in callbacks:
            check_web_url(url, self._store.settings)
        wishes = KeptWishes(base_url=base_url, **{name: getattr(asked, name) for name in Wishes.model_fields})
        return submit(
            _as_form(asked, base_url),
            owner,
            idempotency_key,
            self._store,
            queue_job,
            ogc_request=wishes.model_dump(),
            webhook="pending" if callbacks else None,
            webhook_progress=0 if asked.subscriber.in_progress_uri else None,
        )


def _forgetting_frames(work: Callable[[], JobRow]) -> JobRow:
    """A refusal's traceback would hold the whole request until the next garbage collection."""
    try:
        return work()
    except (TilelabelError, HTTPException) as refusal:
        refusal.__context__ = None
        raise refusal.with_traceback(None) from None


def _parse(text: bytes) -> Execute:
    if sum(map(text.count, b",[{")) > _MAX_JSON_MARKS:
        raise HTTPException(413, f"an execute request takes at most {_MAX_JSON_MARKS:,} JSON values")
    try:
        return Execute.model_validate_json(text)
    except ValidationError as error:
        raise BadOptionError(describe_invalid(error.errors(include_input=False))) from None


def _as_form(asked: Execute, base_url: str) -> Submission:
    fields = asked.inputs.model_dump(include=set(JobOptions.model_fields))
    fields["products"] = {*asked.inputs.product_keys, *(asked.outputs.keys() & PRODUCT_SUFFIXES.keys())}
    for name in _FIELDS:
        if given := getattr(asked.inputs, name):
            fields |= _source(name, given, base_url)
    return Submission.model_validate(fields)


def _source(name: str, given: FileInput, base_url: str) -> dict[str, object]:
    """The field of the form that takes this file. The service's own uploads are looked up, not fetched."""
    inline, upload, url = _FIELDS[name]
    if given.href:
        is_own = re.fullmatch(f"({re.escape(base_url)})?{UPLOADS}/[^/]+", given.href)
        return {upload if is_own else url: given.href}
    try:
        content = base64.b64decode((given.value or "").replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        raise BadOptionError(f'inputs.{name}: must be base64, or a link such as {{"href": "https://..."}}') from None
    return {inline: UploadFile(io.BytesIO(content), size=len(content), filename=name)}
