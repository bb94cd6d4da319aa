"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import exc
from starlette.exceptions import HTTPException

from api_schemas.problem import Problem, describe_invalid
from jobstore.files.file_store import StorageError
from tilelabel.errors import OutputError, TilelabelError

MEDIA_TYPE = "application/problem+json"
OUTAGES = (StorageError, exc.OperationalError, exc.TimeoutError)
WAIT_FOR_ROOM = {"Retry-After": "60"}
_UNTYPED = "about:blank"

logger = logging.getLogger(__name__)


class TypedError(HTTPException):
    """A refusal whose document has a `type`."""

    def __init__(self, kind: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, detail, headers)
        self.kind = kind


def problem_document(status: int, detail: str, kind: str = _UNTYPED) -> dict[str, Any]:
    return Problem(type=kind, title=HTTPStatus(status).phrase, status=status, detail=detail).model_dump()


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, kind: str = _UNTYPED) -> JSONResponse:
    return JSONResponse(problem_document(status, detail, kind), status, headers, MEDIA_TYPE)


def describe_request(error: RequestValidationError) -> str:
    return describe_invalid({**entry, "loc": entry["loc"][1:]} for entry in error.errors())


def outage(request: Request, error: Exception) -> JSONResponse:
    part = "file store" if isinstance(error, StorageError) else "database"
    logger.error("The %s cannot be used: %r", part, error)
    return problem(503, f"the {part} cannot be used just now", {"Retry-After": "5"})


def documented(descriptions: dict[int | str, str]) -> dict[int | str, dict[str, Any]]:
    """OpenAPI entries for a route's errors."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {status: {"description": text, "content": content} for status, text in descriptions.items()}


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> JSONResponse:
        if isinstance(error.__cause__, OSError):  # FastAPI calls this a parsing error
            return problem(507, f"the upload cannot be stored in TMPDIR: {error.__cause__.strerror}", WAIT_FOR_ROOM)
        if error.status_code == 405 and (route := getattr(request.scope.get("route"), "path", None)):
            # Starlette names only the methods of the first route with this path.
            methods = set(map(str.upper, app.openapi()["paths"].get(route, ["get"])))
            allowed = ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))
            return problem(405, f"the method must be one of {allowed}", {"Allow": allowed})
        return problem(error.status_code, error.detail, error.headers, getattr(error, "kind", _UNTYPED))

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        return problem(422, describe_request(error))

    @app.exception_handler(TilelabelError)
    def unusable(request: Request, error: TilelabelError) -> JSONResponse:
        return problem(507, str(error), WAIT_FOR_ROOM) if isinstance(error, OutputError) else problem(422, str(error))

    for kind in OUTAGES:
        app.add_exception_handler(kind, outage)

    @app.exception_handler(Exception)
    def unexpected(request: Request, error: Exception) -> JSONResponse:
        return problem(500, "an unexpected error stopped the request; the service's log has the details")
