"""One attempt at a job or a task, and what each way of failing means for it."""

import logging
import re
from collections.abc import Callable
from functools import partial

from sqlalchemy.exc import OperationalError
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from jobstore.database.rows import JobRow, TaskRow
from jobstore.files.file_store import StorageError
from jobstore.logs import log_job
from jobstore.store import JobStore
from tilelabel.errors import DeviceError, ModelError, OutputError, TilelabelError, kind_of
from tilelabel.runtime.progress import OnProgress
from worker.inputs import SourceDownError
from worker.lease import JobLostError, hold
from worker.scratch import TaskFilesLostError

_DATABASE_RETRY_SECONDS = 300

# Waits out a restart of the database, so that finished work is not lost.
with_database_retries = Retrying(
    retry=retry_if_exception_type(OperationalError),
    wait=wait_fixed(1),
    stop=stop_after_delay(_DATABASE_RETRY_SECONDS),
    reraise=True,
)

RecordOutcome = Callable[[], bool]  # stores an outcome in the row


class HandBackError(Exception):
    """The worker was asked to stop, and its job is at a point from which another can go on."""


def attempt(store: JobStore, row: JobRow | TaskRow, work: Callable[[OnProgress], RecordOutcome]) -> bool:
    """Do the work under the row's lease, and record how it went. False if the row was no longer ours."""
    queue = store.queue
    pause = store.settings.lease_seconds
    log: Callable[..., None] = partial(log_job, row.job_id)
    if isinstance(row, TaskRow):
        log = partial(log, task=row.number)
    try:
        with hold(queue, row) as on_progress:
            record = work(on_progress)
    except JobLostError:
        return False
    except (KeyboardInterrupt, SystemExit):
        queue.release(row)
        raise
    except HandBackError:
        record = partial(queue.release, row)
    except TaskFilesLostError:
        is_ours = with_database_retries(queue.release, row)
        if is_ours:
            log("starts over, as files of its tasks are gone", logging.WARNING)
            with_database_retries(store.tasks.forget, row.job_id)
        return is_ours
    except OperationalError:
        record = partial(queue.release, row)
    except StorageError as error:
        log("waits for the file store", logging.ERROR, cause=str(error))
        record = partial(queue.release, row, "a worker could not use the file store, and will try again", pause)
        if error.is_missing and isinstance(row, TaskRow):  # the rest of its job waits for it, and holds a worker
            record = partial(queue.release, row, None, pause, costs_attempt=True)
            if row.attempts >= store.settings.max_attempts:
                record = partial(queue.fail, row, "its input is missing from the file store")
    except TilelabelError as error:
        log("failed", cause=str(error), attempt=row.attempts)
        record = partial(queue.fail, row, _public_message(error), kind_of(error))
        if isinstance(error, SourceDownError) and row.attempts < store.settings.max_attempts:
            record = partial(queue.release, row, f"{error}; it will be tried again", pause, costs_attempt=True)
    except MemoryError:
        log("ran out of memory", logging.ERROR)
        record = partial(queue.fail, row, "the worker ran out of memory")
    except BaseException:  # a panic in a Rust library is not an Exception
        log("failed unexpectedly", logging.ERROR, exc_info=True)
        record = partial(queue.fail, row, "an unexpected error stopped the job; the worker's log has the details")
    return with_database_retries(record)


def _public_message(error: TilelabelError) -> str:
    """The error's message, without the worker's own paths. Only errors about the machine can quote those."""
    if isinstance(error, DeviceError | ModelError | OutputError):
        return re.sub(r"(?<![\w/])/\S+(?: \S*/\S+)*", "(a path)", str(error))
    return str(error)
