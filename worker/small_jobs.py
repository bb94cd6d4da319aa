"""The process in which a busy worker runs small jobs. It exists only while some are waiting."""

from jobstore.logs import configure_logging
from jobstore.settings import Settings
from worker.children import stop_with_parent
from worker.jobs import run_jobs

if __name__ == "__main__":
    stop_with_parent()
    settings = Settings()
    configure_logging(settings)
    run_jobs(settings, small_only=True)
