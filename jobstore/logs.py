"""The log of the service and the worker: lines of text, or of JSON."""

import logging

from pythonjsonlogger.json import JsonFormatter

from jobstore.settings import Settings


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json":
        fields, names = "%(levelname)s %(name)s %(process)s %(message)s", {"levelname": "level", "name": "logger"}
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp=True))
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s", handlers=[handler], force=True)
    logging.captureWarnings(True)
    for chatty in ("alembic", "celery", "httpx"):  # httpx would log users' signed URLs
        logging.getLogger(chatty).setLevel(logging.WARNING)


def log_job(job_id: str, event: str, level: int = logging.INFO, exc_info: bool = False, **fields: object) -> None:
    """Values are quoted, so that users' text cannot pass for a line of the log."""
    details = "".join(f" {name}={value!r}" for name, value in fields.items())
    extra = {"job": job_id, "event": event, **fields}
    logging.getLogger("tilelabel.jobs").log(
        level, "Job %s %s%s", job_id, event, details, exc_info=exc_info, extra=extra
    )
