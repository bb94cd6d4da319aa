"""Bringing a job's input to the worker's disk."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import httpx

from jobstore.files.file_store import StorageError
from jobstore.outbound import check_input_url, outbound_client
from jobstore.settings import Settings
from jobstore.store import JobStore
from tilelabel.errors import BadFileError, naming_write_errors
from tilelabel.runtime.progress import OnProgress


class SourceDownError(BadFileError):
    """The server that has the input may answer later."""


def stored_input(store: JobStore, job_id: str, parts: list[str], copy: Path, on_progress: OnProgress) -> Path:
    if len(parts) == 1 and (path := store.files.local_path(job_id, parts[0])):
        return path
    return _save(chain.from_iterable(store.files.read(job_id, part) for part in parts), copy, on_progress)


def remote_input(url: str, settings: Settings, copy: Path, on_progress: OnProgress) -> Path:
    check_input_url(url, settings)  # the operator may have changed the rules since the job came
    pieces = _from_s3(url) if url.startswith("s3://") else _from_web(url, settings)
    return _save(_limited(pieces, settings.max_upload_bytes), copy, on_progress)


def _from_web(url: str, settings: Settings) -> Iterator[bytes]:
    as_stored = {"Accept-Encoding": "identity"}
    try:
        with outbound_client(settings, timeout=20) as client:
            request = client.build_request("GET", url, headers=as_stored)
            response = client.send(request, stream=True, follow_redirects=True)
            if response.status_code != httpx.codes.OK:
                is_transient = response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS
                error_class = SourceDownError if is_transient else BadFileError
                raise error_class(f"the URL answered {response.status_code}")
            yield from response.iter_raw()
    except httpx.TooManyRedirects as error:
        raise BadFileError("the URL redirects too often") from error
    except httpx.HTTPError as error:
        raise SourceDownError(f"the URL cannot be read: {type(error).__name__}") from error


def _from_s3(url: str) -> Iterator[bytes]:
    from jobstore.files.s3 import read_object  # needs the [production] extra

    try:
        yield from read_object(url)
    except StorageError as error:
        if error.is_missing:
            raise BadFileError(f"there is no object {url}") from error
        raise SourceDownError(f"{url} cannot be read: S3 is down, or denies access") from error


def _limited(pieces: Iterable[bytes], limit: int) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > limit:
            raise BadFileError(f"the input exceeds the limit of {limit:,} bytes")
        yield piece


def _save(pieces: Iterable[bytes], path: Path, on_progress: OnProgress) -> Path:
    with naming_write_errors("the worker's copy of the input"), path.open("wb") as stream:
        for piece in pieces:
            on_progress("inspect", 0)  # raises if the job was cancelled
            stream.write(piece)
    return path
