"""Storing a resumable upload's bytes, in parts that never change. So any API process can take the next request."""

import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import anyio
from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from jobstore.database.rows import UploadRow
from jobstore.files.scratch import scratch_folder
from jobstore.store import JobStore
from tilelabel.errors import naming_write_errors

PART_BYTES = 64 << 20  # the most that a client sends again after the service dies
MAX_PARTS = 50_000


async def append_body(request: Request, upload: UploadRow, store: JobStore) -> UploadRow:
    room = upload.length - upload.received
    pieces = limited_body(request, room, f"the body is longer than the {room:,} bytes that the upload lacks")
    with scratch_folder(store.settings) as scratch:
        while size := await fill(part := scratch / "part", pieces):
            upload = await run_in_threadpool(_keep, upload, part, size, store)
    return upload


async def limited_body(request: Request, limit: int, refusal: str) -> AsyncIterator[bytes]:
    """It ends quietly if the connection breaks."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, refusal)
    size = 0
    with suppress(ClientDisconnect):
        async for piece in request.stream():
            if (size := size + len(piece)) > limit:
                raise HTTPException(413, refusal)
            yield piece


async def fill(part: Path, pieces: AsyncIterator[bytes]) -> int:
    """Write up to a part's worth, and return its size."""
    size = 0
    with naming_write_errors("the upload"):
        async with await anyio.open_file(part, "wb") as stream:
            while size < PART_BYTES and (piece := await anext(pieces, None)) is not None:
                size += await stream.write(piece)
    return size


def _keep(upload: UploadRow, part: Path, size: int, store: JobStore) -> UploadRow:
    if len(upload.parts) >= MAX_PARTS:
        raise HTTPException(413, f"an upload takes at most {MAX_PARTS:,} requests: begin again with larger chunks")
    name = secrets.token_hex(6)  # so that a rival request overwrites nothing
    store.files.put(upload.id, name, part)
    if (longer := store.uploads.append(upload, name, size)) is None:
        raise HTTPException(409, "another request has changed the upload meanwhile")
    return longer
