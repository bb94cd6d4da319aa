"""Serving the application."""

import ipaddress
import logging
import socket

import uvicorn

from jobstore.settings import Settings
from service.app import create_app
from service.guard import LOOPBACK_NAMES
from tilelabel.errors import BadOptionError

logger = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int, with_worker: bool) -> None:
    """Serve until stopped."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadOptionError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    is_local = ipaddress.ip_address(address).is_loopback
    app = create_app(settings, with_worker=with_worker, host_names=LOOPBACK_NAMES | {host} if is_local else None)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s")
    logger.info("Serving http://%s:%d with data in %s", f"[{host}]" if ":" in host else host, port, settings.data_dir)
    if not is_local:
        logger.warning("There is no authentication: whoever reaches this address can read and delete every job")
    uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=10)).run([listener])
