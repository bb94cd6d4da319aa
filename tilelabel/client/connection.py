"""Requests to one service, repeated while it is busy or away."""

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

FIRST_CONTACT_SECONDS = 2  # until a service has answered once, silence more likely means a wrong URL
_PASSING = frozenset({408, 429, 502, 503, 504, 507})
_BACK_OFF = wait_exponential(multiplier=0.2, max=10) + wait_random(0, 0.2)

T = TypeVar("T")
logger = logging.getLogger(__name__)


class PassingError(ServiceError):
    """Another try may succeed."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Connection:
    """Every URL is built from the service's own, and no redirect is followed. So the key goes nowhere else."""

    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        self.url, self._patience, self._has_answered = _service_url(url), patience, False
        headers = {"User-Agent": "tilelabel"}
        if key := (api_key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise BadOptionError("the API key has characters that no key has")
            headers["Authorization"] = f"Bearer {key}"
        self._http = httpx.Client(headers=headers, timeout=httpx.Timeout(120, connect=5))

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        return self.retrying(lambda: self.once(method, path, **arguments))

    def fetch(self, kind: type[T], method: str, path: str, **arguments: Any) -> T:
        response = self.request(method, path, **arguments)
        try:
            return TypeAdapter(kind).validate_json(response.content)
        except ValidationError:
            raise ServiceError(f"{self.url} does not answer as this version's service does: check the URL") from None

    def once(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        with self.stream(method, path, **arguments) as response:
            response.read()
        return response

    @contextmanager
    def stream(
        self, method: str, path: str, *, accept: Collection[int] = (), **arguments: Any
    ) -> Iterator[httpx.Response]:
        """One try. A status other than 2xx, or one to `accept`, is raised."""
        if not self._has_answered:
            arguments.setdefault("timeout", httpx.Timeout(15, connect=5))
        try:
            with self._http.stream(method, self.url + path, **arguments) as response:
                if not response.is_success and response.status_code not in accept:
                    raise self._refusal(response)
                self._has_answered = True
                yield response
        except httpx.RequestError as error:
            raise PassingError(f"no answer from {self.url}: {str(error) or type(error).__name__}") from error

    def retrying(self, attempt: Callable[[], T], done: Callable[[], int] = lambda: 0) -> T:
        """Patience starts anew whenever a try has got more `done` than any before."""
        most, since, failures = -1, 0.0, 0

        def pause(state: RetryCallState) -> float:
            nonlocal most, since, failures
            error = state.outcome and state.outcome.exception()
            assert isinstance(error, PassingError)
            if done() > most:
                most, since, failures = done(), time.monotonic(), 0
            state.attempt_number = failures = failures + 1
            if failures == 1 and self._has_answered and error.retry_after < self._patience:
                logger.warning("%s; trying again for up to %g s", error, self._patience)
            return max(_BACK_OFF(state), error.retry_after)

        def is_spent(state: RetryCallState) -> bool:
            patience = self._patience if self._has_answered else min(self._patience, FIRST_CONTACT_SECONDS)
            return time.monotonic() + state.upcoming_sleep - since > patience

        return Retrying(retry=retry_if_exception_type(PassingError), wait=pause, stop=is_spent, reraise=True)(attempt)

    def _refusal(self, response: httpx.Response) -> Exception:
        status, is_ours = response.status_code, False
        detail = f"it answered {status} {response.reason_phrase}"
        if response.headers.get("content-type") == "application/problem+json":
            with suppress(ValidationError):
                detail, is_ours = Problem.model_validate_json(response.read()).detail, True
        self._has_answered |= is_ours
        if status in _PASSING:
            return PassingError(f"{self.url} cannot serve just now: {detail}", _retry_after(response))
        if is_ours and status in (413, 422):
            return (BadFileError if status == 413 else BadOptionError)(detail)
        if status == 401:
            cause = "does not accept the API key" if "authorization" in self._http.headers else "needs an API key"
            return ServiceError(f"{self.url} {cause}")
        if response.is_redirect:
            return ServiceError(f"{self.url} redirects to {response.headers.get('location')!r}: check the URL")
        if status == 404 and detail in ("Not Found", "it answered 404 Not Found") and response.request.method == "GET":
            return ServiceError(f"there is no tilelabel service at {self.url}: check the URL")
        return ServiceError(f"{self.url} refused the request: {detail}")


def _service_url(url: str) -> str:
    with suppress(httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL(url)
        is_plain = not (parsed.userinfo or parsed.query or parsed.fragment) and (parsed.port or 0) < 1 << 16
        if parsed.scheme in ("http", "https") and parsed.host and is_plain:
            return str(parsed).rstrip("/?#")
    raise BadOptionError("the service's URL must look like https://lidar.example.org, with a port or a path at most")


def _retry_after(response: httpx.Response) -> float:
    text = response.headers.get("retry-after", "0")
    try:
        return int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0
