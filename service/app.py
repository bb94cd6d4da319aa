"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from jobstore.store import JobStore
from service.background.maintenance import running_maintenance
from service.middleware.auth_and_limits import AuthAndLimits
from service.middleware.origins import HostAndOriginCheck
from service.middleware.timing import RequestTimer
from service.paths import DOCS_FILES
from service.problems import add_error_handlers, error_responses
from service.routes.jobs import job_routes
from service.routes.models import model_routes
from service.routes.monitoring import monitoring_routes
from service.routes.ogc.routes import ogc_routes
from service.routes.page import add_page
from service.routes.sets import set_routes
from service.routes.uploads import tus_version_middleware, upload_routes
from worker.broker import create_celery
from worker.embedded import embedded_worker

_MAX_FIELD_BYTES = 64 * 1024  # a form's text fields are held in memory

_COMMON_ERRORS: dict[int | str, str] = {
    "4XX": "The request cannot be served; `detail` says why.",
    503: "The database or the file store is down. Try again after `Retry-After`.",
    507: "The disk is full. Try again after `Retry-After`.",
}


def create_app(store: JobStore, *, with_worker: bool, listening_on: str = "127.0.0.1") -> FastAPI:
    """Build the application. `with_worker` also runs a worker process for as long as the application runs."""
    settings = store.settings
    settings.make_data_dir()
    celery = create_celery(settings)
    registry = CollectorRegistry()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        worker = embedded_worker(settings) if with_worker else nullcontext()
        with celery, running_maintenance(store), worker:
            yield

    # Outermost first. CORS comes before authentication, since a browser's preflight request carries no key.
    middleware = [
        Middleware(RequestTimer, registry),
        Middleware(HostAndOriginCheck, settings, listening_on),
        Middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        ),
        Middleware(tus_version_middleware),
        Middleware(AuthAndLimits, store),
    ]
    app = FastAPIOffline(
        title="tilelabel",
        summary="Upload a LiDAR tile, poll the job, and download the same points with ASPRS classes.",
        version=version("tilelabel"),
        servers=[{"url": settings.public_url}] if settings.public_url else None,
        lifespan=lifespan,
        responses=error_responses(_COMMON_ERRORS),
        generate_unique_id_function=lambda route: route.name,  # so a route's function name is its operation id
        static_url=DOCS_FILES,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        form_limits={"max_files": 8, "max_fields": 64, "max_part_size": _MAX_FIELD_BYTES},
        middleware=middleware,
    )
    add_error_handlers(app)
    app.include_router(job_routes(store, celery))
    app.include_router(set_routes(store, celery))
    app.include_router(upload_routes(store))
    app.include_router(ogc_routes(store, celery))
    app.include_router(monitoring_routes(store, celery, registry))
    app.include_router(model_routes(settings))
    add_page(app)
    return app
