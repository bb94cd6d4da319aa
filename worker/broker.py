"""The Celery app. Its one message says only "look at the job table", so a lost or repeated one does no harm."""

import logging
from urllib.parse import quote

from celery import Celery
from kombu.exceptions import OperationalError
from kombu.transport import sqlalchemy

from jobstore.settings import Settings

RUN_JOBS = "tilelabel.run_jobs"

logger = logging.getLogger(__name__)


class EmbeddedChannel(sqlalchemy.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> object:
        """kombu only hides a delivered message, so its table would grow for ever."""
        message = super()._get(queue)  # type: ignore[no-untyped-call]
        self.session.query(self.message_cls).filter_by(visible=False).delete(synchronize_session=False)
        self.session.commit()
        return message


class EmbeddedTransport(sqlalchemy.Transport):
    Channel = EmbeddedChannel
    polling_interval = 0.05  # seconds; as a transport option, kombu would pass it on to SQLAlchemy


def create_celery(settings: Settings) -> Celery:
    app = Celery("tilelabel", set_as_current=False)
    app.conf.update(
        task_default_queue="tilelabel",
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
    )
    if settings.redis_url:
        app.conf.broker_url = str(settings.redis_url)
        app.conf.broker_transport_options = {"socket_connect_timeout": 2, "socket_timeout": 10, "max_retries": 0}
        app.conf.worker_disable_prefetch = True  # a busy worker leaves the message to an idle one
    else:
        # With the usual prefix, sqla+, kombu would ignore our transport.
        app.conf.broker_url = f"sqlite:///{quote(str(settings.make_data_dir()))}/broker.sqlite"
        app.conf.broker_transport = f"{__name__}:EmbeddedTransport"
        app.conf.worker_prefetch_multiplier = 0  # at its limit, this transport would sleep for seconds
    return app


def wake_worker(app: Celery) -> None:
    try:
        app.send_task(RUN_JOBS)
    except OperationalError as error:
        logger.warning("The broker cannot be reached, so jobs wait until it is back: %s", error)
