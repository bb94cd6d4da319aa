"""Requests of tus, the protocol for resumable uploads."""

TUS = {"Tus-Resumable": "1.0.0"}
PATCH = TUS | {"Content-Type": "application/offset+octet-stream"}
FIRST_PIECE_BYTES = 999


def begin_upload(service, length):
    """The URL of a new upload of `length` bytes."""
    response = service.http.post("/v1/uploads", headers=TUS | {"Upload-Length": str(length)})
    assert response.status_code == 201, response.text
    return response.headers["location"]


def patch(service, upload, offset, content):
    return service.http.patch(upload, headers=PATCH | {"Upload-Offset": str(offset)}, content=content)


def uploaded(service, path):
    """The URL of a finished upload of the file, sent in two pieces."""
    content = path.read_bytes()
    upload = begin_upload(service, len(content))
    patch(service, upload, 0, content[:FIRST_PIECE_BYTES]).raise_for_status()
    patch(service, upload, FIRST_PIECE_BYTES, content[FIRST_PIECE_BYTES:]).raise_for_status()
    return upload
