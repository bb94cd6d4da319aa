"""The query of the job list."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import ColumnElement, false, func

from api_schemas.job import Status
from api_schemas.ogc import PROCESS_ID
from jobstore.database.rows import JobRow, Now
from tilelabel.errors import BadOptionError

_ROUNDING = 1e-6  # times are shown in whole microseconds
_Commas = BeforeValidator(lambda values: [word for value in values for word in value.split(",")])
Limit = Annotated[int, Field(ge=1, le=10_000)]
Seconds = Annotated[int | None, Field(ge=0, le=2**31, description="In seconds, from the job's start.")]


class JobFilter(BaseModel):
    type: Annotated[list[Literal["process"]], _Commas] = []
    processID: Annotated[list[str], _Commas] = []
    status: Annotated[list[Status], _Commas] = Field([], description="By default, all but `accepted`.")
    datetime: str | None = Field(None, description="When it was created: an RFC 3339 time, or FROM/TO with `..` open.")
    minDuration: Seconds = None
    maxDuration: Seconds = None
    limit: Limit = 10
    before: int | None = Field(None, ge=1, le=2**53, description="Set by a page's `next` link.")

    def conditions(self) -> list[ColumnElement[bool]]:
        duration = func.coalesce(JobRow.finished, Now()) - JobRow.started
        first, last = _interval(self.datetime) if self.datetime is not None else (None, None)
        chosen = [
            JobRow.status.in_(self.status) if self.status else JobRow.status != "accepted",
            None if not self.processID or PROCESS_ID in self.processID else false(),
            None if first is None else JobRow.created >= first - _ROUNDING,
            None if last is None else JobRow.created <= last + _ROUNDING,
            None if self.minDuration is None else duration >= self.minDuration,
            None if self.maxDuration is None else duration <= self.maxDuration,
        ]
        return [condition for condition in chosen if condition is not None]


def _interval(text: str) -> tuple[float | None, float | None]:
    try:
        ends = [None if end in ("", "..") else datetime.fromisoformat(end.upper()) for end in text.split("/")]
    except ValueError:
        ends = []
    if len(ends) > 2 or not any(ends) or not all(end.tzinfo for end in ends if end):
        raise BadOptionError("datetime: must look like 2026-05-01T12:00:00Z, or be two with / between, or one and ..")
    seconds = [end.timestamp() if end else None for end in ends]
    return seconds[0], seconds[-1]
