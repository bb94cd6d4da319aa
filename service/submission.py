"""The form that asks for a job."""

import base64
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import PureWindowsPath
from typing import Self

from fastapi import HTTPException, Request, UploadFile
from pydantic import Field, field_validator, model_validator

from api_schemas.job import JobOptions

MAX_NAME_LENGTH, MAX_URL_LENGTH = 200, 8000
SECRET_PREFIX = "whsec_"
_FILE_FIELDS = ("file", "reference")


class JobForm(JobOptions):
    """What the forms for a job and for a set share."""

    webhook_url: str | None = Field(None, max_length=MAX_URL_LENGTH, description="Is sent the job when it has ended.")
    webhook_secret: str | None = Field(None, description="Signs the webhook: `whsec_` and 24 to 64 bytes in base64.")

    @field_validator("webhook_secret")
    @classmethod
    def _a_signing_key(cls, secret: str | None) -> str | None:
        try:
            if secret is None or 24 <= len(signing_key(secret)) <= 64:
                return secret
        except ValueError:
            pass
        raise ValueError(f"must be {SECRET_PREFIX} and 24 to 64 random bytes in base64")

    @model_validator(mode="after")
    def _whole_webhook(self) -> Self:
        if (self.webhook_url is None) != (self.webhook_secret is None):
            raise ValueError("webhook_url and webhook_secret go together")
        return self

    def options(self) -> JobOptions:
        return JobOptions(**self.model_dump(include=set(JobOptions.model_fields)))

    def fingerprint(self, besides: object) -> str:
        """The same for two forms only if their fields and files' contents are."""
        fields = self.model_dump(exclude=set(_FILE_FIELDS), exclude_defaults=True)
        digest = hashlib.sha256(repr((fields, besides)).encode())
        for given in (getattr(self, name, None) for name in _FILE_FIELDS):
            for upload in filter(None, given if isinstance(given, list) else [given]):
                digest.update(hashlib.file_digest(upload.file, "sha256").digest())
                upload.file.seek(0)
            digest.update(b",")
        return digest.hexdigest()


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
    def _unless_blank(cls, upload: UploadFile | None) -> UploadFile | None:
        """A browser sends an empty, nameless file for a field that was left blank."""
        return upload if upload and (upload.filename or upload.size) else None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if sum(source is not None for source in (self.file, self.upload, self.url, self.job)) != 1:
            raise ValueError("a job takes one of file, upload, url and job")
        if sum(source is not None for source in (self.reference, self.reference_upload, self.reference_url)) > 1:
            raise ValueError("a job takes at most one of reference, reference_upload and reference_url")
        return self


def refusing_slips(*repeatable: str) -> Callable[[Request], Awaitable[None]]:
    """Names the mistakes in a form that would otherwise be ignored, or be explained in Python's terms."""

    async def check(request: Request) -> None:
        if request.query_params:
            raise HTTPException(422, f"{next(iter(request.query_params))}: options go in the form, not in the URL")
        fields = (await request.form()).multi_items()
        times = Counter(name for name, _ in fields)
        for name, value in fields:
            if times[name] > 1 and name not in repeatable:
                hint = "; several tiles go to /v1/sets" if name in ("file", "upload", "url") else ""
                raise HTTPException(422, f"{name}: given more than once, and a job takes one{hint}")
            if name in _FILE_FIELDS and (value or name in repeatable) and isinstance(value, str):
                raise HTTPException(422, f"{name}: must be an uploaded file, not text; in curl, put @ before its name")

    return check


def plain_name(name: str | None) -> str:
    """A file's name, without folders or control characters."""
    return "".join(filter(str.isprintable, PureWindowsPath(name or "").name))[-MAX_NAME_LENGTH:] or "upload"


def signing_key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)
