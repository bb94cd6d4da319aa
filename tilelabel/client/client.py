"""Labelling through a tilelabel service."""

import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from os import fspath
from pathlib import Path
from typing import BinaryIO, Self
from urllib.parse import quote

import httpx

from api_schemas.job import Job, JobList, JobOptions
from api_schemas.job_files import RESULT, renamed_stac
from api_schemas.options import DEFAULT_MODEL, SUFFIXES
from api_schemas.report import Report
from api_schemas.summary import Summary, TileOutcome
from tilelabel.client.checks import check_folder, check_inputs, fetch_model_cards
from tilelabel.client.connection import Connection
from tilelabel.client.progress import OnPhase, byte_callbacks, scale_progress
from tilelabel.client.transfer import download, try_to_delete, upload
from tilelabel.errors import KINDS, BadOptionError, CrashError, OutputError, ServiceError, checked
from tilelabel.evaluation.pooling import summarize
from tilelabel.formats.output import atomic_output, check_outputs, format_of, product_paths
from tilelabel.runtime.paths import AnyPath, shown

# Where the phases end, in percent of the whole. The download takes the rest.
_UPLOADED_PERCENT = 15
_LABELLED_PERCENT = 90

# The pause between two requests for a job's status grows with the time waited so far.
_MIN_POLL_SECONDS = 0.05
_MAX_POLL_SECONDS = 2
_POLL_FRACTION = 0.05

_PAGE_SIZE = 200  # jobs


