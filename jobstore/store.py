"""Everything that the service keeps, opened from its settings."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from importlib import import_module

from sqlalchemy.orm import sessionmaker

from jobstore.database.connection import connect, migrate
from jobstore.database.jobs import JobTable
from jobstore.database.keys import KeyTable
from jobstore.database.queue import JobQueue
from jobstore.database.tasks import TaskTable
from jobstore.database.uploads import UploadTable
from jobstore.files.file_store import FileStore, FolderStore
from jobstore.settings import Settings


class JobStore:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = connect(settings)
        self.sessions = sessionmaker(self.engine, expire_on_commit=False)
        self.jobs = JobTable(self.sessions)
        self.queue = JobQueue(self.sessions, settings)
        self.keys = KeyTable(self.sessions)
        self.uploads = UploadTable(self.sessions, settings)
        self.tasks = TaskTable(self.sessions)

    @cached_property
    def files(self) -> FileStore:
        """Opened on first use, since the S3 client's threads would not survive a worker's fork."""
        if self.settings.storage_url is None:
            return FolderStore(self.settings.make_data_dir() / "jobs")
        from jobstore.files.s3 import BucketStore  # needs the [production] extra

        return BucketStore(self.settings.storage_url)

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def migrated_store(settings: Settings) -> Iterator[JobStore]:
    if settings.storage_url or settings.input_folders:
        import_module("jobstore.files.s3")  # a missing extra should stop the start, not fail every job
    with closing(JobStore(settings)) as store:
        migrate(store.engine)
        yield store
