"""A job as the standard shows it: its status, its results, its failure and its callbacks."""

from typing import Any

from api_schemas.ogc import EXCEPTIONS, RELATIONS, KeptWishes, StatusInfo, TypedLink, Wishes
from jobstore.database.rows import JobRow
from service.lookup import as_job, output_paths
from service.middleware.auth_and_limits import JOBS, OGC
from service.problems import TypedError, problem_document
from service.routes.download import media_types
from tilelabel.errors import KINDS, BadFileError, BadOptionError, ModelError

INVALID = "InvalidParameterValue"  # the standard names a type only for what is missing, and borrows the rest from OWS


def missing(kind: str, detail: str, headers: dict[str, str] | None = None) -> TypedError:
    return TypedError(f"{EXCEPTIONS}/{kind}", 404, detail, headers)


def wishes_of(row: JobRow) -> Wishes:
    return Wishes.model_validate(row.ogc_request) if row.ogc_request else Wishes(response="document")


def status_info(row: JobRow, base_url: str) -> StatusInfo:
    job, url = as_job(row), f"{base_url}{OGC}/jobs/{row.id}"
    links = [TypedLink(href=url, rel="self")]
    if job.finished:
        links.append(TypedLink(href=f"{url}/results", rel=f"{RELATIONS}/{'exceptions' if job.error else 'results'}"))
    if job.tiles:  # whose own jobs have the files
        links.append(TypedLink(href=f"{base_url}{JOBS}/{row.id}/tiles", rel="related"))
    return StatusInfo(
        job_id=job.id,
        message=job.error or job.stage or "; ".join(job.warnings) or None,
        links=links,
        **job.model_dump(include={"status", "progress", "created", "started", "finished"}),
    )


def results(row: JobRow, base_url: str) -> dict[str, TypedLink]:
    """Of the outputs that were asked for."""
    if row.status == "failed":
        raise _failure(row)
    if row.status != "successful":
        raise missing("result-not-ready", f"the job is still {row.status}, at {row.progress}%", {"Retry-After": "1"})
    wanted, kinds = wishes_of(row).outputs, media_types(row)
    return {
        key: TypedLink(href=base_url + path, type=kinds.get(key, "application/json"))
        for key, path in output_paths(row).items()
        if key in wanted or not wanted
    }


def callback(row: JobRow) -> tuple[str | None, dict[str, Any]]:
    """Whom to tell of the job's state, if anyone, and what."""
    wishes = KeptWishes.model_validate(row.ogc_request)
    subscriber, base_url = wishes.subscriber, wishes.base_url
    if row.status == "successful":
        links = results(row, base_url).items()
        return subscriber.success_uri, {key: link.model_dump(exclude_none=True) for key, link in links}
    if row.status == "failed":
        error, job_url = _failure(row), status_info(row, base_url).links[0].href
        return subscriber.failed_uri, problem_document(error.status_code, error.detail, error.kind) | {
            "instance": job_url
        }
    return subscriber.in_progress_uri, status_info(row, base_url).model_dump(
        mode="json", by_alias=True, exclude_none=True
    )


def _failure(row: JobRow) -> TypedError:
    is_the_caller_s = KINDS.get(row.error_type or "") in (BadFileError, BadOptionError, ModelError)
    kind, status = (INVALID, 400) if is_the_caller_s else ("NoApplicableCode", 500)
    return TypedError(kind, status, f"the job failed: {row.error}")
