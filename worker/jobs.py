"""Running the jobs in the table."""

import logging
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sqlalchemy.exc import OperationalError
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from api_schemas.job import JobOptions
from api_schemas.options import SUFFIXES, OutputFormat
from api_schemas.report import Report
from jobstore.files import REFERENCE, RESULT, StorageError
from jobstore.logs import log_job
from jobstore.rows import JobRow
from jobstore.scratch import scratch_folder
from jobstore.settings import Settings
from jobstore.store import JobStore
from tilelabel.bundle import find_ensemble
from tilelabel.errors import DeviceError, ModelError, OutputError, TilelabelError, kind_of
from tilelabel.formats import open_cloud
from tilelabel.pipeline import label_cloud
from tilelabel.progress import OnProgress
from tilelabel.warm_up import warm_up
from worker.inputs import SourceDownError, remote_input, stored_input
from worker.lease import JobLostError, hold

# Work that is done is worth waiting out a restart of the database.
_patiently = Retrying(
    retry=retry_if_exception_type(OperationalError), wait=wait_fixed(1), stop=stop_after_delay(300), reraise=True
)


def run_jobs(settings: Settings, is_stopping: Callable[[], bool] = lambda: False, small_only: bool = False) -> None:
    """Run jobs until none is waiting, or the worker is asked to stop."""
    warm_up()
    with closing(JobStore(settings)) as store:
        while not is_stopping() and (job := store.queue.claim(small_only)):
            log_job(job.id, "started", attempt=job.attempts)
            if not _attempt(store, job):
                log_job(job.id, "was removed or taken over")
                if store.queue.was_removed(job):  # we may have stored a result since
                    store.files.remove(job.id)


def _attempt(store: JobStore, job: JobRow) -> bool:
    """Run a job and record how it went. False if it was no longer ours."""
    queue, pause = store.queue, store.settings.lease_seconds
    try:
        with hold(queue, job) as on_progress, scratch_folder(store.settings) as scratch:
            report, output_format = _label(store, job, scratch, on_progress)
    except JobLostError:
        return False
    except (KeyboardInterrupt, SystemExit):
        queue.release(job)
        raise
    except StorageError as error:
        log_job(job.id, "waits for the file store", logging.ERROR, cause=str(error))
        return _patiently(queue.release, job, "a worker could not use the file store, and will try again", pause)
    except TilelabelError as error:
        log_job(job.id, "failed", cause=str(error), attempt=job.attempts)
        if isinstance(error, SourceDownError) and job.attempts < store.settings.max_attempts:
            return _patiently(queue.release, job, f"{error}; it will be tried again", pause, costs_attempt=True)
        return _patiently(queue.fail, job, _for_the_user(error), kind_of(error))
    except MemoryError:
        log_job(job.id, "ran out of memory", logging.ERROR)
        return _patiently(queue.fail, job, "the worker ran out of memory")
    except BaseException:  # a panic in a Rust library is not an Exception
        log_job(job.id, "failed unexpectedly", logging.ERROR, exc_info=True)
        return _patiently(queue.fail, job, "an unexpected error stopped the job; the worker's log has the details")
    log_job(job.id, "labelled", points=report.points, seconds=round(sum(report.seconds.values()), 1))
    return _patiently(queue.succeed, job, report, output_format)


def _for_the_user(error: TilelabelError) -> str:
    """Errors about the machine, unlike those about the input, may quote its paths."""
    if isinstance(error, DeviceError | ModelError | OutputError):
        return re.sub(r"(?<![\w/])/\S+(?: \S*/\S+)*", "(a path)", str(error))
    return str(error)


def _label(store: JobStore, job: JobRow, scratch: Path, on_progress: OnProgress) -> tuple[Report, OutputFormat]:
    options, reference = JobOptions.model_validate(job.options), None

    def fetch(url: str | None, parts: list[str], copy: Path) -> Path:
        if url:
            return remote_input(url, store.settings, copy, on_progress)
        return stored_input(store, job.id, parts, copy, on_progress)

    cloud = open_cloud(fetch(job.url, job.parts, scratch / "input"), job.filename, options.ply_names)
    if job.reference_filename:
        truth = fetch(job.reference_url, job.reference_parts, scratch / REFERENCE)
        reference = open_cloud(truth, job.reference_filename)
    output_format = options.format_for(cloud.format)
    result = scratch / (RESULT + SUFFIXES[output_format])
    bundles = find_ensemble(options.model, store.settings.models_dir, by_name_only=True)
    report = label_cloud(cloud, result, bundles, options, reference=reference, on_progress=on_progress)
    for key, name in report.products.items():
        store.files.put(job.id, key, scratch / name)
    store.files.put(job.id, RESULT, result)
    return report, output_format
