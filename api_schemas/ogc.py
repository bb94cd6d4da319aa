"""The documents of OGC API - Processes 1.0. On the wire, names are in camel case."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from api_schemas.job import MAX_URL_LENGTH, JobOptions, Status
from api_schemas.options import RESULT_TYPES, Product

PROCESS_ID = "label"
RELATIONS = "http://www.opengis.net/def/rel/ogc/1.0"
EXCEPTIONS = "http://www.opengis.net/def/exceptions/ogcapi-processes-1/1.0"

OutputId = Literal["result", "metrics", Product]
Url = Annotated[str, Field(min_length=1, max_length=MAX_URL_LENGTH)]


class Document(BaseModel):
    """The base of the standard's documents, whose JSON names are in camel case."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class TypedLink(Document):
    href: str
    rel: str | None = None
    type: str = "application/json"


class LandingPage(Document):
    title: str
    description: str
    links: list[TypedLink]


class Conformance(Document):
    conforms_to: list[str]


class ProcessSummary(Document):
    id: str
    version: str
    title: str
    description: str
    job_control_options: list[str]
    output_transmission: list[str]
    links: list[TypedLink]


class ProcessList(Document):
    processes: list[ProcessSummary]
    links: list[TypedLink]


class Process(ProcessSummary):
    inputs: dict[str, dict[str, Any]]
    outputs: dict[str, dict[str, Any]]


class StatusInfo(Document):
    type: Literal["process"] = "process"
    process_id: Annotated[str, Field(alias="processID")] = PROCESS_ID
    job_id: Annotated[str, Field(alias="jobID")]
    status: Status
    message: str | None = None
    progress: int
    created: datetime
    started: datetime | None = None
    finished: datetime | None = None
    links: list[TypedLink]


class StatusList(Document):
    jobs: list[StatusInfo]
    links: list[TypedLink]


class FileInput(Document):
    """A link to a file, or its bytes in base64. The content tells the format, so a media type is ignored."""

    href: Url | None = None
    value: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_text(cls, given: object) -> object:
        return {"value": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if (self.href is None) == (self.value is None):
            raise ValueError("must have either an href, or a value in base64")
        return self


class Inputs(JobOptions):
    """The files, and every option of a job."""

    tile: FileInput = Field(description="A LAS, LAZ or PLY file.")
    reference: FileInput | None = Field(None, description="The same points in the same order, with true classes.")

    @model_validator(mode="before")
    @classmethod
    def _unwrap_options(cls, given: object) -> object:
        """The standard lets any value come as `{"value": ...}`."""
        if not isinstance(given, dict):
            return given
        unwrapped = dict(given)
        for name, value in given.items():
            if name in JobOptions.model_fields and isinstance(value, dict) and "value" in value:
                unwrapped[name] = value["value"]
        return unwrapped


class Format(Document):
    media_type: str | None = None


class Output(Document):
    format: Format = Format()
    transmission_mode: Literal["reference", "value"] = Field(
        "reference", description="`value` takes effect in a raw response. A document always holds links."
    )


class Subscriber(Document):
    model_config = ConfigDict(extra="forbid")

    success_uri: Url | None = None
    in_progress_uri: Url | None = None
    failed_uri: Url | None = None


class ResponseOptions(Document):
    """The part of an execute request that says which outputs to return, in what form, and which URLs to call back."""

    outputs: dict[OutputId, Output] = Field({}, description="By default, all that the job makes.")
    response: Literal["raw", "document"] = "raw"
    subscriber: Subscriber = Subscriber()

    @property
    def wants_raw_value(self) -> bool:
        """Whether the response is to be an output's own bytes, and not links."""
        by_value = any(output.transmission_mode == "value" for output in self.outputs.values())
        return self.response == "raw" and by_value


# The body of an execute request.
class Execute(ResponseOptions):
    inputs: Inputs

    @model_validator(mode="after")
    def _check_single_raw_output(self) -> Self:
        if self.wants_raw_value and len(self.outputs) > 1:
            raise ValueError("outputs: a raw response by value holds only one, so ask for references or a document")
        return self

    @model_validator(mode="after")
    def _apply_result_media_type(self) -> Self:
        """Set `output_format` from the media type that was requested for the result, if any."""
        requested = self.outputs.get("result", Output()).format.media_type
        if not requested:
            return self
        formats = {media_type: name for name, media_type in RESULT_TYPES.items()}
        if self.inputs.output_format:
            formats = {RESULT_TYPES[self.inputs.output_format]: self.inputs.output_format}
        if requested not in formats:
            raise ValueError(f"outputs.result.format.mediaType: with these inputs, must be {' or '.join(formats)}")
        self.inputs.output_format = formats[requested]
        return self


class StoredResponseOptions(ResponseOptions):
    """What a job's row keeps of its execute request."""

    base_url: str  # for the links in callbacks, which have no request to take it from
