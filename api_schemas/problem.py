"""Errors, as HTTP problem documents and as one line of text."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel

_MAX_ERRORS_SHOWN = 5
_MAX_FIELD_LENGTH = 80  # characters


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's first few validation errors on one line, each led by the field's name."""
    descriptions = []
    for error in islice(errors, _MAX_ERRORS_SHOWN):
        field = ".".join(str(part) for part in error["loc"])[:_MAX_FIELD_LENGTH]
        is_unknown = error["type"] == "extra_forbidden"
        message = "unknown name" if is_unknown else error["msg"].removeprefix("Value error, ")
        descriptions.append(f"{field}: {message}" if field else message)
    return "; ".join(descriptions)
