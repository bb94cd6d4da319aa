"""Keys and limits, all checked before a request's body is read."""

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
from service.problems import OUTAGES, WAIT_FOR_ROOM, outage, problem

JOBS, SETS, UPLOADS, OGC, DOCS_FILES = "/v1/jobs", "/v1/sets", "/v1/uploads", "/ogc", "/docs/static"
PAGE_FILES = "/page"
_PUBLIC_FOLDERS = (f"{DOCS_FILES}/", f"{PAGE_FILES}/")
_PUBLIC = frozenset({"/", "/docs", "/openapi.json", "/healthz", "/readyz"})  # all else needs a key
_DOWNLOAD_COOKIE = "tilelabel_download"
_is_download = re.compile(f"{JOBS}/[^/]+/(result|metrics|products/[^/]+)").fullmatch
_DISK_CHECK_BYTES = 16 << 20

bearer_key = HTTPBearer(auto_error=False, description="An API key, if the service has any.")  # for the OpenAPI document


async def _owner(request: Request, _: Annotated[object, Depends(bearer_key)]) -> str:
    return request.state.owner


Owner = Annotated[str, Depends(_owner)]


class AuthAndLimits:
    def __init__(self, app: ASGIApp, store: JobStore) -> None:
        self._app, self._store, self._settings = app, store, store.settings
        self._rate = RateLimitItemPerMinute(self._settings.max_requests_per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._needs_keys = store.keys.any_made()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PUBLIC or scope["path"].startswith(_PUBLIC_FOLDERS):
            return await self._app(scope, receive, send)
        request, received = Request(scope), 0

        async def counted_receive() -> Message:
            """A body of undeclared length meets the limits as it comes."""
            nonlocal received
            message = await receive()
            before, received = received, received + len(message.get("body", b""))
            check_size(received, self._settings)
            if before // _DISK_CHECK_BYTES != received // _DISK_CHECK_BYTES:
                self._check_disk(0)
            return message

        async def private_send(message: Message) -> None:
            """A shared cache knows to skip an answer to a key in a header, but not to one in a cookie."""
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("Cache-Control", "private")
            await send(message)

        try:
            request.state.owner = await run_in_threadpool(self._admit, request)
        except HTTPException as refusal:
            await problem(refusal.status_code, refusal.detail, refusal.headers)(scope, receive, send)
        except OUTAGES as error:
            await outage(request, error)(scope, receive, send)
        else:
            await self._app(scope, counted_receive, private_send)
        return None

    def _admit(self, request: Request) -> str:
        owner = self._authenticate(request)
        self._check_rate(f"key {owner}" if owner is not None else f"address {request.client and request.client.host}")
        if owner is None:
            cause = (
                "the API key is unknown or revoked" if "authorization" in request.headers else "an API key is needed"
            )
            raise HTTPException(401, f"{cause}: send Authorization: Bearer KEY", {"WWW-Authenticate": "Bearer"})
        if request.method in ("POST", "PATCH"):
            length = int(request.headers.get("content-length", 0))
            check_size(length, self._settings)
            self._check_disk(2 * length if request.method == "POST" else length)  # a form is spooled, then copied
        if request.method == "POST":
            self._check_creation(request, owner)
        return owner

    def _authenticate(self, request: Request) -> str | None:
        self._needs_keys = self._needs_keys or self._store.keys.any_made()
        if not self._needs_keys:
            return NO_KEY
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if not scheme and request.method == "GET" and _is_download(request.scope["path"]):  # which carries no header
            scheme, secret = "bearer", request.cookies.get(_DOWNLOAD_COOKIE, "")
        return self._store.keys.name_of(secret.strip()) if scheme.lower() == "bearer" else None

    def _check_rate(self, caller: str) -> None:
        if not self._limiter.hit(self._rate, caller):
            wait = self._limiter.get_window_stats(self._rate, caller).reset_time - time.time()
            detail = f"the limit is {self._rate.amount:,} requests a minute"
            raise HTTPException(429, detail, {"Retry-After": str(max(math.ceil(wait), 1))})

    def _check_disk(self, coming: int) -> None:
        free = min(shutil.disk_usage(folder).free for folder in (self._settings.data_dir, tempfile.gettempdir()))
        if free - coming < self._settings.min_free_bytes:
            raise HTTPException(507, "the service's disk has no room for this upload", WAIT_FOR_ROOM)

    def _check_creation(self, request: Request, owner: str) -> None:
        store, limit, path = self._store, self._settings.max_queued_jobs, request.scope["path"]
        if path == UPLOADS and store.uploads.count(owner) >= limit:
            raise HTTPException(429, f"the limit is {limit:,} uploads without a job", WAIT_FOR_ROOM)
        if path in (JOBS, SETS) and not request.headers.get("content-type", "").lower().startswith(
            "multipart/form-data"
        ):
            raise HTTPException(415, "send the file as multipart/form-data, as curl -F file=@tile.laz does")
        if path in (JOBS, SETS) or path.startswith(f"{OGC}/processes/"):
            is_repeat = store.jobs.with_idempotency_key(owner, request.headers.get("idempotency-key"))
            if not is_repeat and store.jobs.count_waiting(owner) >= limit:
                raise HTTPException(429, f"the queue is full: the limit is {limit:,} waiting jobs", WAIT_FOR_ROOM)


def check_size(size: int, settings: Settings) -> None:
    if size > settings.max_upload_bytes:
        raise HTTPException(413, f"the upload exceeds the limit of {settings.max_upload_bytes:,} bytes")
