"""The multipart forms that create a job or a set of tiles, and their checks."""

import base64
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import PureWindowsPath
from typing import Annotated, Self
from urllib.parse import unquote

from fastapi import HTTPException, Request, UploadFile
from pydantic import Field, StringConstraints, field_validator, model_validator

from api_schemas.job import MAX_SET_TILES, MAX_URL_LENGTH, JobOptions

MAX_NAME_LENGTH = 200  # characters
MAX_SET_FILES = 100  # in one request; each holds a file descriptor and up to a megabyte of memory
TILE_FIELDS = ("file", "upload", "url")  # the ways to give a tile
_FILE_FIELDS = ("file", "reference")

_SECRET_PREFIX = "whsec_"
_MIN_SECRET_BYTES = 24
_MAX_SECRET_BYTES = 64

Url = Annotated[str, StringConstraints(max_length=MAX_URL_LENGTH)]


class JobForm(JobOptions):
    """The fields that the forms for a job and for a set share."""

    webhook_url: str | None = Field(None, max_length=MAX_URL_LENGTH, description="Is sent the job when it has ended.")
    webhook_secret: str | None = Field(None, description="Signs the webhook: `whsec_` and 24 to 64 bytes in base64.")

    @field_validator("webhook_secret")
    @classmethod
    def _check_secret(cls, secret: str | None) -> str | None:
        if secret is None:
            return None
        try:
            key = signing_key(secret)
        except ValueError:
            key = b""
        if not _MIN_SECRET_BYTES <= len(key) <= _MAX_SECRET_BYTES:
            raise ValueError(
                f"must be {_SECRET_PREFIX} and {_MIN_SECRET_BYTES} to {_MAX_SECRET_BYTES} random bytes in base64"
            )
        return secret

    @model_validator(mode="after")
    def _check_webhook(self) -> Self:
        if (self.webhook_url is None) != (self.webhook_secret is None):
            raise ValueError("webhook_url and webhook_secret go together")
        return self

    def options(self) -> JobOptions:
        """A copy of the labelling options, without the files and the webhook."""
        return JobOptions(**self.model_dump(include=set(JobOptions.model_fields)))

    def fingerprint(self, extra: object) -> str:
        """A SHA-256 of the fields, the files' contents and `extra`, by which a repeated request is recognised."""
        fields = self.model_dump(exclude=set(_FILE_FIELDS), exclude_defaults=True)
        digest = hashlib.sha256(repr((fields, extra)).encode())
        for name in _FILE_FIELDS:
            for upload in self._files_in(name):
                digest.update(hashlib.file_digest(upload.file, "sha256").digest())  # type: ignore[call-overload]
                upload.file.seek(0)
            digest.update(b",")
        return digest.hexdigest()

    def _files_in(self, field: str) -> list[UploadFile]:
        value = getattr(self, field, None)
        if isinstance(value, list):
            return value
        return [value] if value else []


class Submission(JobForm):
    """The form of `POST /v1/jobs`. It takes one of `file`, `upload`, `url` and `job`."""

    file: UploadFile | None = Field(None, description="A LAS, LAZ or PLY file.")
    upload: str | None = Field(None, max_length=MAX_URL_LENGTH, description="The id or URL of a finished tus upload.")
    url: str | None = Field(None, max_length=MAX_URL_LENGTH, description="An http, https or s3 URL of the input.")
    job: str | None = Field(None, max_length=MAX_URL_LENGTH, description="A job whose input and reference to reuse.")
    reference: UploadFile | None = Field(None, description="The same points in the same order, with true classes.")
    reference_upload: str | None = Field(None, max_length=MAX_URL_LENGTH, description="The reference, as an `upload`.")
    reference_url: str | None = Field(None, max_length=MAX_URL_LENGTH, description="The reference, as a `url`.")

    @field_validator("file", "reference")
    @classmethod
    def _drop_blank_file(cls, upload: UploadFile | None) -> UploadFile | None:
        """A browser sends an empty, nameless file for a field that was left blank."""
        return upload if upload and (upload.filename or upload.size) else None

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if _count_given(self.file, self.upload, self.url, self.job) != 1:
            raise ValueError("a job takes one of file, upload, url and job")
        if _count_given(self.reference, self.reference_upload, self.reference_url) > 1:
            raise ValueError("a job takes at most one of reference, reference_upload and reference_url")
        return self


class SetForm(JobForm):
    """The form of `POST /v1/sets`. Repeat `file`, `upload` or `url` for each tile; they are listed in that order."""

    file: list[UploadFile] = Field([], description=f"Up to {MAX_SET_FILES} LAS, LAZ or PLY files.")
    upload: list[Url] = Field([], description="The ids or URLs of finished tus uploads.")
    url: list[Url] = Field([], description="http, https or s3 URLs.")
    separately: bool = Field(False, description="Take no context from other tiles.")

    @property
    def tile_count(self) -> int:
        return len(self.file) + len(self.upload) + len(self.url)

    @model_validator(mode="after")
    def _check_tile_count(self) -> Self:
        if not 0 < self.tile_count <= MAX_SET_TILES:
            raise ValueError(f"a set takes 1 to {MAX_SET_TILES:,} tiles, each as a file, an upload or a url")
        return self


def reject_form_mistakes(*repeatable: str) -> Callable[[Request], Awaitable[None]]:
    """A dependency that explains the mistakes that FastAPI would ignore, or describe in Python's terms.

    `repeatable` names the fields that may be given more than once.
    """

    async def check(request: Request) -> None:
        if request.query_params:
            first_name = next(iter(request.query_params))
            raise HTTPException(422, f"{first_name}: options go in the form, not in the URL")
        form = await request.form()
        fields = form.multi_items()
        counts = Counter(name for name, _ in fields)
        for name, value in fields:
            if counts[name] > 1 and name not in repeatable:
                hint = "; several tiles go to /v1/sets" if name in TILE_FIELDS else ""
                raise HTTPException(422, f"{name}: given more than once, and a job takes one{hint}")
            is_left_blank = value == "" and name not in repeatable
            if name in _FILE_FIELDS and isinstance(value, str) and not is_left_blank:
                raise HTTPException(422, f"{name}: must be an uploaded file, not text; in curl, put @ before its name")

    return check


def safe_filename(name: str | None) -> str:
    """A client's name for a file, without folders or control characters, and never empty."""
    base_name = PureWindowsPath(name or "").name  # splits at both / and \
    printable = "".join(filter(str.isprintable, base_name))
    return printable[-MAX_NAME_LENGTH:] or "upload"


def filename_from_url(url: str) -> str:
    without_query = url.partition("?")[0]
    return safe_filename(unquote(without_query))


def signing_key(secret: str) -> bytes:
    """The bytes of a webhook secret. Raises ValueError unless it is base64."""
    return base64.b64decode(secret.removeprefix(_SECRET_PREFIX), validate=True)


def _count_given(*values: object) -> int:
    return sum(value is not None for value in values)
