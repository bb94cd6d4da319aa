"""Sending a result from the file store, whole or in part (RFC 9110, section 14)."""

import re
from pathlib import PurePosixPath
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from api_schemas.options import RESULT_TYPES, SUFFIXES
from jobstore.files import RESULT, FileStore
from jobstore.rows import JobRow


def send_result(request: Request, job: JobRow, files: FileStore) -> Response:
    size, span, tag = files.size(job.id, RESULT), None, f'"{job.lease}"'
    output_format = job.output_format or "las"
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Disposition": _attachment(f"{PurePosixPath(job.filename).stem}.labelled{SUFFIXES[output_format]}"),
        "Content-Length": str(size),
        "Content-Type": RESULT_TYPES[output_format],
        "ETag": tag,
    }
    if request.method == "HEAD":
        return Response(headers=headers)
    if "range" in request.headers and request.headers.get("if-range", tag) == tag:
        span = _span(request.headers["range"], size)
    if span:
        headers |= {"Content-Length": str(len(span)), "Content-Range": f"bytes {span[0]}-{span[-1]}/{size}"}
    return StreamingResponse(files.read(job.id, RESULT, span), 206 if span else 200, headers)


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
