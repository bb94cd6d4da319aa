"""/ogc: the endpoints of OGC API - Processes."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from celery import Celery
from fastapi import APIRouter, BackgroundTasks, Depends, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from api_schemas import ogc
from api_schemas.ogc import PROCESS_ID, RELATIONS, StatusInfo, TypedLink
from jobstore.database.rows import JobRow
from jobstore.store import JobStore
from service.job_documents import as_report
from service.lookup import find_job
from service.middleware.auth_and_limits import Owner
from service.paths import OGC
from service.problems import TypedError, describe_invalid_request, error_responses
from service.routes.download import send_output
from service.routes.jobs import IdempotencyKey, announce_job, remove_job
from service.routes.ogc.documents import (
    invalid_parameter,
    job_url,
    not_found,
    response_options,
    result_links,
    status_info,
)
from service.routes.ogc.execution import ExecuteHandler
from service.routes.ogc.job_filter import JobFilter, Limit
from service.routes.ogc.process import execute_schema, process_description, process_summary
from tilelabel.errors import OutputError, TilelabelError

_CONFORMANCE_PREFIX = "http://www.opengis.net/spec/ogcapi-processes-1/1.0/conf"
# `oas30` is missing because the OpenAPI document has version 3.1.
_CONFORMANCE_CLASSES = ("core", "ogc-process-description", "json", "job-list", "dismiss", "callback")
_OPENAPI_TYPE = "application/vnd.oai.openapi+json;version=3.1"
_OPENAPI_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": execute_schema()}}}}
_RAW_RESPONSE: dict[int | str, dict[str, Any]] = {
    204: {"description": "For `response: raw`, a `Link` header for each output."}
}


class OgcRoute(APIRoute):
    """A route that omits null fields and answers all bad input with 400, as the standard requires."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords["response_model_exclude_none"] = True
        super().__init__(*arguments, **keywords)

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_with_ogc_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except (TypedError, OutputError):
                raise
            except RequestValidationError as error:
                raise invalid_parameter(describe_invalid_request(error)) from None
            except TilelabelError as error:
                raise invalid_parameter(str(error)) from None
            except HTTPException as error:
                if error.status_code in (404, 409, 422):  # such as a link to an unknown or unfinished upload
                    raise invalid_parameter(error.detail) from None
                raise

        return handle_with_ogc_errors


async def _check_process_id(process_id: Annotated[str, Path(examples=[PROCESS_ID])]) -> None:
    if process_id != PROCESS_ID:
        raise not_found("no-such-process", f"there is no process {process_id!r}: the only one is {PROCESS_ID!r}")


