"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from api_schemas.model_card import ModelCard
from jobstore.store import JobStore
from service.background.maintenance import running_maintenance
from service.middleware.auth_and_limits import DOCS_FILES, AuthAndLimits, Owner
from service.middleware.origins import SiteGuard
from service.problems import answer_with_problems, documented
from service.routes.jobs import job_routes
from service.routes.monitoring import RequestTimer, monitoring_routes
from service.routes.ogc.routes import ogc_routes
from service.routes.page import add_page
from service.routes.sets import set_routes
from service.routes.uploads import announce_tus, upload_routes
from tilelabel.inference.bundle import Bundle, bundle_folders
from worker.broker import create_celery
from worker.embedded import embedded_worker

_ERRORS: dict[int | str, str] = {
    "4XX": "The request cannot be served; `detail` says why.",
    503: "The database or the file store is down. Try again after `Retry-After`.",
    507: "The disk is full. Try again after `Retry-After`.",
}


def create_app(store: JobStore, *, with_worker: bool, listening_on: str = "127.0.0.1") -> FastAPI:
    settings, celery, registry = store.settings, create_celery(store.settings), CollectorRegistry()
    settings.make_data_dir()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with celery, running_maintenance(store), embedded_worker(settings) if with_worker else nullcontext():
            yield

    app = FastAPIOffline(
        title="tilelabel",
        summary="Upload a LiDAR tile, poll the job, and download the same points with ASPRS classes.",
        version=version("tilelabel"),
        servers=[{"url": settings.public_url}] if settings.public_url else None,
        lifespan=lifespan,
        responses=documented(_ERRORS),
        generate_unique_id_function=lambda route: route.name,
        static_url=DOCS_FILES,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        form_limits={"max_files": 8, "max_fields": 64, "max_part_size": 64 << 10},  # fields are held in memory
        middleware=[  # outermost first; a browser's preflight carries no key
            Middleware(RequestTimer, registry),
            Middleware(SiteGuard, settings, listening_on),
            Middleware(CORSMiddleware, settings.allowed_origins, ["*"], ["*"], expose_headers=["*"]),
            Middleware(announce_tus),
            Middleware(AuthAndLimits, store),
        ],
    )
    answer_with_problems(app)
    app.include_router(job_routes(store, celery))
    app.include_router(set_routes(store, celery))
    app.include_router(upload_routes(store))
    app.include_router(ogc_routes(store, celery))
    app.include_router(monitoring_routes(store, celery, registry))

    @app.get("/v1/models", tags=["models"])
    def list_models(owner: Owner) -> list[ModelCard]:
        """The cards of the models that a job may name."""
        return [Bundle.load(folder).card for folder in bundle_folders(settings.models_dir).values()]

    add_page(app)
    return app
