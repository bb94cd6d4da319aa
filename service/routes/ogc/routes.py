"""/ogc"""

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
from service.lookup import as_report, find_job
from service.middleware.auth_and_limits import OGC, Owner
from service.problems import TypedError, describe_request, documented
from service.routes.download import send_output
from service.routes.jobs import IdempotencyKey, announce, remove_job
from service.routes.ogc.documents import INVALID, missing, results, status_info, wishes_of
from service.routes.ogc.execution import Executor
from service.routes.ogc.job_filter import JobFilter, Limit
from service.routes.ogc.process import description, execute_schema, summary
from tilelabel.errors import OutputError, TilelabelError

# Not `oas30`, since the OpenAPI document is in version 3.1, nor `html`.
_CLASSES = ("core", "ogc-process-description", "json", "job-list", "dismiss", "callback")
_OPENAPI = "application/vnd.oai.openapi+json;version=3.1"
_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": execute_schema()}}}}
_RAW: dict[int | str, dict[str, Any]] = {204: {"description": "For `response: raw`, a `Link` header for each output."}}


class OgcRoute(APIRoute):
    """Leaves out what is null, and answers bad input with 400, as the standard does."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        named["response_model_exclude_none"] = True
        super().__init__(*arguments, **named)

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def translating(request: Request) -> Response:
            try:
                return await handle(request)
            except (TypedError, OutputError):
                raise
            except RequestValidationError as error:
                raise TypedError(INVALID, 400, describe_request(error)) from None
            except TilelabelError as error:
                raise TypedError(INVALID, 400, str(error)) from None
            except HTTPException as error:  # such as a link to an unknown or unfinished upload
                raise (
                    TypedError(INVALID, 400, error.detail) if error.status_code in (404, 409, 422) else error
                ) from None

        return translating


async def _known_process(process_id: Annotated[str, Path(examples=[PROCESS_ID])]) -> None:
    if process_id != PROCESS_ID:
        raise missing("no-such-process", f"there is no process {process_id!r}: the only one is {PROCESS_ID!r}")


def ogc_routes(store: JobStore, celery: Celery) -> APIRouter:
    router, executor = APIRouter(prefix=OGC, tags=["OGC API - Processes"], route_class=OgcRoute), Executor(store)

    async def base_url(request: Request, owner: Owner) -> str:
        """As the caller knows the service. A false header misleads only the one who sent it."""
        is_secure = request.headers.get("x-forwarded-proto", request.url.scheme).lower().startswith("https")
        return store.settings.public_url or f"{'https' if is_secure else 'http'}://{request.url.netloc}"

    def existing(owner: Owner, job_id: str) -> JobRow:
        try:
            return find_job(store, owner, job_id)
        except HTTPException as error:
            raise missing("no-such-job", error.detail) from None

    @router.get("")
    @router.get("/", include_in_schema=False)
    async def landing_page(base: Annotated[str, Depends(base_url)]) -> ogc.LandingPage:
        """Links to all the rest."""
        parts = {"conformance": "conformance", "processes": "processes", "job-list": "jobs"}
        links = [
            TypedLink(href=base + OGC, rel="self"),
            TypedLink(href=f"{base}/openapi.json", rel="service-desc", type=_OPENAPI),
            *(TypedLink(href=f"{base}{OGC}/{part}", rel=f"{RELATIONS}/{rel}") for rel, part in parts.items()),
        ]
        return ogc.LandingPage(title="tilelabel", description="Labels LiDAR tiles with ASPRS classes.", links=links)

    @router.get("/conformance")
    async def conformance(owner: Owner) -> ogc.Conformance:
        """The parts of the standard that the service meets."""
        prefix = "http://www.opengis.net/spec/ogcapi-processes-1/1.0/conf"
        return ogc.Conformance(conforms_to=[f"{prefix}/{name}" for name in _CLASSES])

    @router.get("/processes")
    def list_processes(
        base: Annotated[str, Depends(base_url)], limit: Annotated[Limit, Query()] = 10
    ) -> ogc.ProcessList:
        """There is one."""
        return ogc.ProcessList(processes=[summary(base)], links=[TypedLink(href=f"{base}{OGC}/processes", rel="self")])

    @router.get("/processes/{process_id}", dependencies=[Depends(_known_process)])
    def describe_process(base: Annotated[str, Depends(base_url)]) -> ogc.Process:
        """Its inputs and outputs."""
        return description(base)

    @router.post(
        "/processes/{process_id}/execution",
        status_code=201,
        dependencies=[Depends(_known_process)],
        openapi_extra=_BODY,
    )
    async def execute(
        request: Request,
        owner: Owner,
        base: Annotated[str, Depends(base_url)],
        response: Response,
        afterwards: BackgroundTasks,
        idempotency_key: IdempotencyKey = None,
    ) -> StatusInfo:
        """Queue a job, then poll the `Location` of the answer."""
        row = await executor.run(request, owner, idempotency_key, base)
        announce(row, afterwards, celery)
        status = status_info(row, base)
        response.headers["Location"] = status.links[0].href
        if "respond-async" in request.headers.get("prefer", "").lower():
            response.headers["Preference-Applied"] = "respond-async"
        return status

    @router.get("/jobs")
    def list_statuses(
        request: Request, owner: Owner, base: Annotated[str, Depends(base_url)], query: Annotated[JobFilter, Query()]
    ) -> ogc.StatusList:
        """Your jobs, newest first."""
        rows = store.jobs.newest(owner, query.limit + 1, query.before, query.conditions())
        shown, pages = rows[: query.limit], {"self": request.url}
        if rows[query.limit :]:
            pages["next"] = request.url.include_query_params(before=shown[-1].number)
        links = [TypedLink(href=f"{base}{OGC}/jobs?{url.query}".rstrip("?"), rel=rel) for rel, url in pages.items()]
        return ogc.StatusList(jobs=[status_info(row, base) for row in shown], links=links)

    @router.get("/jobs/{job_id}")
    async def get_status(
        row: Annotated[JobRow, Depends(existing)], base: Annotated[str, Depends(base_url)]
    ) -> StatusInfo:
        """A job's status and progress."""
        return status_info(row, base)

    @router.delete("/jobs/{job_id}")
    def dismiss(
        row: Annotated[JobRow, Depends(existing)], base: Annotated[str, Depends(base_url)], afterwards: BackgroundTasks
    ) -> StatusInfo:
        """Cancel a job if it is unfinished, and remove it with its files."""
        remove_job(store, row, afterwards)
        links = [TypedLink(href=f"{base}{OGC}/jobs", rel="up")]
        return status_info(row, base).model_copy(update={"status": "dismissed", "message": None, "links": links})

    @router.get(
        "/jobs/{job_id}/results",
        response_model=dict[str, TypedLink],
        responses=_RAW | documented({500: "The job failed for a cause other than its inputs."}),
    )
    def get_results(
        request: Request, row: Annotated[JobRow, Depends(existing)], base: Annotated[str, Depends(base_url)]
    ) -> object:
        """Links to the outputs, or the one output that was asked for raw and by value."""
        outputs, wishes = results(row, base), wishes_of(row)
        if wishes.response == "document":
            return outputs
        if wishes.wants_content:
            (key,) = outputs
            if key == "metrics":
                return JSONResponse(as_report(row).model_dump(mode="json"))
            return send_output(request, row, key, store.files)
        answer = Response(status_code=204)
        for key, link in outputs.items():
            answer.headers.append("Link", f'<{link.href}>; rel="enclosure"; type="{link.type}"; title="{key}"')
        return answer

    return router