class Client:
    """A client of the service at `url`. Requests are retried for `patience` seconds while it is busy or down."""

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = 300) -> None:
        self._connection = Connection(url, api_key, patience)
        self._inputs: dict[str, list[Path]] = {}  # by job id, so that a download never overwrites them

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def label(
        self,
        source: AnyPath,
        destination: AnyPath,
        *,
        model: AnyPath = DEFAULT_MODEL,
        reference: AnyPath | None = None,
        on_progress: OnPhase | None = None,
        **options: object,
    ) -> Report:
        """As `tilelabel.label`, with a model that the service has.

        The job is deleted once its files are on disk, or if it fails or is interrupted. It stays only if the service
        was unreachable or the files could not be written, and the error then names it.
        """
        if "output_format" in options:
            raise BadOptionError("bad option output_format: the output's name picks the format")
        options |= {"model": fspath(model), "output_format": format_of(Path(destination))}
        check_outputs(Path(destination), checked(JobOptions, options), _input_paths(source, reference))
        on_upload = scale_progress(on_progress, 0, _UPLOADED_PERCENT)
        on_labelling = scale_progress(on_progress, _UPLOADED_PERCENT, _LABELLED_PERCENT)
        on_download = scale_progress(on_progress, _LABELLED_PERCENT, 100)

        job = self.submit(source, reference=reference, on_progress=on_upload, **options)
        with self._deleting_afterwards(job):
            job = self._poll_until_finished(job, on_labelling)
            if not job.error:
                return self.download(job, destination, on_progress=on_download)
        raise _error_of(job)  # outside the block, which would keep the job after an OutputError

    def label_folder(
        self,
        source: AnyPath,
        destination: AnyPath,
        *,
        model: AnyPath = DEFAULT_MODEL,
        separately: bool = False,
        on_progress: OnPhase | None = None,
        on_tile: Callable[[TileOutcome], None] | None = None,
        **options: object,
    ) -> Summary:
        """As `tilelabel.label_folder`, except that every tile is labelled anew and there is no `reference`."""
        if options.pop("reference", None) is not None:
            raise BadOptionError(
                "bad option reference: a set takes none, so run evaluate on the two folders afterwards"
            )
        job_options = checked(JobOptions, {"model": fspath(model), **options})
        outputs, rejected = check_folder(self._connection, Path(source), Path(destination), job_options)

        def all_outcomes() -> Generator[TileOutcome, None, None]:
            yield from rejected
            if outputs:
                yield from self._label_set(outputs, job_options, separately, on_progress)

        with closing(all_outcomes()) as outcomes:  # closing deletes the set even if `on_tile` raises
            return summarize(outcomes, on_tile)

    def submit(
        self,
        source: AnyPath,
        *,
        reference: AnyPath | None = None,
        on_progress: OnPhase | None = None,
        **options: object,
    ) -> Job:
        """Upload a file and queue its job. `options` are the fields of `api_schemas.job.JobOptions`."""
        job_options = checked(JobOptions, options)
        source = Path(source)
        reference = None if reference is None else Path(reference)
        cards = fetch_model_cards(self._connection, job_options)
        check_inputs(cards, source, reference, job_options)
        inputs = [("upload", source)]
        if reference is not None:
            inputs.append(("reference_upload", reference))
        return self._create("/v1/jobs", inputs, job_options, on_progress)

    def status(self, job: Job | str) -> Job:
        """The job's present state. Every method that takes a job also takes its id."""
        return self._connection.fetch(Job, "GET", _job_path(job))

    def wait(self, job: Job | str, *, on_progress: OnPhase | None = None) -> Job:
        """Wait until the job is successful, and return it. If it fails, its error is raised."""
        job = self._poll_until_finished(job, on_progress)
        if job.status == "failed":
            raise _error_of(job)
        return job

    def download(self, job: Job | str, destination: AnyPath, *, on_progress: OnPhase | None = None) -> Report:
        """Save a successful job's result, and its products beside it."""
        job = self.status(job)
        if job.tiles:
            raise BadOptionError(f"job {job.id} is a set: download each job that tiles() lists for it")
        report = self._connection.fetch(Report, "GET", f"{_job_path(job)}/metrics")
        destination = Path(destination)
        if job.output_format and format_of(destination) != job.output_format:
            suffix = SUFFIXES[job.output_format]
            raise BadOptionError(f"the output's name must end in {suffix}, as the job's result does")
        # For a job that was submitted elsewhere, only the input's name is known.
        inputs = self._inputs.get(job.id, [destination.parent / job.filename])
        check_outputs(destination, job.options, inputs)

        paths = {RESULT: destination}
        for product, path in product_paths(destination, job.options).items():
            if product in report.products:
                paths[product] = path
        self._download_files(job, paths, on_progress)
        product_names = {key: paths[key].name for key in report.products}
        return report.model_copy(update={"products": product_names})

    def jobs(self) -> Iterator[Job]:
        """This key's jobs, newest first."""
        return self._list_jobs("/v1/jobs")

    def tiles(self, job: Job | str) -> Iterator[Job]:
        """A set's tiles, in the order given."""
        return self._list_jobs(f"{_job_path(job)}/tiles")

    def delete(self, job: Job | str) -> None:
        """Cancel a job if it is unfinished, and remove it with its files."""
        job = self.status(job)
        self._connection.request("DELETE", _job_path(job), accept=[404])  # a retry finds the job gone
        self._inputs.pop(job.id, None)

    def _label_set(
        self, outputs: dict[Path, Path], options: JobOptions, separately: bool, on_progress: OnPhase | None
    ) -> Iterator[TileOutcome]:
        """Label tiles as one set, and yield each one's outcome. `outputs` maps each tile to the path of its result."""
        on_upload = scale_progress(on_progress, 0, _UPLOADED_PERCENT)
        on_labelling = scale_progress(on_progress, _UPLOADED_PERCENT, _LABELLED_PERCENT)
        percent_per_tile = (100 - _LABELLED_PERCENT) / len(outputs)

        inputs = [("upload", source) for source in outputs]
        job = self._create("/v1/sets", inputs, options, on_upload, separately=separately)
        with self._deleting_afterwards(job):
            self._poll_until_finished(job, on_labelling)
            for number, (tile, source) in enumerate(zip(self.tiles(job), outputs, strict=True)):
                name = shown(source.name)
                self._inputs[tile.id] = [source]
                if tile.error:
                    yield TileOutcome(name=name, status="failed", error=tile.error)
                    continue
                start = _LABELLED_PERCENT + percent_per_tile * number
                on_download = scale_progress(on_progress, start, start + percent_per_tile)
                report = self.download(tile, outputs[source], on_progress=on_download)
                yield TileOutcome(name=name, status="labelled", report=report)

    def _create(
        self,
        route: str,
        inputs: list[tuple[str, Path]],
        options: JobOptions,
        on_progress: OnPhase | None,
        **extra_fields: object,
    ) -> Job:
        """Upload files, then create a job or a set from them. `inputs` pairs each file with its field in the form."""
        sizes = [path.stat().st_size for _, path in inputs]
        callbacks = byte_callbacks(on_progress, "upload", sizes)
        fields = options.model_dump(mode="json", exclude_none=True) | extra_fields
        form = [(name, (None, str(value))) for name, value in fields.items()]  # (None, text) is a part without a file
        upload_ids = []
        try:
            for (field, path), on_bytes in zip(inputs, callbacks, strict=True):
                upload_id = upload(self._connection, path, on_bytes)
                upload_ids.append(upload_id)
                form.append((field, (None, upload_id)))
            job = self._connection.fetch(Job, "POST", route, files=form, headers={"Idempotency-Key": uuid.uuid4().hex})
        except BaseException:
            for upload_id in upload_ids:
                try_to_delete(self._connection, f"/v1/uploads/{upload_id}")
            if upload_ids and route == "/v1/jobs":
                # If only the response was lost, the job exists and has its upload's id.
                try_to_delete(self._connection, _job_path(upload_ids[0]))
            raise
        self._inputs[job.id] = [path.absolute() for _, path in inputs]
        return job

    def _download_files(self, job: Job, paths: dict[str, Path], on_progress: OnPhase | None) -> None:
        """Save the job's files at `paths`, by key. They appear together once all are complete."""
        names = {key: path.name for key, path in paths.items()}
        urls = {key: f"{_job_path(job)}/products/{key}" for key in paths}
        sizes = []
        for url in urls.values():
            response = self._connection.request("HEAD", url)
            sizes.append(int(response.headers.get("content-length", 0)))
        callbacks = byte_callbacks(on_progress, "download", sizes)

        with ExitStack() as open_outputs:
            for key, on_bytes in zip(paths, callbacks, strict=True):
                stream = open_outputs.enter_context(atomic_output(paths[key]))
                download(self._connection, urls[key], stream, on_bytes)
                if key == "stac":
                    _relink_stac(stream, names)

    @contextmanager
    def _deleting_afterwards(self, job: Job) -> Iterator[None]:
        """Delete the job when the block ends, except after an error that a later download could get past."""
        try:
            yield
        except (ServiceError, OutputError) as error:
            error_class = OutputError if isinstance(error, OutputError) else ServiceError
            raise error_class(f"{error}; job {job.id} stays on the service") from error
        except BaseException:
            try_to_delete(self._connection, _job_path(job))
            raise
        try_to_delete(self._connection, _job_path(job))
        del self._inputs[job.id]

    def _list_jobs(self, path: str) -> Iterator[Job]:
        """Yield the jobs of a list, page after page."""
        query = httpx.QueryParams(limit=_PAGE_SIZE)
        while query:
            page = self._connection.fetch(JobList, "GET", path, params=query)
            yield from page.jobs
            links = {link.rel: link.href for link in page.links}
            if "next" not in links:
                return
            query = httpx.URL(links["next"]).params

    def _poll_until_finished(self, job: Job | str, on_progress: OnPhase | None) -> Job:
        started = time.monotonic()
        while True:
            job = self.status(job)
            if job.finished:
                return job
            if on_progress:
                on_progress(job.stage or "queue", job.progress)
            waited_seconds = time.monotonic() - started
            time.sleep(min(_MIN_POLL_SECONDS + _POLL_FRACTION * waited_seconds, _MAX_POLL_SECONDS))


def _job_path(job: Job | str) -> str:
    job_id = job if isinstance(job, str) else job.id
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _input_paths(source: AnyPath, reference: AnyPath | None) -> list[Path]:
    return [Path(path) for path in (source, reference) if path is not None]


def _relink_stac(stream: BinaryIO, names: dict[str, str]) -> None:
    """Rewrite the STAC item in `stream` so that it links to the files by their local names."""
    stream.seek(0)
    item = renamed_stac(stream.read(), names)
    stream.seek(0)
    stream.truncate()
    stream.write(item)


def _error_of(job: Job) -> Exception:
    """A failed job's error, in the class that local labelling would have raised."""
    error_class = KINDS.get(job.error_type or "", CrashError)
    return error_class(job.error)
