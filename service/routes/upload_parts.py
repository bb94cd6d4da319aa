"""Storing the bytes of a resumable upload. Its parts never change, so any API process can take the next request."""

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

PART_BYTES = 64 * 2**20  # also the most that a client must send again after the service dies
MAX_PARTS = 50_000
_PART_NAME_BYTES = 6


async def append_body(request: Request, upload: UploadRow, store: JobStore) -> UploadRow:
    """Add the request's body to the upload, and return the upload's new state."""
    missing_bytes = upload.length - upload.received
    too_long = f"the body is longer than the {missing_bytes:,} bytes that the upload lacks"
    chunks = limited_body(request, missing_bytes, too_long)
    with scratch_folder(store.settings) as scratch:
        part = scratch / "part"
        while size := await write_part(part, chunks):
            upload = await run_in_threadpool(_store_part, upload, part, size, store)
    return upload


async def limited_body(request: Request, max_bytes: int, message: str) -> AsyncIterator[bytes]:
    """Yield the body's chunks, or raise 413 with `message` if it is too long. A broken connection ends it quietly."""
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise HTTPException(413, message)
    size = 0
    with suppress(ClientDisconnect):
        async for chunk in request.stream():
            size += len(chunk)
            if size > max_bytes:
                raise HTTPException(413, message)
            yield chunk


async def write_part(path: Path, chunks: AsyncIterator[bytes]) -> int:
    """Write chunks to a file until they end or it reaches PART_BYTES. Returns its size in bytes."""
    size = 0
    with naming_write_errors("the upload"):
        async with await anyio.open_file(path, "wb") as stream:
            async for chunk in chunks:
                size += await stream.write(chunk)
                if size >= PART_BYTES:
                    break
    return size


def _store_part(upload: UploadRow, part: Path, size: int, store: JobStore) -> UploadRow:
    if len(upload.parts) >= MAX_PARTS:
        raise HTTPException(413, f"an upload takes at most {MAX_PARTS:,} requests: begin again with larger chunks")
    name = secrets.token_hex(_PART_NAME_BYTES)  # random, so that concurrent requests cannot overwrite each other
    store.files.put(upload.id, name, part)
    updated = store.uploads.append(upload, name, size)
    if updated is None:
        raise HTTPException(409, "another request has changed the upload meanwhile")
    return updated
