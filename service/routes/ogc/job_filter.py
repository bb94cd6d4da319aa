"""The query parameters of the job list, and the SQL conditions that they stand for."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import ColumnElement, false, func

from api_schemas.job import MAX_JOB_NUMBER, Status
from api_schemas.ogc import PROCESS_ID
from jobstore.database.rows import JobRow, Now
from tilelabel.errors import BadOptionError

_TIME_TOLERANCE_SECONDS = 1e-6  # times are shown in whole microseconds
_BAD_INTERVAL = "datetime: must look like 2026-05-01T12:00:00Z, or be two with / between, or one and .."


def _split_at_commas(values: list[str]) -> list[str]:
    items = []
    for value in values:
        items += value.split(",")
    return items


_CommaSeparated = BeforeValidator(_split_at_commas)
Limit = Annotated[int, Field(ge=1, le=10_000)]
Seconds = Annotated[int | None, Field(ge=0, le=2**31, description="In seconds, from the job's start.")]


class JobFilter(BaseModel):
    """The parameters of `GET /ogc/jobs`, under the standard's names."""

    type: Annotated[list[Literal["process"]], _CommaSeparated] = []
    processID: Annotated[list[str], _CommaSeparated] = []
    status: Annotated[list[Status], _CommaSeparated] = Field([], description="By default, all but `accepted`.")
    datetime: str | None = Field(None, description="When it was created: an RFC 3339 time, or FROM/TO with `..` open.")
    minDuration: Seconds = None
    maxDuration: Seconds = None
    limit: Limit = 10
    before: int | None = Field(None, ge=1, le=MAX_JOB_NUMBER, description="Set by a page's `next` link.")

    def conditions(self) -> list[ColumnElement[bool]]:
        conditions = [JobRow.status.in_(self.status) if self.status else JobRow.status != "accepted"]
        if self.processID and PROCESS_ID not in self.processID:
            conditions.append(false())

        if self.datetime is not None:
            earliest, latest = _parse_interval(self.datetime)
            if earliest is not None:
                conditions.append(JobRow.created >= earliest - _TIME_TOLERANCE_SECONDS)
            if latest is not None:
                conditions.append(JobRow.created <= latest + _TIME_TOLERANCE_SECONDS)

        duration = func.coalesce(JobRow.finished, Now()) - JobRow.started
        if self.minDuration is not None:
            conditions.append(duration >= self.minDuration)
        if self.maxDuration is not None:
            conditions.append(duration <= self.maxDuration)
        return conditions


def _parse_interval(text: str) -> tuple[float | None, float | None]:
    """The start and end of TIME or FROM/TO in seconds since 1970, with None for an open end."""
    ends = [_parse_time(part) for part in text.split("/")]
    if len(ends) > 2 or all(end is None for end in ends):
        raise BadOptionError(_BAD_INTERVAL)
    return ends[0], ends[-1]


def _parse_time(text: str) -> float | None:
    if text in ("", ".."):
        return None
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        raise BadOptionError(_BAD_INTERVAL) from None
    if time.tzinfo is None:
        raise BadOptionError(_BAD_INTERVAL)
    return time.timestamp()
