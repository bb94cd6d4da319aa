"""The log of the service and the worker: lines of text, or of JSON."""

import logging

from pythonjsonlogger.json import JsonFormatter

from jobstore.settings import Settings


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json":
        fields = "%(levelname)s %(name)s %(process)s %(message)s"
        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp=True))
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s", handlers=[handler], force=True)
    logging.captureWarnings(True)
    for library in ("alembic", "celery", "httpx"):  # httpx would log users' signed URLs
        logging.getLogger(library).setLevel(logging.WARNING)


def log_job(job_id: str, event: str, level: int = logging.INFO, exc_info: bool = False, **fields: object) -> None:
    """Log an event of a job. Values are quoted, so that a user's text cannot forge a line of the log."""
    details = "".join(f" {name}={value!r}" for name, value in fields.items())
    extra = {"job": job_id, "event": event, **fields}
    logging.getLogger("tilelabel.jobs").log(
        level, "Job %s %s%s", job_id, event, details, exc_info=exc_info, extra=extra
    )
