"""Sending a job's files from the file store, whole or in part (RFC 9110, section 14)."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from api_schemas.job_files import RESULT, renamed_stac
from api_schemas.options import PRODUCT_TYPES, RESULT_TYPES
from jobstore.database.rows import JobRow
from jobstore.files.file_store import FileStore
from service.lookup import download_names

Reader = Callable[[range | None], Iterator[bytes]]


def media_types(job: JobRow) -> Mapping[str, str]:
    return {RESULT: RESULT_TYPES[job.output_format or "las"], **{str(key): kind for key, kind in PRODUCT_TYPES.items()}}


def send_output(request: Request, job: JobRow, key: str, files: FileStore) -> Response:
    """The result, or a product."""
    names = download_names(job)
    send = partial(send_file, request, names[key], media_types(job)[key], str(job.lease))
    if key != "stac":
        return send(files.size(job.id, key), partial(files.read, job.id, key))
    item = renamed_stac(b"".join(files.read(job.id, key)), names)
    return send(len(item), lambda span: iter([item[span.start : span.stop] if span else item]))


def send_file(request: Request, name: str, media_type: str, version: str, size: int, read: Reader) -> Response:
    span, tag = None, f'"{version}"'
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Disposition": _attachment(name),
        "Content-Length": str(size),
        "Content-Type": media_type,
        "ETag": tag,
    }
    if request.method == "HEAD":
        return Response(headers=headers)
    if "range" in request.headers and request.headers.get("if-range", tag) == tag:
        span = _span(request.headers["range"], size)
    if span:
        headers |= {"Content-Length": str(len(span)), "Content-Range": f"bytes {span[0]}-{span[-1]}/{size}"}
    return StreamingResponse(read(span), 206 if span else 200, headers)


def _span(header: str, size: int) -> range | None:
    """None for several ranges, which a server may answer with the whole file."""
    if "," in header:
        return None
    if not (match := re.fullmatch(r"bytes=(?!-$)([0-9]{0,20})-([0-9]{0,20})", header.lower())):
        raise HTTPException(400, "the Range must look like bytes=0-1023")
    first, last = match.groups()
    if first:
        span = range(int(first), min(int(last) + 1, size) if last else size)
    else:
        span = range(max(size - int(last), 0), size)
    if not span:
        raise HTTPException(416, f"the Range selects none of the {size:,} bytes", {"Content-Range": f"bytes */{size}"})
    return span


def _attachment(name: str) -> str:
    quoted = quote(name, safe="")
    return f'attachment; filename="{name}"' if quoted == name else f"attachment; filename*=utf-8''{quoted}"
