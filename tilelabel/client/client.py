"""Labelling through a tilelabel service."""

import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from os import fspath
from pathlib import Path
from typing import Self
from urllib.parse import quote

import httpx

from api_schemas.job import Job, JobList, JobOptions
from api_schemas.job_files import RESULT, renamed_stac
from api_schemas.options import DEFAULT_MODEL, SUFFIXES
from api_schemas.report import Report
from api_schemas.summary import Summary, TileOutcome
from tilelabel.client.checks import check_folder, check_inputs, served_cards
from tilelabel.client.connection import Connection
from tilelabel.client.progress import OnStep, meters, share
from tilelabel.client.transfer import abandon, download, upload
from tilelabel.errors import KINDS, BadOptionError, CrashError, OutputError, ServiceError, checked
from tilelabel.evaluation.pooling import summarize
from tilelabel.formats.output import atomic_output, check_outputs, format_of, product_paths
from tilelabel.runtime.paths import AnyPath, shown


class Client:
    """A service at `url`. A request is repeated for up to `patience` seconds while the service is busy or away."""

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = 300) -> None:
        self._service = Connection(url, api_key, patience)
        self._inputs: dict[str, list[Path]] = {}  # of the jobs that were submitted here

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._service.close()

    def label(
        self,
        source: AnyPath,
        destination: AnyPath,
        *,
        model: AnyPath = DEFAULT_MODEL,
        reference: AnyPath | None = None,
        on_progress: OnStep | None = None,
        **options: object,
    ) -> Report:
        """As `tilelabel.label`, with a model that the service has.

        The job is deleted once its files are on disk, or if it fails or is interrupted. It stays only if the service
        went away or the files could not be written, and the error then names it.
        """
        if "output_format" in options:
            raise BadOptionError("bad option output_format: the output's name picks the format")
        options |= {"model": fspath(model), "output_format": format_of(Path(destination))}
        check_outputs(Path(destination), checked(JobOptions, options), _paths(source, reference))
        job = self.submit(source, reference=reference, on_progress=share(on_progress, 0, 15), **options)
        with self._seeing_through(job):
            if not (job := self._until_ended(job, share(on_progress, 15, 90))).error:
                return self.download(job, destination, on_progress=share(on_progress, 90, 100))
        raise _failure(job)

    def label_folder(
        self,
        source: AnyPath,
        destination: AnyPath,
        *,
        model: AnyPath = DEFAULT_MODEL,
        separately: bool = False,
        on_progress: OnStep | None = None,
        on_tile: Callable[[TileOutcome], None] | None = None,
        **options: object,
    ) -> Summary:
        """As `tilelabel.label_folder`, as one set, but every tile is labelled anew and there is no `reference`."""
        if options.pop("reference", None) is not None:
            raise BadOptionError(
                "bad option reference: a set takes none, so run evaluate on the two folders afterwards"
            )
        given = checked(JobOptions, {"model": fspath(model), **options})
        results, refused = check_folder(self._service, Path(source), Path(destination), given)

        def outcomes() -> Generator[TileOutcome, None, None]:
            yield from refused
            if not results:
                return
            uploads = [("upload", tile) for tile in results]
            job = self._create("/v1/sets", uploads, given, share(on_progress, 0, 15), separately=separately)
            with self._seeing_through(job):
                tiles, step = self.tiles(self._until_ended(job, share(on_progress, 15, 90))), 10 / len(results)
                for number, (tile, (path, result)) in enumerate(zip(tiles, results.items(), strict=True)):
                    self._inputs[tile.id], before = [path], 90 + step * number
                    on_step = share(on_progress, before, before + step)
                    report = None if tile.error else self.download(tile, result, on_progress=on_step)
                    yield TileOutcome(
                        name=shown(path.name),
                        status="labelled" if report else "failed",
                        report=report,
                        error=tile.error,
                    )

        with closing(outcomes()) as each:
            return summarize(each, on_tile)

    def submit(
        self, source: AnyPath, *, reference: AnyPath | None = None, on_progress: OnStep | None = None, **options: object
    ) -> Job:
        """Upload a file and queue its job. `options` are the fields of `api_schemas.job.JobOptions`."""
        given, inputs = checked(JobOptions, options), _paths(source, reference)
        check_inputs(served_cards(self._service, given), inputs[0], inputs[1] if inputs[1:] else None, given)
        return self._create(
            "/v1/jobs", list(zip(("upload", "reference_upload"), inputs, strict=False)), given, on_progress
        )

    def status(self, job: Job | str) -> Job:
        """A job as it is now. Here and below, its id will do."""
        return self._service.fetch(Job, "GET", _path(job))

    def wait(self, job: Job | str, *, on_progress: OnStep | None = None) -> Job:
        """The job once it is successful. If it fails, its error is raised."""
        if (ended := self._until_ended(job, on_progress)).status == "failed":
            raise _failure(ended)
        return ended

    def download(self, job: Job | str, destination: AnyPath, *, on_progress: OnStep | None = None) -> Report:
        """Save a successful job's result, and its products beside it."""
        if (job := self.status(job)).tiles:
            raise BadOptionError(f"job {job.id} is a set: download each job that tiles() lists for it")
        report = self._service.fetch(Report, "GET", f"{_path(job)}/metrics")
        destination = Path(destination)
        if job.output_format and format_of(destination) != job.output_format:
            raise BadOptionError(
                f"the output's name must end in {SUFFIXES[job.output_format]}, as the job's result does"
            )
        # Of a job from elsewhere only the input's name is known.
        inputs = self._inputs.get(job.id, [destination.parent / job.filename])
        check_outputs(destination, job.options, inputs)
        paths = {
            RESULT: destination,
            **{str(key): path for key, path in product_paths(destination, job.options).items()},
        }
        names = {key: paths[key].name for key in (RESULT, *report.products)}
        urls = [f"{_path(job)}/products/{key}" for key in names]
        sizes = [int(self._service.request("HEAD", url).headers.get("content-length", 0)) for url in urls]
        with ExitStack() as all_or_none:
            for key, url, on_bytes in zip(names, urls, meters(on_progress, "download", sizes), strict=True):
                stream = all_or_none.enter_context(atomic_output(paths[key]))
                download(self._service, url, stream, on_bytes)
                if key == "stac":
                    stream.seek(0)
                    item = renamed_stac(stream.read(), names)
                    stream.truncate(stream.seek(0))
                    stream.write(item)
        return report.model_copy(update={"products": {key: names[key] for key in report.products}})

    def jobs(self) -> Iterator[Job]:
        """This key's jobs, newest first."""
        return self._pages("/v1/jobs")

    def tiles(self, job: Job | str) -> Iterator[Job]:
        """A set's tiles, in the order given."""
        return self._pages(f"{_path(job)}/tiles")

    def delete(self, job: Job | str) -> None:
        """Cancel a job if it is unfinished, and remove it with its files."""
        job = self.status(job)
        self._service.request("DELETE", _path(job), accept=[404])  # as a repeat finds it
        self._inputs.pop(job.id, None)

    def _create(
        self,
        route: str,
        inputs: list[tuple[str, Path]],
        options: JobOptions,
        on_progress: OnStep | None,
        **more: object,
    ) -> Job:
        """`inputs` are the files, each with the field that names its upload."""
        sizes, uploads = [path.stat().st_size for _, path in inputs], list[tuple[str, str]]()
        try:
            for (field, path), on_bytes in zip(inputs, meters(on_progress, "upload", sizes), strict=True):
                uploads.append((field, upload(self._service, path, on_bytes)))
            fields = [*(options.model_dump(mode="json", exclude_none=True) | more).items(), *uploads]
            form = [(name, (None, str(value))) for name, value in fields]
            job = self._service.fetch(Job, "POST", route, files=form, headers={"Idempotency-Key": uuid.uuid4().hex})
        except BaseException:
            for _, upload_id in uploads:
                abandon(self._service, f"/v1/uploads/{upload_id}")
            if uploads and route == "/v1/jobs":
                abandon(self._service, _path(uploads[0][1]))  # a job whose answer was lost has its upload's id
            raise
        self._inputs[job.id] = [path.absolute() for _, path in inputs]
        return job

    @contextmanager
    def _seeing_through(self, job: Job) -> Iterator[None]:
        """Deletes the job afterwards, unless its files may yet be saved."""
        try:
            yield
        except (ServiceError, OutputError) as error:
            kind = OutputError if isinstance(error, OutputError) else ServiceError
            raise kind(f"{error}; job {job.id} stays on the service") from error
        except BaseException:
            abandon(self._service, _path(job))
            raise
        abandon(self._service, _path(job))
        del self._inputs[job.id]

    def _pages(self, path: str) -> Iterator[Job]:
        query: httpx.QueryParams | None = httpx.QueryParams(limit=200)
        while query:
            page = self._service.fetch(JobList, "GET", path, params=query)
            yield from page.jobs
            query = next((httpx.URL(link.href).params for link in page.links if link.rel == "next"), None)

    def _until_ended(self, job: Job | str, on_progress: OnStep | None) -> Job:
        started = time.monotonic()
        while not (job := self.status(job)).finished:
            if on_progress:
                on_progress(job.stage or "queue", job.progress)
            time.sleep(min(0.05 + (time.monotonic() - started) / 20, 2))
        return job


def _path(job: Job | str) -> str:
    return f"/v1/jobs/{quote(job if isinstance(job, str) else job.id, safe='')}"


def _paths(source: AnyPath, reference: AnyPath | None) -> list[Path]:
    return [Path(path) for path in (source, reference) if path is not None]


def _failure(job: Job) -> Exception:
    return KINDS.get(job.error_type or "", CrashError)(job.error)
