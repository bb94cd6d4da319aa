"""Checking that the database, the file store and the broker answer."""

import logging
from collections.abc import Callable

from celery import Celery

from jobstore.store import JobStore

logger = logging.getLogger(__name__)


def unready_parts(store: JobStore, celery: Celery) -> list[str]:
    """The names of those that do not answer."""

    def reach_broker() -> None:
        with celery.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)

    checks: dict[str, Callable[[], object]] = {
        "database": store.keys.any_made,
        "file store": lambda: store.files.check(),
        "broker": reach_broker,
    }
    unready = []
    for part, check in checks.items():
        try:
            check()
        except Exception as error:  # each client has errors of its own, and any of them means the same
            logger.warning("The %s does not answer: %r", part, error)
            unready.append(part)
    return unready
