"""Uploading and downloading files in constant memory, and resuming where a connection broke."""

import base64
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tilelabel.client.connection import Connection, TransientError
from tilelabel.client.progress import OnBytes
from tilelabel.errors import BadFileError, TilelabelError

REQUEST_BYTES = 32 * 2**20  # the most that one request uploads
_CHUNK_BYTES = 2**20  # read from the file at a time
_DELETE_TIMEOUT_SECONDS = 5
_TUS_HEADERS = {"Tus-Resumable": "1.0.0"}

logger = logging.getLogger(__name__)


def upload(connection: Connection, path: Path, on_bytes: OnBytes) -> str:
    """Upload a file by the tus protocol, and return the upload's id. An upload that does not finish is deleted."""
    with path.open("rb") as stream:
        before = os.fstat(stream.fileno())
        upload_id = _create_upload(connection, path, before.st_size)
        url = f"/v1/uploads/{upload_id}"
        try:
            _send_content(connection, url, stream, before.st_size, on_bytes)
            after = os.fstat(stream.fileno())
            if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                raise BadFileError(f"{path} changed while it was being uploaded")
        except BaseException:
            try_to_delete(connection, url)
            raise
    return upload_id


def download(connection: Connection, url: str, stream: BinaryIO, on_bytes: OnBytes) -> None:
    """Download a file into an empty `stream`."""
    etag = None

    def fetch_the_rest() -> None:
        nonlocal etag
        headers = {"Accept-Encoding": "identity"}  # a range counts the bytes as they are sent
        if etag is not None:
            headers["If-Range"] = etag
            headers["Range"] = f"bytes={stream.tell()}-"
        with connection.stream("GET", url, headers=headers, accept=[416]) as response:
            if response.status_code == 416:  # the connection broke after the last byte
                return
            if response.status_code != 206:  # the whole file follows
                stream.seek(0)
                stream.truncate()
            etag = response.headers.get("etag", etag)
            for chunk in response.iter_bytes():
                stream.write(chunk)
                on_bytes(stream.tell())

    connection.retry(fetch_the_rest, bytes_done=stream.tell)


def try_to_delete(connection: Connection, url: str) -> None:
    """Make one brief attempt to delete an upload or a job. A failure is only logged, so it hides no other error."""
    try:
        connection.request_once("DELETE", url, headers=_TUS_HEADERS, timeout=_DELETE_TIMEOUT_SECONDS, accept=[404])
    except TilelabelError as error:
        logger.warning("%s may be left on the service: %s", url, error)


def _create_upload(connection: Connection, path: Path, size: int) -> str:
    encoded_name = base64.b64encode(os.fsencode(path.name)).decode()
    headers = _TUS_HEADERS | {"Upload-Length": str(size), "Upload-Metadata": f"filename {encoded_name}"}
    try:
        response = connection.request("POST", "/v1/uploads", headers=headers)
    except BadFileError as error:
        raise BadFileError(f"{path}: {error}") from None
    return response.headers["location"].split("/")[-1]


def _send_content(connection: Connection, url: str, stream: BinaryIO, size: int, on_bytes: OnBytes) -> None:
    offset = 0

    def send_the_rest() -> None:
        nonlocal offset
        state = connection.request_once("HEAD", url, headers=_TUS_HEADERS)
        offset = int(state.headers["upload-offset"])
        while offset < size:
            end = min(offset + REQUEST_BYTES, size)
            headers = _TUS_HEADERS | {
                "Upload-Offset": str(offset),
                "Content-Length": str(end - offset),
                "Content-Type": "application/offset+octet-stream",
            }
            chunks = _read_chunks(stream, offset, end, on_bytes)
            response = connection.request_once("PATCH", url, content=chunks, headers=headers, accept=[409])
            if response.status_code == 409:
                raise TransientError("the service was still storing an earlier part of the upload")
            offset = end

    connection.retry(send_the_rest, bytes_done=lambda: offset)


def _read_chunks(stream: BinaryIO, start: int, end: int, on_bytes: OnBytes) -> Iterator[bytes]:
    stream.seek(start)
    while stream.tell() < end:
        chunk = stream.read(min(_CHUNK_BYTES, end - stream.tell()))
        if not chunk:
            raise BadFileError(f"{stream.name} changed while it was being uploaded")
        yield chunk
        on_bytes(stream.tell())
