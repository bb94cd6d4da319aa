"""Sending a job's files from the file store, whole or as a byte range (RFC 9110, section 14)."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from api_schemas.job_files import renamed_stac
from jobstore.database.rows import JobRow
from jobstore.files.file_store import FileStore
from service.job_documents import download_names, media_types

Reader = Callable[[range | None], Iterator[bytes]]  # reads a range of a file's bytes, or all for None

_RANGE_PATTERN = re.compile(r"bytes=(?!-$)([0-9]{0,20})-([0-9]{0,20})")  # either end may be missing, but not both


def send_output(request: Request, job: JobRow, key: str, files: FileStore) -> Response:
    """Respond with the job's result, or with the product of this key."""
    names = download_names(job)
    read: Reader
    if key == "stac":  # its links must use the names under which the other files are downloaded
        stored_item = b"".join(files.read(job.id, key))
        item = renamed_stac(stored_item, names)
        size = len(item)
        read = partial(_read_from_memory, item)
    else:
        size = files.size(job.id, key)
        read = partial(files.read, job.id, key)
    etag = f'"{job.lease}"'  # identifies the attempt that wrote the files
    return _send_file(request, names[key], media_types(job)[key], etag, size, read)


def _send_file(request: Request, name: str, media_type: str, etag: str, size: int, read: Reader) -> Response:
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Disposition": _content_disposition(name),
        "Content-Length": str(size),
        "Content-Type": media_type,
        "ETag": etag,
    }
    if request.method == "HEAD":
        return Response(headers=headers)

    byte_range = None
    is_unchanged = request.headers.get("if-range", etag) == etag
    if "range" in request.headers and is_unchanged:
        byte_range = _parse_range(request.headers["range"], size)
    if byte_range is None:
        return StreamingResponse(read(None), 200, headers)
    headers["Content-Length"] = str(len(byte_range))
    headers["Content-Range"] = f"bytes {byte_range[0]}-{byte_range[-1]}/{size}"
    return StreamingResponse(read(byte_range), 206, headers)


def _read_from_memory(content: bytes, byte_range: range | None) -> Iterator[bytes]:
    yield content[byte_range.start : byte_range.stop] if byte_range else content


def _parse_range(header: str, size: int) -> range | None:
    """The bytes that a Range header selects. None for several ranges, which a server may answer with the whole file."""
    if "," in header:
        return None
    match = _RANGE_PATTERN.fullmatch(header.lower())
    if not match:
        raise HTTPException(400, "the Range must look like bytes=0-1023")
    first, last = match.groups()
    if not first:  # bytes=-N is the last N bytes
        byte_range = range(max(size - int(last), 0), size)
    elif not last:
        byte_range = range(int(first), size)
    else:
        byte_range = range(int(first), min(int(last) + 1, size))
    if not byte_range:
        raise HTTPException(416, f"the Range selects none of the {size:,} bytes", {"Content-Range": f"bytes */{size}"})
    return byte_range


def _content_disposition(name: str) -> str:
    quoted = quote(name, safe="")
    if quoted == name:
        return f'attachment; filename="{name}"'
    return f"attachment; filename*=utf-8''{quoted}"
