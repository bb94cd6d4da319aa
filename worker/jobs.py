"""Running the jobs in the table."""

import logging
from collections.abc import Callable
from contextlib import closing

from api_schemas.job import JobOptions
from api_schemas.report import Report
from jobstore.files import JobFiles
from jobstore.settings import Settings
from jobstore.table import JobRow, JobTable
from tilelabel.bundle import find_ensemble
from tilelabel.errors import TilelabelError
from tilelabel.formats import open_cloud
from tilelabel.formats.output import remove_partial_outputs
from tilelabel.pipeline import label_cloud
from tilelabel.progress import OnProgress
from tilelabel.warm_up import warm_up
from worker.lease import JobLostError, hold

logger = logging.getLogger(__name__)


def run_jobs(settings: Settings, is_stopping: Callable[[], bool]) -> None:
    """Run jobs until none is waiting, or the worker is asked to stop."""
    warm_up()
    with closing(JobTable(settings)) as table:
        while not is_stopping() and (job := table.claim()):
            _run(table, job, settings)


def _run(table: JobTable, job: JobRow, settings: Settings) -> None:
    files = JobFiles.of(settings, job.id)
    try:
        with hold(table, job) as on_progress:
            report = _label(job, files, settings, on_progress)
        table.succeed(job, report)
        logger.info("Job %s labelled %d points in %.1f s", job.id, report.points, sum(report.seconds.values()))
    except JobLostError:
        logger.info("Job %s was removed or taken over", job.id)
    except TilelabelError as error:
        table.fail(job, str(error))
        logger.info("Job %s failed: %r", job.id, str(error))
    except (KeyboardInterrupt, SystemExit):
        table.release(job)
        raise
    except MemoryError:
        table.fail(job, "the worker ran out of memory")
    except BaseException:  # a panic in a Rust library is not an Exception
        table.fail(job, "an unexpected error stopped the job; the worker's log has the details")
        logger.exception("Job %s failed unexpectedly", job.id)
    finally:
        if table.get(job.id) is None:  # removed while we were still writing
            files.remove()


def _label(job: JobRow, files: JobFiles, settings: Settings, on_progress: OnProgress) -> Report:
    remove_partial_outputs(files.folder)  # of an attempt that was killed
    options = JobOptions.model_validate(job.options)
    return label_cloud(
        open_cloud(files.upload, job.filename, options.ply_names),
        files.result(job.output_format),
        find_ensemble(options.model, settings.models_dir, by_name_only=True),
        options,
        reference=open_cloud(files.reference, job.reference_filename) if job.reference_filename else None,
        on_progress=on_progress,
    )
