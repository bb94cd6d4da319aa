"""Keeping other sites' pages, open in a user's browser, away from the service."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from jobstore.settings import Settings
from service.problems import problem

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})


class SiteGuard:
    def __init__(self, app: ASGIApp, settings: Settings, listening_on: str) -> None:
        self._app, self._origins = app, settings.allowed_origins
        self._names = LOOPBACK_NAMES | {name.strip("[]").lower() for name in (listening_on, *settings.allowed_hosts)}
        # A proxy that rewrites Host still passes on the Origin of our own pages.
        self._own_origins = {f"https://{name}" for name in settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        if scope["type"] != "http":
            return None
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if _host_name(host) not in self._names | {scope["server"][0]}:  # probes use the address that they dialled
            return problem(400, f"the Host {host!r} is not served: it is not in TILELABEL_ALLOWED_HOSTS")
        if (
            origin is not None
            and origin.partition("://")[2] != host
            and origin not in {*self._origins, *self._own_origins}
        ):
            return problem(403, f"pages from {origin!r} may not use this service: see TILELABEL_ALLOWED_ORIGINS")
        return None


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
