"""Settings of the service and the worker, read from TILELABEL_* environment variables."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    DirectoryPath,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    PostgresDsn,
    RedisDsn,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from api_schemas.options import AnyCase

ENVIRONMENT_PREFIX = "TILELABEL_"
_HOST = r"([a-z0-9_.-]+|\[[0-9a-f:]+\])"
_PORT = r"(:\d{1,5})?"


def _like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must look like {example}")
        return text

    return AfterValidator(check)


HostName = Annotated[str, AnyCase, _like(_HOST, "lidar.example.org")]
HostAndPort = Annotated[str, AnyCase, _like(_HOST + _PORT, "data.example.org or data.example.org:8443")]
Origin = Annotated[str, AnyCase, _like(f"https?://{_HOST}{_PORT}", "https://gis.example.org")]
PublicUrl = Annotated[
    str,
    _like(rf"https?://{_HOST}{_PORT}(/[A-Za-z0-9._~-]+)*/?", "https://example.org/lidar"),
    AfterValidator(lambda url: url.rstrip("/")),
]
S3Folder = Annotated[
    str,
    _like(r"s3://[a-z0-9.-]+(/[^/?#]+)*/?", "s3://bucket/folder"),
    AfterValidator(lambda url: url.rstrip("/") + "/"),
]
_Split = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)
_Join = PlainSerializer(",".join)


class Settings(BaseSettings):
    """docs/reference/settings.md explains each."""

    model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True)

    data_dir: Path = Path("tilelabel-data")
    database_url: PostgresDsn | None = None
    redis_url: RedisDsn | None = None
    storage_url: S3Folder | None = None
    models_dir: DirectoryPath | None = None

    public_url: PublicUrl | None = None
    allowed_hosts: Annotated[list[HostName], NoDecode, _Split, _Join] = Field(default_factory=list)
    allowed_origins: Annotated[list[Origin], NoDecode, _Split, _Join] = Field(default_factory=list)
    outbound_hosts: Annotated[list[HostAndPort], NoDecode, _Split, _Join] = Field(default_factory=list)
    input_folders: Annotated[list[S3Folder], NoDecode, _Split, _Join] = Field(default_factory=list)

    max_upload_bytes: PositiveInt = 50 << 30
    max_queued_jobs: PositiveInt = 100_000
    max_requests_per_minute: PositiveInt = 60_000
    min_free_bytes: NonNegativeInt = 256 << 20

    lease_seconds: PositiveFloat = 30
    max_attempts: PositiveInt = 3
    small_job_points: NonNegativeInt = 2_000_000
    region_points: PositiveInt = 8_000_000
    upload_expiry_hours: PositiveFloat = Field(24, le=1e6)
    retention_days: PositiveFloat | None = None
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().resolve()

    def as_environment(self) -> dict[str, str]:
        values = self.model_dump(mode="json", exclude_none=True)
        return {ENVIRONMENT_PREFIX + name.upper(): str(value) for name, value in values.items()}

    def make_data_dir(self) -> Path:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir
