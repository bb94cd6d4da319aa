"""Errors, as documents and as lines."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's first few validation errors on one line, each led by the field's name."""
    lines = []
    for error in islice(errors, 5):
        field = ".".join(str(part) for part in error["loc"])[:80]
        message = "unknown name" if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")
        lines.append(f"{field}: {message}" if field else message)
    return "; ".join(lines)
