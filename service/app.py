"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from api_schemas.model_card import ModelCard
from jobstore.settings import Settings
from jobstore.table import JobTable
from service.guard import LOOPBACK_NAMES, RequestGuard
from service.job_routes import job_routes
from service.problems import answer_with_problems, documented
from tilelabel.bundle import Bundle, bundle_folders
from worker.broker import create_celery
from worker.embedded import embedded_worker


def create_app(settings: Settings, *, with_worker: bool, host_names: frozenset[str] | None = LOOPBACK_NAMES) -> FastAPI:
    """`host_names` are those that requests may address; None allows any."""
    table, celery = JobTable(settings), create_celery(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(table), celery, embedded_worker(settings) if with_worker else nullcontext():
            yield

    app = FastAPI(
        title="tilelabel",
        summary="Upload a LiDAR tile, poll the job, and download the same points with ASPRS classes.",
        version=version("tilelabel"),
        lifespan=lifespan,
        responses=documented({"4XX": "The request cannot be served; `detail` says why."}),
        generate_unique_id_function=lambda route: route.name,
    )
    answer_with_problems(app)
    app.add_middleware(RequestGuard, host_names=host_names, max_body_bytes=settings.max_upload_bytes)
    app.include_router(job_routes(settings, table, celery))

    @app.get("/v1/models", tags=["models"])
    def list_models() -> list[ModelCard]:
        """The cards of the models that a job may name."""
        return [Bundle.load(folder).card for folder in bundle_folders(settings.models_dir).values()]

    @app.get("/healthz", tags=["health"])
    async def health() -> dict[str, str]:
        """Answers while the API is alive."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app
