"""The Prometheus histogram of response times."""

import time
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class RequestTimer:
    """ASGI middleware that measures the time from a request's start to its response's headers."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._histogram = Histogram(
            "tilelabel_request_seconds",
            "Time until the answer began.",
            labelnames=["method", "route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        has_responded = False

        async def timed_send(message: Message) -> None:
            nonlocal has_responded
            if message["type"] == "http.response.start":
                has_responded = True
                self._observe(scope, message["status"], started)
            await send(message)

        try:
            await self._app(scope, receive, timed_send)
        except Exception:
            if scope["type"] == "http" and not has_responded:
                self._observe(scope, 500, started)
            raise

    def _observe(self, scope: Scope, status: int, started: float) -> None:
        # Labels hold no text of the caller's, so their number is bounded.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._histogram.labels(method, route, status).observe(time.perf_counter() - started)
