"""A job's options and status, as the service shows them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from api_schemas.options import AnyCase, FileFormat, LabelOptions, OutputFormat
from api_schemas.report import Stage

MAX_SET_TILES = 10_000
MAX_URL_LENGTH = 8000  # characters
MAX_JOB_NUMBER = 2**53  # JavaScript holds integers exactly up to here

Status = Literal["accepted", "running", "successful", "failed", "dismissed"]
Delivery = Literal["pending", "delivered", "failed"]  # the state of a job's webhook


class JobOptions(LabelOptions):
    """How to label an upload."""

    output_format: Annotated[OutputFormat | None, AnyCase] = Field(
        None, description="By default `laz` for a LAZ upload, and `las` for any other."
    )

    def format_for(self, input_format: FileFormat) -> OutputFormat:
        """The format of the result for an input in this format."""
        if self.output_format:
            return self.output_format
        return "laz" if input_format == "laz" else "las"


class Link(BaseModel):
    rel: str
    href: str


class Job(BaseModel):
    """One upload on its way to a result."""

    id: str
    status: Status
    progress: int = Field(ge=0, le=100)
    stage: Stage | None = Field(description="Null unless the job is running.")
    filename: str
    tiles: int | None = Field(description="How many it has, if it is a set.")
    options: JobOptions
    warnings: list[str]
    error: str | None = Field(description="Why the job failed.")
    error_type: str | None = Field(description="Its class in `tilelabel.errors`, such as `BadFileError`, if known.")
    output_format: OutputFormat | None = Field(description="Null until the job is successful.")
    attempts: int = Field(description="How often a worker has started it, not counting orderly hand-backs.")
    webhook: Delivery | None = Field(description="Null if none was asked for.")
    created: datetime
    started: datetime | None
    finished: datetime | None
    links: list[Link] = Field(
        description="`self`, and on success `result`, `metrics` and each product's key. A set has `tiles`."
    )


class JobList(BaseModel):
    """A page of jobs."""

    jobs: list[Job]
    links: list[Link] = Field(description="`next`, while more remain.")
