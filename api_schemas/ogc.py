"""The documents of OGC API - Processes 1.0. On the wire, names are in camel case."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from api_schemas.job import JobOptions, Status
from api_schemas.options import RESULT_TYPES, Product

PROCESS_ID = "label"
RELATIONS = "http://www.opengis.net/def/rel/ogc/1.0"
EXCEPTIONS = "http://www.opengis.net/def/exceptions/ogcapi-processes-1/1.0"

OutputId = Literal["result", "metrics", Product]
Url = Annotated[str, Field(min_length=1, max_length=8000)]


class Document(BaseModel):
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
    def _qualified(cls, given: object) -> object:
        return {"value": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.href is None) == (self.value is None):
            raise ValueError("must have either an href, or a value in base64")
        return self


class Inputs(JobOptions):
    """The files, and every option of a job."""

    tile: FileInput = Field(description="A LAS, LAZ or PLY file.")
    reference: FileInput | None = Field(None, description="The same points in the same order, with true classes.")

    @model_validator(mode="before")
    @classmethod
    def _bare_options(cls, given: object) -> object:
        """The standard lets any value come as `{"value": ...}`."""
        if not isinstance(given, dict):
            return given
        wrapped = {name: each for name, each in given.items() if isinstance(each, dict) and "value" in each}
        return given | {name: each["value"] for name, each in wrapped.items() if name in JobOptions.model_fields}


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


class Wishes(Document):
    """How a client wants to hear of its job."""

    outputs: dict[OutputId, Output] = Field({}, description="By default, all that the job makes.")
    response: Literal["raw", "document"] = "raw"
    subscriber: Subscriber = Subscriber()

    @property
    def wants_content(self) -> bool:
        return self.response == "raw" and any(each.transmission_mode == "value" for each in self.outputs.values())


class Execute(Wishes):
    inputs: Inputs

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if self.wants_content and len(self.outputs) > 1:
            raise ValueError("outputs: a raw response by value holds only one, so ask for references or a document")
        return self

    @model_validator(mode="after")
    def _result_format(self) -> Self:
        if wanted := self.outputs.get("result", Output()).format.media_type:
            offered = {kind: name for name, kind in RESULT_TYPES.items() if self.inputs.output_format in (None, name)}
            if wanted not in offered:
                raise ValueError(f"outputs.result.format.mediaType: with these inputs, must be {' or '.join(offered)}")
            self.inputs.output_format = offered[wanted]
        return self


class KeptWishes(Wishes):
    base_url: str  # for the links in callbacks, which answer no request
