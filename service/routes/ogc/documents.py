"""Converting a job's row to the standard's documents: its status, its results, its failure and its callbacks."""

from typing import Any

from api_schemas.ogc import EXCEPTIONS, RELATIONS, ResponseOptions, StatusInfo, StoredResponseOptions, TypedLink
from jobstore.database.rows import JobRow
from service.job_documents import as_job, media_types, output_paths
from service.paths import JOBS, OGC
from service.problems import RETRY_WHEN_UNFINISHED, TypedError, problem_document
from tilelabel.errors import KINDS, BadFileError, BadOptionError, ModelError

_INPUT_ERRORS = (BadFileError, BadOptionError, ModelError)  # a job that fails with one of these is the caller's fault


def not_found(name: str, detail: str, headers: dict[str, str] | None = None) -> TypedError:
    """A 404 with one of the standard's exception types, such as `no-such-job`."""
    return TypedError(f"{EXCEPTIONS}/{name}", 404, detail, headers)


def invalid_parameter(detail: str) -> TypedError:
    """A 400. The standard names no type for it, and borrows this one from OWS."""
    return TypedError("InvalidParameterValue", 400, detail)


def response_options(row: JobRow) -> ResponseOptions:
    """How the client asked to get its results. A job that was created through /v1 gets a document of links."""
    if row.ogc_request:
        return ResponseOptions.model_validate(row.ogc_request)
    return ResponseOptions(response="document")


def job_url(row: JobRow, base_url: str) -> str:
    return f"{base_url}{OGC}/jobs/{row.id}"


def status_info(row: JobRow, base_url: str) -> StatusInfo:
    job = as_job(row)
    url = job_url(row, base_url)
    links = [TypedLink(href=url, rel="self")]
    if job.finished:
        relation = "exceptions" if job.error else "results"
        links.append(TypedLink(href=f"{url}/results", rel=f"{RELATIONS}/{relation}"))
    if job.tiles:  # a set's files belong to the jobs of its tiles
        links.append(TypedLink(href=f"{base_url}{JOBS}/{row.id}/tiles", rel="related"))
    return StatusInfo(
        job_id=job.id,
        status=job.status,
        message=job.error or job.stage or "; ".join(job.warnings) or None,
        progress=job.progress,
        created=job.created,
        started=job.started,
        finished=job.finished,
        links=links,
    )


def result_links(row: JobRow, base_url: str) -> dict[str, TypedLink]:
    """Links to the outputs that the client asked for, or to all, by key. Raises unless the job is successful."""
    if row.status == "failed":
        raise _failure(row)
    if row.status != "successful":
        detail = f"the job is still {row.status}, at {row.progress}%"
        raise not_found("result-not-ready", detail, RETRY_WHEN_UNFINISHED)
    requested = response_options(row).outputs
    types = media_types(row)
    links = {}
    for key, path in output_paths(row).items():
        if not requested or key in requested:
            links[key] = TypedLink(href=base_url + path, type=types.get(key, "application/json"))
    return links


def subscriber_callback(row: JobRow) -> tuple[str | None, dict[str, Any]]:
    """The subscriber's URL for the job's present status, if it gave one, and the JSON body to post there."""
    options = StoredResponseOptions.model_validate(row.ogc_request)
    base_url = options.base_url
    if row.status == "successful":
        links = result_links(row, base_url)
        body = {key: link.model_dump(exclude_none=True) for key, link in links.items()}
        return options.subscriber.success_uri, body
    if row.status == "failed":
        error = _failure(row)
        problem = problem_document(error.status_code, error.detail, error.problem_type)
        problem["instance"] = job_url(row, base_url)
        return options.subscriber.failed_uri, problem
    status = status_info(row, base_url).model_dump(mode="json", by_alias=True, exclude_none=True)
    return options.subscriber.in_progress_uri, status


def _failure(row: JobRow) -> TypedError:
    detail = f"the job failed: {row.error}"
    if KINDS.get(row.error_type or "") in _INPUT_ERRORS:
        return invalid_parameter(detail)
    return TypedError("NoApplicableCode", 500, detail)