def ogc_routes(store: JobStore, celery: Celery) -> APIRouter:
    router = APIRouter(prefix=OGC, tags=["OGC API - Processes"], route_class=OgcRoute)
    execute_handler = ExecuteHandler(store)

    async def base_url(request: Request, owner: Owner) -> str:
        """The service's URL as the caller knows it. A false header misleads only the one who sent it."""
        if store.settings.public_url:
            return store.settings.public_url
        protocol = request.headers.get("x-forwarded-proto", request.url.scheme)
        scheme = "https" if protocol.lower().startswith("https") else "http"
        return f"{scheme}://{request.url.netloc}"

    def existing_job(owner: Owner, job_id: str) -> JobRow:
        try:
            return find_job(store, owner, job_id)
        except HTTPException as error:
            raise not_found("no-such-job", error.detail) from None

    @router.get("")
    @router.get("/", include_in_schema=False)
    async def landing_page(base: Annotated[str, Depends(base_url)]) -> ogc.LandingPage:
        """Links to the other parts of the API."""
        links = [
            TypedLink(href=base + OGC, rel="self"),
            TypedLink(href=f"{base}/openapi.json", rel="service-desc", type=_OPENAPI_TYPE),
            TypedLink(href=f"{base}{OGC}/conformance", rel=f"{RELATIONS}/conformance"),
            TypedLink(href=f"{base}{OGC}/processes", rel=f"{RELATIONS}/processes"),
            TypedLink(href=f"{base}{OGC}/jobs", rel=f"{RELATIONS}/job-list"),
        ]
        return ogc.LandingPage(title="tilelabel", description="Labels LiDAR tiles with ASPRS classes.", links=links)

    @router.get("/conformance")
    async def conformance(owner: Owner) -> ogc.Conformance:
        """The parts of the standard that the service meets."""
        return ogc.Conformance(conforms_to=[f"{_CONFORMANCE_PREFIX}/{name}" for name in _CONFORMANCE_CLASSES])

    @router.get("/processes")
    def list_processes(
        base: Annotated[str, Depends(base_url)], limit: Annotated[Limit, Query()] = 10
    ) -> ogc.ProcessList:
        """The one process, `label`."""
        links = [TypedLink(href=f"{base}{OGC}/processes", rel="self")]
        return ogc.ProcessList(processes=[process_summary(base)], links=links)

    @router.get("/processes/{process_id}", dependencies=[Depends(_check_process_id)])
    def describe_process(base: Annotated[str, Depends(base_url)]) -> ogc.Process:
        """The inputs and outputs of the process."""
        return process_description(base)

    @router.post(
        "/processes/{process_id}/execution",
        status_code=201,
        dependencies=[Depends(_check_process_id)],
        openapi_extra=_OPENAPI_BODY,
    )
    async def execute(
        request: Request,
        owner: Owner,
        base: Annotated[str, Depends(base_url)],
        response: Response,
        background: BackgroundTasks,
        idempotency_key: IdempotencyKey = None,
    ) -> StatusInfo:
        """Queue a job, then poll the `Location` of the answer."""
        row = await execute_handler.create_job(request, owner, idempotency_key, base)
        announce_job(row, background, celery)
        response.headers["Location"] = job_url(row, base)
        if "respond-async" in request.headers.get("prefer", "").lower():
            response.headers["Preference-Applied"] = "respond-async"
        return status_info(row, base)

    @router.get("/jobs")
    def list_statuses(
        request: Request, owner: Owner, base: Annotated[str, Depends(base_url)], query: Annotated[JobFilter, Query()]
    ) -> ogc.StatusList:
        """Your jobs, newest first."""
        # One more than the limit, to tell whether a next page exists.
        rows = store.jobs.newest(owner, query.limit + 1, query.before, query.conditions())
        page = rows[: query.limit]
        urls = {"self": request.url}
        if len(rows) > query.limit:
            urls["next"] = request.url.include_query_params(before=page[-1].number)
        links = [TypedLink(href=f"{base}{OGC}/jobs?{url.query}".rstrip("?"), rel=rel) for rel, url in urls.items()]
        return ogc.StatusList(jobs=[status_info(row, base) for row in page], links=links)

    @router.get("/jobs/{job_id}")
    async def get_status(
        row: Annotated[JobRow, Depends(existing_job)], base: Annotated[str, Depends(base_url)]
    ) -> StatusInfo:
        """A job's status and progress."""
        return status_info(row, base)

    @router.delete("/jobs/{job_id}")
    def dismiss(
        row: Annotated[JobRow, Depends(existing_job)],
        base: Annotated[str, Depends(base_url)],
        background: BackgroundTasks,
    ) -> StatusInfo:
        """Cancel a job if it is unfinished, and remove it with its files."""
        remove_job(store, row, background)
        links = [TypedLink(href=f"{base}{OGC}/jobs", rel="up")]
        return status_info(row, base).model_copy(update={"status": "dismissed", "message": None, "links": links})

    @router.get(
        "/jobs/{job_id}/results",
        response_model=dict[str, TypedLink],
        responses=_RAW_RESPONSE | error_responses({500: "The job failed for a cause other than its inputs."}),
    )
    def get_results(
        request: Request, row: Annotated[JobRow, Depends(existing_job)], base: Annotated[str, Depends(base_url)]
    ) -> object:
        """Links to the outputs, or the one output that was asked for raw and by value."""
        outputs = result_links(row, base)
        options = response_options(row)
        if options.response == "document":
            return outputs
        if options.wants_raw_value:
            (key,) = outputs  # the execute request was checked to ask for only one
            if key == "metrics":
                return JSONResponse(as_report(row).model_dump(mode="json"))
            return send_output(request, row, key, store.files)
        response = Response(status_code=204)
        for key, link in outputs.items():
            response.headers.append("Link", f'<{link.href}>; rel="enclosure"; type="{link.type}"; title="{key}"')
        return response

    return router
