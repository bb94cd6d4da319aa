"""HTTP requests to one service, retried while it is busy or unreachable."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential, wait_random

from api_schemas.problem import Problem
from tilelabel.errors import BadFileError, BadOptionError, ServiceError

# Times are in seconds. Until the service has answered once, silence probably means a wrong URL, so waits are short.
_TIMEOUT = httpx.Timeout(120, connect=5)
_FIRST_CONTACT_TIMEOUT = httpx.Timeout(15, connect=5)
_FIRST_CONTACT_PATIENCE = 2
_BACK_OFF = wait_exponential(multiplier=0.2, max=10) + wait_random(0, 0.2)

_TRANSIENT_STATUSES = frozenset({408, 429, 502, 503, 504, 507})
_MAX_PORT = 65_535

T = TypeVar("T")
logger = logging.getLogger(__name__)


class TransientError(ServiceError):
    """An error after which another attempt may succeed, no sooner than in `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Connection:
    """A session with one service. `patience` is how many seconds a request is retried for.

    Every URL is built from the service's own, and no redirect is followed, so the API key goes nowhere else.
    """

    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        self.url = _checked_url(url)
        self._patience = patience
        self._has_answered = False
        headers = {"User-Agent": "tilelabel"}
        key = (api_key or "").strip()
        if key:
            if not (key.isascii() and key.isprintable()):
                raise BadOptionError("the API key has characters that no key has")
            headers["Authorization"] = f"Bearer {key}"
        self._http = httpx.Client(headers=headers, timeout=_TIMEOUT)

    def close(self) -> None:
        self._http.close()

    def fetch(self, result_type: type[T], method: str, path: str, **arguments: Any) -> T:
        """Send a request with retries, and parse the JSON response as `result_type`."""
        response = self.request(method, path, **arguments)
        try:
            return TypeAdapter(result_type).validate_json(response.content)
        except ValidationError:
            raise ServiceError(f"{self.url} does not answer as this version's service does: check the URL") from None

    def request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        """Send a request with retries, and read the whole response."""
        return self.retry(lambda: self.request_once(method, path, **arguments))

    def request_once(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        with self.stream(method, path, **arguments) as response:
            response.read()
        return response

    @contextmanager
    def stream(
        self, method: str, path: str, *, accept: Collection[int] = (), **arguments: Any
    ) -> Iterator[httpx.Response]:
        """Send a request once, and yield the unread response. Raises unless its status is 2xx or in `accept`."""
        if not self._has_answered:
            arguments.setdefault("timeout", _FIRST_CONTACT_TIMEOUT)
        try:
            with self._http.stream(method, self.url + path, **arguments) as response:
                if not response.is_success and response.status_code not in accept:
                    raise self._error_for(response)
                self._has_answered = True
                yield response
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise TransientError(f"no answer from {self.url}: {cause}") from error

    def retry(self, attempt: Callable[[], T], bytes_done: Callable[[], int] = lambda: 0) -> T:
        """Call `attempt` until it raises no TransientError, or the patience runs out.

        The patience and the back-off start anew whenever an attempt has got further than any before, by `bytes_done`.
        """
        most_bytes_done = -1
        stalled_since = 0.0
        failures = 0

        def wait_seconds(state: RetryCallState) -> float:
            nonlocal most_bytes_done, stalled_since, failures
            error = state.outcome and state.outcome.exception()
            assert isinstance(error, TransientError)
            if bytes_done() > most_bytes_done:
                most_bytes_done = bytes_done()
                stalled_since = time.monotonic()
                failures = 0
            failures += 1
            state.attempt_number = failures  # the back-off grows with this
            if failures == 1 and self._has_answered and error.retry_after < self._patience:
                logger.warning("%s; trying again for up to %g s", error, self._patience)
            return max(_BACK_OFF(state), error.retry_after)

        def should_stop(state: RetryCallState) -> bool:
            patience = self._patience if self._has_answered else min(self._patience, _FIRST_CONTACT_PATIENCE)
            next_attempt_time = time.monotonic() + state.upcoming_sleep
            return next_attempt_time - stalled_since > patience

        retrying = Retrying(
            retry=retry_if_exception_type(TransientError), wait=wait_seconds, stop=should_stop, reraise=True
        )
        return retrying(attempt)

    def _error_for(self, response: httpx.Response) -> Exception:
        """The exception that stands for an unsuccessful response."""
        status = response.status_code
        problem = _read_problem(response)
        if problem:
            self._has_answered = True
        detail = problem.detail if problem else f"it answered {status} {response.reason_phrase}"

        if status in _TRANSIENT_STATUSES:
            return TransientError(f"{self.url} cannot serve just now: {detail}", _retry_after(response))
        if problem and status == 413:
            return BadFileError(detail)
        if problem and status == 422:
            return BadOptionError(detail)
        if status == 401:
            cause = "does not accept the API key" if "authorization" in self._http.headers else "needs an API key"
            return ServiceError(f"{self.url} {cause}")
        if response.is_redirect:
            return ServiceError(f"{self.url} redirects to {response.headers.get('location')!r}: check the URL")
        is_unknown_route = status == 404 and detail in ("Not Found", "it answered 404 Not Found")
        if is_unknown_route and response.request.method == "GET":
            return ServiceError(f"there is no tilelabel service at {self.url}: check the URL")
        return ServiceError(f"{self.url} refused the request: {detail}")


def _checked_url(url: str) -> str:
    """The service's URL without a trailing slash."""
    with suppress(httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL(url)
        has_address = parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) <= _MAX_PORT
        has_other_parts = parsed.userinfo or parsed.query or parsed.fragment
        if has_address and not has_other_parts:
            return str(parsed).rstrip("/?#")
    raise BadOptionError("the service's URL must look like https://lidar.example.org, with a port or a path at most")


def _read_problem(response: httpx.Response) -> Problem | None:
    """The response's problem document. None if it has none, as when a proxy sent it."""
    if response.headers.get("content-type") != "application/problem+json":
        return None
    try:
        return Problem.model_validate_json(response.read())
    except ValidationError:
        return None


def _retry_after(response: httpx.Response) -> float:
    """The wait in seconds that the Retry-After header asks for, as a number or as a date."""
    text = response.headers.get("retry-after", "0")
    try:
        if text.isdecimal():
            return int(text)
        return parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0
