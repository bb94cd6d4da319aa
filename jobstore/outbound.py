"""Which addresses the service may contact on a user's behalf: only those that the operator has named."""

import httpx

from jobstore.settings import Settings
from tilelabel.errors import BadOptionError

_USUAL_PORTS = {"http": 80, "https": 443}


def check_web_url(url: str | httpx.URL, settings: Settings) -> None:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError):
        raise BadOptionError("the URL is malformed") from None
    if parsed.scheme not in _USUAL_PORTS:
        raise BadOptionError("the URL must begin with http:// or https://")
    address = parsed.netloc.decode()  # without the port, if that is the usual one
    names = {address} if parsed.port is not None else {address, f"{address}:{_USUAL_PORTS[parsed.scheme]}"}
    if names.isdisjoint(settings.outbound_hosts):
        raise BadOptionError(f"the service may not contact {address!r}: it is not in TILELABEL_OUTBOUND_HOSTS")


def check_input_url(url: str, settings: Settings) -> None:
    if not url.startswith("s3://"):
        check_web_url(url, settings)
    elif not url.isprintable() or {"", ".", ".."} & set(url.removeprefix("s3://").split("/")):
        raise BadOptionError("the S3 key is malformed")
    elif settings.storage_url and url.startswith(f"{settings.storage_url}jobs/"):  # other keys' files are there
        raise BadOptionError("the service's own files cannot be an input")
    elif not url.startswith(tuple(settings.input_folders)):
        raise BadOptionError(f"the service may not read {url!r}: it is not under TILELABEL_INPUT_FOLDERS")


def outbound_client(settings: Settings, timeout: float) -> httpx.Client:
    """It checks every request before connecting, those that follow a redirect too."""
    hooks = {"request": [lambda request: check_web_url(request.url, settings)]}
    return httpx.Client(event_hooks=hooks, timeout=timeout, max_redirects=5, headers={"User-Agent": "tilelabel"})
