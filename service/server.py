"""Running the application in uvicorn."""

import ipaddress
import logging
import socket

import uvicorn

from jobstore.files.file_store import StorageError
from jobstore.logs import configure_logging
from jobstore.settings import Settings
from jobstore.store import migrated_store
from service.app import create_app
from tilelabel.errors import BadOptionError

_SHUTDOWN_SECONDS = 10  # for open requests to finish

logger = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int, with_worker: bool) -> None:
    """Serve until stopped. Port 0 takes any free port."""
    configure_logging(settings)
    with migrated_store(settings) as store, _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        serves_other_machines = settings.allowed_hosts or not ipaddress.ip_address(address).is_loopback
        if serves_other_machines and not store.keys.any_made():
            raise BadOptionError("serving other machines needs API keys: make one with `tilelabel keys create NAME`")
        try:
            store.files.check()
        except StorageError as error:
            raise BadOptionError(f"the file store cannot be used: {error}") from error

        app = create_app(store, with_worker=with_worker, listening_on=host)
        url_host = f"[{host}]" if _is_ipv6(host) else host
        logger.info("Serving http://%s:%d with data in %s", url_host, port, settings.storage_url or settings.data_dir)
        config = uvicorn.Config(app, timeout_graceful_shutdown=_SHUTDOWN_SECONDS, log_config=None)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadOptionError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_ipv6(host: str) -> bool:
    return ":" in host
