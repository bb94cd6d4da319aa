"""Turning every error into an RFC 9457 problem document."""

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
OUTAGE_ERRORS = (StorageError, exc.OperationalError, exc.TimeoutError)  # the file store or the database is down
_DEFAULT_TYPE = "about:blank"

# Response headers, with the wait in seconds.
RETRY_WHEN_UNFINISHED = {"Retry-After": "1"}
RETRY_WHEN_DOWN = {"Retry-After": "5"}
RETRY_WHEN_FULL = {"Retry-After": "60"}

logger = logging.getLogger(__name__)


class TypedError(HTTPException):
    """An HTTP error whose problem document has a `type`."""

    def __init__(self, problem_type: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, detail, headers)
        self.problem_type = problem_type


def problem_document(status: int, detail: str, problem_type: str = _DEFAULT_TYPE) -> dict[str, Any]:
    return Problem(type=problem_type, title=HTTPStatus(status).phrase, status=status, detail=detail).model_dump()


def problem_response(
    status: int, detail: str, headers: Mapping[str, str] | None = None, problem_type: str = _DEFAULT_TYPE
) -> JSONResponse:
    return JSONResponse(problem_document(status, detail, problem_type), status, headers, MEDIA_TYPE)


def outage_response(request: Request, error: Exception) -> JSONResponse:
    """Log one of the OUTAGE_ERRORS, and return a 503 that leaves out its details."""
    backend = "file store" if isinstance(error, StorageError) else "database"
    logger.error("The %s cannot be used: %r", backend, error)
    return problem_response(503, f"the {backend} cannot be used just now", RETRY_WHEN_DOWN)


def describe_invalid_request(error: RequestValidationError) -> str:
    """One line that names the bad fields, without the `body` or `query` that FastAPI puts before each name."""
    return describe_invalid({**entry, "loc": entry["loc"][1:]} for entry in error.errors())


def error_responses(descriptions: dict[int | str, str]) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI entries for a route's errors, from a description for each status."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {status: {"description": text, "content": content} for status, text in descriptions.items()}


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def http_error(request: Request, error: HTTPException) -> JSONResponse:
        if isinstance(error.__cause__, OSError):  # FastAPI reports a full disk as a parsing error
            detail = f"the upload cannot be stored in TMPDIR: {error.__cause__.strerror}"
            return problem_response(507, detail, RETRY_WHEN_FULL)
        route_path = getattr(request.scope.get("route"), "path", None)
        if error.status_code == 405 and route_path:
            allowed = ", ".join(_allowed_methods(app, route_path))
            return problem_response(405, f"the method must be one of {allowed}", {"Allow": allowed})
        problem_type = error.problem_type if isinstance(error, TypedError) else _DEFAULT_TYPE
        return problem_response(error.status_code, error.detail, error.headers, problem_type)

    @app.exception_handler(RequestValidationError)
    def invalid_request(request: Request, error: RequestValidationError) -> JSONResponse:
        return problem_response(422, describe_invalid_request(error))

    @app.exception_handler(TilelabelError)
    def library_error(request: Request, error: TilelabelError) -> JSONResponse:
        if isinstance(error, OutputError):
            return problem_response(507, str(error), RETRY_WHEN_FULL)
        return problem_response(422, str(error))

    for error_class in OUTAGE_ERRORS:
        app.add_exception_handler(error_class, outage_response)

    @app.exception_handler(Exception)
    def unexpected_error(request: Request, error: Exception) -> JSONResponse:
        return problem_response(500, "an unexpected error stopped the request; the service's log has the details")


def _allowed_methods(app: FastAPI, route_path: str) -> list[str]:
    """The methods of all routes with this path. Starlette's own 405 names only those of the first."""
    operations = app.openapi()["paths"].get(route_path, ["get"])
    methods = {method.upper() for method in operations}
    if "GET" in methods:
        methods.add("HEAD")
    return sorted(methods)
