"""/v1/uploads: tus 1.0.0, with the extensions for creation, expiration and termination."""

import base64
import uuid
from email.utils import formatdate
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobstore.database.rows import UploadRow
from jobstore.store import JobStore
from service.lookup import find_upload
from service.middleware.auth_and_limits import UPLOADS, Owner, check_size
from service.routes.upload_parts import append_body
from service.submission import plain_name

VERSION = "1.0.0"
BODY_TYPE = "application/offset+octet-stream"
_BODY = {"requestBody": {"content": {BODY_TYPE: {"schema": {"type": "string", "format": "binary"}}}}}


def announce_tus(app: ASGIApp) -> ASGIApp:
    """The protocol wants its version on every answer, refusals included."""

    async def announcing(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_version(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Tus-Resumable"] = VERSION
            await send(message)

        await app(scope, receive, send_with_version if scope.get("path", "").startswith(UPLOADS) else send)

    return announcing


def upload_routes(store: JobStore) -> APIRouter:
    router = APIRouter(prefix=UPLOADS, tags=["resumable uploads"], default_response_class=Response)
    in_tus = [Depends(_same_version)]

    def existing(owner: Owner, upload_id: str) -> UploadRow:
        return find_upload(store, owner, upload_id)

    @router.options("", status_code=204)
    def describe_uploads(owner: Owner) -> Response:
        """What this server speaks of tus."""
        abilities = {"Tus-Version": VERSION, "Tus-Extension": "creation,expiration,termination"}
        return Response(None, 204, abilities | {"Tus-Max-Size": str(store.settings.max_upload_bytes)})

    @router.post("", status_code=201, dependencies=in_tus)
    def create_upload(
        owner: Owner,
        upload_length: Annotated[int, Header(ge=0)],
        upload_metadata: Annotated[str, Header(max_length=4096)] = "",
    ) -> Response:
        """Begin an upload. When it is whole, give its `Location` to `POST /v1/jobs` as `upload`."""
        check_size(upload_length, store.settings)
        upload = UploadRow(id=uuid.uuid4().hex, owner=owner, length=upload_length, tus_metadata=upload_metadata)
        upload.filename = _filename(upload_metadata)
        store.uploads.add(upload)
        return Response(None, 201, _state(upload) | {"Location": f"{UPLOADS}/{upload.id}"})

    @router.head("/{upload_id}", dependencies=in_tus)
    def get_upload(upload: Annotated[UploadRow, Depends(existing)]) -> Response:
        """`Upload-Offset` says where to go on."""
        metadata = {"Upload-Metadata": upload.tus_metadata} if upload.tus_metadata else {}
        return Response(None, 200, _state(upload) | metadata | {"Upload-Length": str(upload.length)})

    @router.patch("/{upload_id}", status_code=204, dependencies=in_tus, openapi_extra=_BODY)
    async def continue_upload(
        request: Request, owner: Owner, upload_id: str, upload_offset: Annotated[int, Header(ge=0)]
    ) -> Response:
        """Append bytes. Those that arrive before a connection breaks are kept."""
        upload = await run_in_threadpool(existing, owner, upload_id)  # as a dependency, it would hide a bad header
        if request.headers.get("content-type") != BODY_TYPE:
            raise HTTPException(415, f"the Content-Type must be {BODY_TYPE}")
        if upload_offset != upload.received:
            raise HTTPException(409, f"the upload is at offset {upload.received}, not {upload_offset}")
        return Response(None, 204, _state(await append_body(request, upload, store)))

    @router.delete("/{upload_id}", status_code=204, dependencies=in_tus)
    def delete_upload(upload: Annotated[UploadRow, Depends(existing)]) -> Response:
        """Give an upload up."""
        if store.uploads.remove(upload):
            store.files.remove(upload.id)
        return Response(None, 204)

    return router


async def _same_version(tus_resumable: Annotated[str | None, Header(examples=[VERSION])] = None) -> None:
    if tus_resumable != VERSION:
        raise HTTPException(412, f"send Tus-Resumable: {VERSION}", {"Tus-Version": VERSION})


def _state(upload: UploadRow) -> dict[str, str]:
    expires = formatdate(upload.expires, usegmt=True)
    return {"Upload-Offset": str(upload.received), "Upload-Expires": expires, "Cache-Control": "no-store"}


def _filename(metadata: str) -> str:
    pairs = dict(pair.strip().partition(" ")[::2] for pair in metadata.split(","))
    try:
        if metadata.isascii() and metadata.isprintable():
            return plain_name(base64.b64decode(pairs.get("filename", ""), validate=True).decode(errors="replace"))
    except ValueError:
        pass
    raise HTTPException(400, "the Upload-Metadata must hold names with values in base64")
