"""Files in S3. The endpoint and credentials come from the AWS_* environment variables."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from jobstore.files import PIECE_BYTES, StorageError

_MIN_PART_BYTES, _MAX_PARTS = 5 << 20, 10_000  # S3's own limits


class BucketStore:
    def __init__(self, folder_url: str) -> None:
        self._bucket, self._folder = _open(folder_url)

    def put(self, job_id: str, name: str, source: Path) -> None:
        part_bytes = max(_MIN_PART_BYTES, source.stat().st_size // _MAX_PARTS + 1)
        with _as_storage_errors():
            self._bucket.put(self._key(job_id, name), source, chunk_size=part_bytes, max_concurrency=4)

    def size(self, job_id: str, name: str) -> int:
        with _as_storage_errors():
            return self._bucket.head(self._key(job_id, name))["size"]

    def read(self, job_id: str, name: str, span: range | None = None) -> Iterator[bytes]:
        return _read(self._bucket, self._key(job_id, name), span)

    def local_path(self, job_id: str, name: str) -> None:
        return None

    def remove(self, job_id: str) -> None:
        with _as_storage_errors():
            for batch in self._bucket.list(self._key(job_id, ""), chunk_size=1000):
                self._bucket.delete([entry["path"] for entry in batch])

    def check(self) -> None:
        with _as_storage_errors():
            self._bucket.list(self._key("none", "")).collect()

    def _key(self, job_id: str, name: str) -> str:
        return f"{self._folder}jobs/{job_id}/{name}"


def read_object(url: str) -> Iterator[bytes]:
    return _read(*_open(url))


def _open(url: str) -> tuple[S3Store, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    with _as_storage_errors():
        store = S3Store(
            bucket,
            # `timeout` spans a whole download. Plain HTTP happens only if AWS_ENDPOINT_URL asks for it.
            client_options={"timeout": "1d", "read_timeout": "60s", "allow_http": True},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(minutes=3)},
        )
    return store, key


def _read(bucket: S3Store, key: str, span: range | None = None) -> Iterator[bytes]:
    with _as_storage_errors():
        answer = bucket.get(key, options={"range": (span.start, span.stop)} if span else None)
    return _pieces(answer.stream(PIECE_BYTES))


def _pieces(stream: Iterable[bytes]) -> Iterator[bytes]:
    with _as_storage_errors():
        yield from map(bytes, stream)


@contextmanager
def _as_storage_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise StorageError(str(error).partition("\n")[0]) from error
