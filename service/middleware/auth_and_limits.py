"""API keys, and the limits on rate, size, disk space and queue length. All are checked before a body is read."""

import math
import re
import shutil
import tempfile
import time
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobstore.database.rows import NO_KEY
from jobstore.settings import Settings
from jobstore.store import JobStore
from service.paths import DOCS_FILES, JOBS, OGC, PAGE_FILES, SETS, UPLOADS
from service.problems import OUTAGE_ERRORS, RETRY_WHEN_FULL, outage_response, problem_response

# Every other path needs an API key, once the service has any.
_PUBLIC_PATHS = frozenset({"/", "/docs", "/openapi.json", "/healthz", "/readyz"})
_PUBLIC_FOLDERS = (f"{DOCS_FILES}/", f"{PAGE_FILES}/")

# A browser cannot add a header to a download link, so the web page puts the key in a cookie for these paths.
_DOWNLOAD_COOKIE = "tilelabel_download"
_DOWNLOAD_PATH = re.compile(f"{JOBS}/[^/]+/(result|metrics|products/[^/]+)")

_DISK_CHECK_INTERVAL_BYTES = 16 * 2**20

# Only declares the scheme in the OpenAPI document. The middleware does the checking.
_bearer_scheme = HTTPBearer(auto_error=False, description="An API key, if the service has any.")


async def _owner(request: Request, _: Annotated[object, Depends(_bearer_scheme)]) -> str:
    return request.state.owner


Owner = Annotated[str, Depends(_owner)]  # a route's parameter: the name of the caller's API key


class AuthAndLimits:
    """ASGI middleware that rejects a request, or else records its owner and passes it on."""

    def __init__(self, app: ASGIApp, store: JobStore) -> None:
        self._app = app
        self._store = store
        self._settings = store.settings
        self._rate = RateLimitItemPerMinute(self._settings.max_requests_per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._needs_keys = store.keys.any_made()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _is_public(scope["path"]):
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        try:
            request.state.owner = await run_in_threadpool(self._check_request, request)
        except HTTPException as error:
            response = problem_response(error.status_code, error.detail, error.headers)
            await response(scope, receive, send)
        except OUTAGE_ERRORS as error:
            response = outage_response(request, error)
            await response(scope, receive, send)
        else:
            await self._app(scope, self._with_body_limits(receive), _with_private_caching(send))

    def _check_request(self, request: Request) -> str:
        """Run all checks on the headers, and return the owner."""
        owner = self._authenticate(request)
        if owner is None:
            address = request.client.host if request.client else None
            self._check_rate(f"address {address}")
            has_header = "authorization" in request.headers
            cause = "the API key is unknown or revoked" if has_header else "an API key is needed"
            raise HTTPException(401, f"{cause}: send Authorization: Bearer KEY", {"WWW-Authenticate": "Bearer"})
        self._check_rate(f"key {owner}")

        if request.method in ("POST", "PATCH"):
            length = int(request.headers.get("content-length", 0))
            check_upload_size(length, self._settings)
            copies = 2 if request.method == "POST" else 1  # a form is spooled to disk, then copied
            self._check_disk(copies * length)
        if request.method == "POST":
            self._check_creation(request, owner)
        return owner

    def _authenticate(self, request: Request) -> str | None:
        """The name of the request's API key, NO_KEY if the service has no keys, or None if the key is not valid."""
        if not self._needs_keys:
            self._needs_keys = self._store.keys.any_made()
        if not self._needs_keys:
            return NO_KEY
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        is_download = request.method == "GET" and _DOWNLOAD_PATH.fullmatch(request.scope["path"])
        if not scheme and is_download:
            secret = request.cookies.get(_DOWNLOAD_COOKIE, "")
        elif scheme.lower() != "bearer":
            return None
        return self._store.keys.name_of(secret.strip())

    def _check_rate(self, caller: str) -> None:
        if self._limiter.hit(self._rate, caller):
            return
        reset_time = self._limiter.get_window_stats(self._rate, caller).reset_time
        wait_seconds = max(math.ceil(reset_time - time.time()), 1)
        detail = f"the limit is {self._rate.amount:,} requests a minute"
        raise HTTPException(429, detail, {"Retry-After": str(wait_seconds)})

    def _check_disk(self, needed_bytes: int) -> None:
        folders = (self._settings.data_dir, tempfile.gettempdir())
        free_bytes = min(shutil.disk_usage(folder).free for folder in folders)
        if free_bytes - needed_bytes < self._settings.min_free_bytes:
            raise HTTPException(507, "the service's disk has no room for this upload", RETRY_WHEN_FULL)

    def _check_creation(self, request: Request, owner: str) -> None:
        """Check a POST that would create an upload, a job or a set."""
        path = request.scope["path"]
        limit = self._settings.max_queued_jobs
        if path == UPLOADS and self._store.uploads.count(owner) >= limit:
            raise HTTPException(429, f"the limit is {limit:,} uploads without a job", RETRY_WHEN_FULL)

        takes_form = path in (JOBS, SETS)
        content_type = request.headers.get("content-type", "").lower()
        if takes_form and not content_type.startswith("multipart/form-data"):
            raise HTTPException(415, "send the file as multipart/form-data, as curl -F file=@tile.laz does")

        if takes_form or path.startswith(f"{OGC}/processes/"):
            is_repeat = self._store.jobs.with_idempotency_key(owner, request.headers.get("idempotency-key"))
            if not is_repeat and self._store.jobs.count_waiting(owner) >= limit:
                raise HTTPException(429, f"the queue is full: the limit is {limit:,} waiting jobs", RETRY_WHEN_FULL)

    def _with_body_limits(self, receive: Receive) -> Receive:
        """Check size and disk space again as the body arrives, since it need not declare its length."""
        received_bytes = 0

        async def limited_receive() -> Message:
            nonlocal received_bytes
            message = await receive()
            intervals_before = received_bytes // _DISK_CHECK_INTERVAL_BYTES
            received_bytes += len(message.get("body", b""))
            check_upload_size(received_bytes, self._settings)
            if received_bytes // _DISK_CHECK_INTERVAL_BYTES > intervals_before:
                self._check_disk(0)
            return message

        return limited_receive


def check_upload_size(size: int, settings: Settings) -> None:
    if size > settings.max_upload_bytes:
        raise HTTPException(413, f"the upload exceeds the limit of {settings.max_upload_bytes:,} bytes")


def _is_public(path: str) -> bool:
    return path in _PUBLIC_PATHS or path.startswith(_PUBLIC_FOLDERS)


def _with_private_caching(send: Send) -> Send:
    """Mark responses as private. Shared caches skip those to a key in a header, but not those to a key in a cookie."""

    async def private_send(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).setdefault("Cache-Control", "private")
        await send(message)

    return private_send
