"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from api_schemas.problem import Problem, describe_invalid
from tilelabel.errors import OutputError, TilelabelError

MEDIA_TYPE = "application/problem+json"


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(document.model_dump(), status, headers, MEDIA_TYPE)


def documented(descriptions: dict[int | str, str]) -> dict[int | str, dict[str, Any]]:
    """OpenAPI entries for a route's errors."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {status: {"description": text, "content": content} for status, text in descriptions.items()}


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> JSONResponse:
        if isinstance(error.__cause__, OSError):  # FastAPI calls this a parsing error
            return problem(507, f"the upload cannot be stored in TMPDIR: {error.__cause__.strerror}")
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        return problem(422, describe_invalid({**entry, "loc": entry["loc"][1:]} for entry in error.errors()))

    @app.exception_handler(TilelabelError)
    def unusable(request: Request, error: TilelabelError) -> JSONResponse:
        return problem(507 if isinstance(error, OutputError) else 422, str(error))

    @app.exception_handler(Exception)
    def unexpected(request: Request, error: Exception) -> JSONResponse:
        return problem(500, "an unexpected error stopped the request; the service's log has the details")
