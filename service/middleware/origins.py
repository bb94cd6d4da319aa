"""Checks of the Host and Origin headers, which keep other sites' pages in a user's browser from using the service."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from jobstore.settings import Settings
from service.problems import problem_response

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})


class HostAndOriginCheck:
    """ASGI middleware against DNS rebinding (by Host) and cross-site requests (by Origin)."""

    def __init__(self, app: ASGIApp, settings: Settings, listening_on: str) -> None:
        self._app = app
        configured_names = {name.strip("[]").lower() for name in (listening_on, *settings.allowed_hosts)}
        self._host_names = LOOPBACK_NAMES | configured_names
        # A proxy that rewrites Host still passes on the Origin of our own pages.
        own_origins = {f"https://{name}" for name in settings.allowed_hosts}
        self._origins = own_origins | set(settings.allowed_origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self._rejection(scope) if scope["type"] == "http" else None
        if rejection:
            await rejection(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _rejection(self, scope: Scope) -> Response | None:
        """The error response for this request, or None if it may pass."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        server_address = scope["server"][0]  # health probes send this as their Host
        if _host_name(host) not in self._host_names | {server_address}:
            return problem_response(400, f"the Host {host!r} is not served: it is not in TILELABEL_ALLOWED_HOSTS")

        origin = headers.get("origin")
        if origin is None:
            return None
        is_same_origin = origin.partition("://")[2] == host
        if is_same_origin or origin in self._origins:
            return None
        return problem_response(403, f"pages from {origin!r} may not use this service: see TILELABEL_ALLOWED_ORIGINS")


def _host_name(host: str) -> str | None:
    """A Host header without its port, or None if it is malformed."""
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
