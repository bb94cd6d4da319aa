"""Serving the application."""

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

logger = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int, with_worker: bool) -> None:
    """Serve until stopped."""
    configure_logging(settings)
    with migrated_store(settings) as store, _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if (settings.allowed_hosts or not ipaddress.ip_address(address).is_loopback) and not store.keys.any_made():
            raise BadOptionError("serving other machines needs API keys: make one with `tilelabel keys create NAME`")
        try:
            store.files.check()
        except StorageError as error:
            raise BadOptionError(f"the file store cannot be used: {error}") from error
        app = create_app(store, with_worker=with_worker, listening_on=host)
        name = f"[{host}]" if ":" in host else host
        logger.info("Serving http://%s:%d with data in %s", name, port, settings.storage_url or settings.data_dir)
        uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=10, log_config=None)).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadOptionError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
