"""Checks made before a request's body is read."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.problems import problem

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})


class RequestGuard:
    """Limits the size of uploads, and keeps other sites' pages, open in the user's browser, away from the jobs."""

    def __init__(self, app: ASGIApp, host_names: frozenset[str] | None, max_body_bytes: int) -> None:
        self._app, self._host_names, self._max_body_bytes = app, host_names, max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        try:
            if scope["type"] == "http":
                self._check(scope["method"], Headers(scope=scope))
        except HTTPException as refusal:
            await problem(refusal.status_code, refusal.detail)(scope, receive, send)
        else:
            await self._app(scope, counted_receive, send)

    def _check(self, method: str, headers: Headers) -> None:
        host = headers.get("host", "")
        if self._host_names is not None and _host_name(host) not in self._host_names:
            raise HTTPException(
                400, f"the Host {host!r} is not served: use one of {', '.join(sorted(self._host_names))}"
            )
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            raise HTTPException(403, f"pages from {headers['origin']!r} may not use this service")
        if method == "POST" and not headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise HTTPException(415, "send the file as multipart/form-data, as curl -F file=@tile.laz does")
        if (length := headers.get("content-length", "")).isdecimal():
            self._check_size(int(length))

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise HTTPException(413, f"the upload exceeds the limit of {self._max_body_bytes:,} bytes")


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
