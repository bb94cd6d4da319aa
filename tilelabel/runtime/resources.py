"""What a run may use of its machine. Neither threads nor memory change a label."""

import os
from typing import Annotated, Literal

from pydantic import DirectoryPath, Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from api_schemas.options import AnyCase
from api_schemas.problem import describe_invalid
from tilelabel.errors import BadOptionError

BYTES_PER_MB = 1_000_000


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _half_the_memory_mb() -> int:
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return memory_bytes // 2 // BYTES_PER_MB


class Resources(BaseSettings):
    """The settings that come from TILELABEL_ variables, and not from a job's options."""

    model_config = SettingsConfigDict(env_prefix="TILELABEL_", env_ignore_empty=True)

    threads: PositiveInt = Field(default_factory=_usable_cores, le=1024)
    memory_mb: PositiveInt = Field(default_factory=_half_the_memory_mb, description="For the blocks in progress.")
    backend: Annotated[Literal["auto", "onnx", "torch"], AnyCase] = "auto"
    models_dir: DirectoryPath | None = Field(None, description="Holds bundles that go by their folders' names.")

    @classmethod
    def from_environment(cls) -> "Resources":
        try:
            return cls()
        except ValidationError as error:
            raise BadOptionError(f"bad TILELABEL_ setting {describe_invalid(error.errors())}") from None
