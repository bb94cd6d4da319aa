"""/v1/uploads: resumable uploads by the tus protocol 1.0.0, with its creation, expiration and termination."""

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
from service.forms import safe_filename
from service.lookup import find_upload
from service.middleware.auth_and_limits import Owner, check_upload_size
from service.paths import UPLOADS
from service.routes.upload_parts import append_body

TUS_VERSION = "1.0.0"
BODY_TYPE = "application/offset+octet-stream"
_OPENAPI_BODY = {"requestBody": {"content": {BODY_TYPE: {"schema": {"type": "string", "format": "binary"}}}}}


def tus_version_middleware(app: ASGIApp) -> ASGIApp:
    """Add the protocol's version to every response under /v1/uploads, errors included, as tus requires."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_version(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Tus-Resumable"] = TUS_VERSION
            await send(message)

        is_upload = scope.get("path", "").startswith(UPLOADS)
        await app(scope, receive, send_with_version if is_upload else send)

    return middleware


def upload_routes(store: JobStore) -> APIRouter:
    router = APIRouter(prefix=UPLOADS, tags=["resumable uploads"], default_response_class=Response)
    version_check = [Depends(_check_tus_version)]

    def existing_upload(owner: Owner, upload_id: str) -> UploadRow:
        return find_upload(store, owner, upload_id)

    @router.options("", status_code=204)
    def describe_uploads(owner: Owner) -> Response:
        """The version and extensions of tus that this server supports."""
        headers = {
            "Tus-Version": TUS_VERSION,
            "Tus-Extension": "creation,expiration,termination",
            "Tus-Max-Size": str(store.settings.max_upload_bytes),
        }
        return Response(status_code=204, headers=headers)

    @router.post("", status_code=201, dependencies=version_check)
    def create_upload(
        owner: Owner,
        upload_length: Annotated[int, Header(ge=0)],
        upload_metadata: Annotated[str, Header(max_length=4096)] = "",
    ) -> Response:
        """Begin an upload. When it is whole, give its `Location` to `POST /v1/jobs` as `upload`."""
        check_upload_size(upload_length, store.settings)
        upload = UploadRow(
            id=uuid.uuid4().hex,
            owner=owner,
            filename=_filename_from_metadata(upload_metadata),
            length=upload_length,
            tus_metadata=upload_metadata,
        )
        store.uploads.add(upload)
        headers = _state_headers(upload)
        headers["Location"] = f"{UPLOADS}/{upload.id}"
        return Response(status_code=201, headers=headers)

    @router.head("/{upload_id}", dependencies=version_check)
    def get_upload(upload: Annotated[UploadRow, Depends(existing_upload)]) -> Response:
        """`Upload-Offset` says where to go on."""
        headers = _state_headers(upload)
        if upload.tus_metadata:
            headers["Upload-Metadata"] = upload.tus_metadata
        headers["Upload-Length"] = str(upload.length)
        return Response(status_code=200, headers=headers)

    @router.patch("/{upload_id}", status_code=204, dependencies=version_check, openapi_extra=_OPENAPI_BODY)
    async def continue_upload(
        request: Request, owner: Owner, upload_id: str, upload_offset: Annotated[int, Header(ge=0)]
    ) -> Response:
        """Append bytes. Those that arrive before a connection breaks are kept."""
        # Not a dependency, whose 404 would hide the error for a bad header.
        upload = await run_in_threadpool(existing_upload, owner, upload_id)
        if request.headers.get("content-type") != BODY_TYPE:
            raise HTTPException(415, f"the Content-Type must be {BODY_TYPE}")
        if upload_offset != upload.received:
            raise HTTPException(409, f"the upload is at offset {upload.received}, not {upload_offset}")
        upload = await append_body(request, upload, store)
        return Response(status_code=204, headers=_state_headers(upload))

    @router.delete("/{upload_id}", status_code=204, dependencies=version_check)
    def delete_upload(upload: Annotated[UploadRow, Depends(existing_upload)]) -> Response:
        """Give an upload up."""
        if store.uploads.remove(upload):
            store.files.remove(upload.id)
        return Response(status_code=204)

    return router


async def _check_tus_version(tus_resumable: Annotated[str | None, Header(examples=[TUS_VERSION])] = None) -> None:
    if tus_resumable != TUS_VERSION:
        raise HTTPException(412, f"send Tus-Resumable: {TUS_VERSION}", {"Tus-Version": TUS_VERSION})


def _state_headers(upload: UploadRow) -> dict[str, str]:
    return {
        "Upload-Offset": str(upload.received),
        "Upload-Expires": formatdate(upload.expires, usegmt=True),
        "Cache-Control": "no-store",
    }


def _filename_from_metadata(metadata: str) -> str:
    """The file name in an Upload-Metadata header, which looks like `filename BASE64,other BASE64`."""
    malformed = HTTPException(400, "the Upload-Metadata must hold names with values in base64")
    if not (metadata.isascii() and metadata.isprintable()):
        raise malformed
    values = {}
    for pair in metadata.split(","):
        name, _, value = pair.strip().partition(" ")
        values[name] = value
    try:
        filename = base64.b64decode(values.get("filename", ""), validate=True)
    except ValueError:
        raise malformed from None
    return safe_filename(filename.decode(errors="replace"))
