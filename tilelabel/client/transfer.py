"""Moving a file to or from a service, in flat memory, and going on from where a connection broke."""

import base64
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tilelabel.client.connection import Connection, PassingError
from tilelabel.client.progress import OnBytes
from tilelabel.errors import BadFileError, TilelabelError

REQUEST_BYTES, _PIECE_BYTES = 32 << 20, 1 << 20
_TUS = {"Tus-Resumable": "1.0.0"}

logger = logging.getLogger(__name__)


def upload(connection: Connection, path: Path, on_bytes: OnBytes) -> str:
    """Returns the upload's id. If it does not finish, it is given up."""
    with path.open("rb") as stream:
        before = os.fstat(stream.fileno())
        name = base64.b64encode(os.fsencode(path.name)).decode()
        headers = _TUS | {"Upload-Length": str(before.st_size), "Upload-Metadata": f"filename {name}"}
        try:
            upload_id = connection.request("POST", "/v1/uploads", headers=headers).headers["location"].split("/")[-1]
        except BadFileError as error:
            raise BadFileError(f"{path}: {error}") from None
        try:
            _send(connection, f"/v1/uploads/{upload_id}", stream, before.st_size, on_bytes)
            after = os.fstat(stream.fileno())
            if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                raise BadFileError(f"{path} changed while it was being uploaded")
        except BaseException:
            abandon(connection, f"/v1/uploads/{upload_id}")
            raise
    return upload_id


def abandon(connection: Connection, path: str) -> None:
    """One brief try to delete an upload or a job, whose failure must not hide how the work went."""
    try:
        connection.once("DELETE", path, headers=_TUS, timeout=5, accept=[404])
    except TilelabelError as error:
        logger.warning("%s may be left on the service: %s", path, error)


def _send(connection: Connection, url: str, stream: BinaryIO, size: int, on_bytes: OnBytes) -> None:
    offset = 0

    def pieces(end: int) -> Iterator[bytes]:
        stream.seek(offset)
        while stream.tell() < end:
            if not (piece := stream.read(min(_PIECE_BYTES, end - stream.tell()))):
                raise BadFileError(f"{stream.name} changed while it was being uploaded")
            yield piece
            on_bytes(stream.tell())

    def send_the_rest() -> None:
        nonlocal offset
        offset = int(connection.once("HEAD", url, headers=_TUS).headers["upload-offset"])
        while offset < size:
            end = min(offset + REQUEST_BYTES, size)
            headers = _TUS | {"Upload-Offset": str(offset), "Content-Length": str(end - offset)}
            headers["Content-Type"] = "application/offset+octet-stream"
            if connection.once("PATCH", url, content=pieces(end), headers=headers, accept=[409]).is_error:
                raise PassingError("the service was still storing an earlier part of the upload")
            offset = end

    connection.retrying(send_the_rest, lambda: offset)


def download(connection: Connection, path: str, stream: BinaryIO, on_bytes: OnBytes) -> None:
    """Into an empty `stream`."""
    headers = {"Accept-Encoding": "identity"}  # a range counts the bytes as they are sent

    def fetch_the_rest() -> None:
        rest = {"Range": f"bytes={stream.tell()}-"} if "If-Range" in headers else {}
        with connection.stream("GET", path, headers=headers | rest, accept=[416]) as response:
            if response.status_code == 416:  # the connection broke after the last byte
                return
            if response.status_code != 206:
                stream.seek(0)
                stream.truncate()
            if "etag" in response.headers:
                headers["If-Range"] = response.headers["etag"]
            for piece in response.iter_bytes():
                stream.write(piece)
                on_bytes(stream.tell())

    connection.retrying(fetch_the_rest, stream.tell)
