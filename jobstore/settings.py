"""Settings of the service and the worker, read from TILELABEL_* environment variables."""

from pathlib import Path

from pydantic import DirectoryPath, Field, PositiveFloat, PositiveInt, RedisDsn, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

ENVIRONMENT_PREFIX = "TILELABEL_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True)

    data_dir: Path = Path("tilelabel-data")
    redis_url: RedisDsn | None = None
    models_dir: DirectoryPath | None = None
    max_upload_bytes: PositiveInt = 50 << 30
    lease_seconds: PositiveFloat = Field(30, description="How long a silent worker keeps its job.")
    max_attempts: PositiveInt = Field(3, description="How many workers a job may outlive before it fails.")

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
