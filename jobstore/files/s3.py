"""Files in S3. The endpoint and credentials come from the AWS_* environment variables."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from jobstore.files.file_store import PIECE_BYTES, StorageError

# S3's own limits.
_MIN_PART_BYTES = 5 << 20
_MAX_PARTS = 10_000
_MAX_COPY_BYTES = 5 * 10**9


class BucketStore:
    def __init__(self, folder_url: str) -> None:
        self._bucket, self._folder = _open(folder_url)

    def put(self, job_id: str, name: str, source: Path) -> None:
        self._upload(self._key(job_id, name), source, source.stat().st_size)

    def copy(self, job_id: str, name: str, to_job_id: str) -> None:
        if (size := self.size(job_id, name)) > _MAX_COPY_BYTES:
            with ThreadPoolExecutor(1) as reader:  # obstore cannot read on the thread that waits for its upload
                pieces = self.read(job_id, name)
                relayed = iter(lambda: reader.submit(next, pieces, b"").result(), b"")
                self._upload(self._key(to_job_id, name), relayed, size)
        else:
            with _as_storage_errors():
                self._bucket.copy(self._key(job_id, name), self._key(to_job_id, name))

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

    def _upload(self, key: str, source: Path | Iterator[bytes], size: int) -> None:
        with _as_storage_errors():
            self._bucket.put(key, source, chunk_size=max(_MIN_PART_BYTES, size // _MAX_PARTS + 1), max_concurrency=4)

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
