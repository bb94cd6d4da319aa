"""/healthz, /readyz and /metrics: liveness, readiness and Prometheus metrics."""

import shutil
from collections.abc import Iterator

from celery import Celery
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobstore.store import JobStore
from service.middleware.auth_and_limits import Owner
from service.problems import RETRY_WHEN_DOWN
from worker.readiness import unready_parts


class _StoreCollector(Collector):
    """Gauges of the job table and the data folder, read at each scrape."""

    def __init__(self, store: JobStore) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        by_status = self._store.jobs.count_by_status()
        jobs = GaugeMetricFamily("tilelabel_jobs", "Jobs kept.", labels=["status"])
        for status in ("accepted", "running", "successful", "failed"):
            count, _ = by_status.get(status, (0, 0))
            jobs.add_metric([status], count)
        yield jobs

        _, oldest_seconds = by_status.get("accepted", (0, 0))
        yield GaugeMetricFamily("tilelabel_oldest_waiting_seconds", "Age of the oldest waiting job.", oldest_seconds)

        free_bytes = shutil.disk_usage(self._store.settings.data_dir).free
        yield GaugeMetricFamily("tilelabel_free_bytes", "Room in this process's data folder.", free_bytes)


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
        unready = unready_parts(store, celery)
        if unready:
            raise HTTPException(503, f"no answer from the {', the '.join(unready)}", RETRY_WHEN_DOWN)
        return {"status": "ready"}

    @router.get("/metrics", response_class=PlainTextResponse)
    def prometheus_metrics(owner: Owner) -> Response:
        """Totals over all keys, in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router
