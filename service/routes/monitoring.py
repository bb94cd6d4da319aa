"""Liveness, readiness and Prometheus metrics."""

import shutil
import time
from collections.abc import Iterator
from http import HTTPMethod

from celery import Celery
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobstore.store import JobStore
from service.middleware.auth_and_limits import Owner
from worker.readiness import unready_parts


class RequestTimer:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app, labels = app, ["method", "route", "status"]
        self._seconds = Histogram(
            "tilelabel_request_seconds", "Time until the answer began.", labels, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, has_answered = time.perf_counter(), False

        def observe(status: int) -> None:
            # Labels hold no text of the caller's, so their number has a bound.
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._seconds.labels(method, route, status).observe(time.perf_counter() - started)

        async def timed_send(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                observe(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, timed_send)
        except Exception:
            if scope["type"] == "http" and not has_answered:
                observe(500)
            raise


class _StoreCollector(Collector):
    def __init__(self, store: JobStore) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        census, jobs = self._store.jobs.census(), GaugeMetricFamily("tilelabel_jobs", "Jobs kept.", labels=["status"])
        for status in ("accepted", "running", "successful", "failed"):
            jobs.add_metric([status], census.get(status, (0, 0))[0])
        yield jobs
        waited = census.get("accepted", (0, 0))[1]
        yield GaugeMetricFamily("tilelabel_oldest_waiting_seconds", "Age of the oldest waiting job.", waited)
        free = shutil.disk_usage(self._store.settings.data_dir).free
        yield GaugeMetricFamily("tilelabel_free_bytes", "Room in this process's data folder.", free)


def monitoring_routes(store: JobStore, celery: Celery, registry: CollectorRegistry) -> APIRouter:
    router = APIRouter(tags=["monitoring"])
    registry.register(_StoreCollector(store))
    ProcessCollector(registry=registry)

    @router.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers while the API is alive."""
        return {"status": "ok"}

    @router.get("/readyz")
    def readiness() -> dict[str, str]:
        """503 unless the database, the file store and the broker answer."""
        if unready := unready_parts(store, celery):
            raise HTTPException(503, f"no answer from the {', the '.join(unready)}", {"Retry-After": "5"})
        return {"status": "ready"}

    @router.get("/metrics", response_class=PlainTextResponse)
    def prometheus_metrics(owner: Owner) -> Response:
        """Totals over all keys, in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router
