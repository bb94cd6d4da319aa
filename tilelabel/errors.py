"""Errors whose message is meant for the user, and helpers that raise them."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from api_schemas.problem import describe_invalid

Options = TypeVar("Options", bound=BaseModel)


class TilelabelError(Exception):
    """A problem that the user can act on. The message is one line, and names the cause."""


class BadFileError(TilelabelError):
    """A file is missing, damaged, or not what it should be."""


class BadOptionError(TilelabelError):
    """An option has a value that cannot be used."""


class ModelError(TilelabelError):
    """A model is unknown, or its bundle is damaged."""


class DeviceError(TilelabelError):
    """The device that was asked for does not work."""


class OutputError(TilelabelError):
    """The result cannot be written."""


class CrashError(TilelabelError):
    """Native code crashed, or memory ran out."""


class ServiceError(TilelabelError):
    """A service cannot be reached, or refuses a request."""


KINDS = {kind.__name__: kind for kind in TilelabelError.__subclasses__()}


def kind_of(error: TilelabelError) -> str | None:
    """The key in `KINDS` of the error's class, which the service sends so that its client can raise the same."""
    for name, kind in KINDS.items():
        if isinstance(error, kind):
            return name
    return None


def checked(kind: type[Options], given: dict[str, object]) -> Options:
    """The `given` values as a validated model. Raises BadOptionError if one is wrong."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise BadOptionError(f"bad option {describe_invalid(error.errors())}") from None


@contextmanager
def explaining_memory_errors(name: str) -> Iterator[None]:
    """Turn a MemoryError into a CrashError that names the file and the remedy."""
    try:
        yield
    except MemoryError:
        raise CrashError(f"memory ran out while labelling {name}: TILELABEL_MEMORY_MB lowers the need") from None


def require_products_extra(purpose: str) -> None:
    """Raise BadOptionError unless the libraries for rasters and STAC are installed."""
    if not (find_spec("rasterio") and find_spec("pystac")):
        raise BadOptionError(f"{purpose} needs rasterio and pystac: pip install 'tilelabel[products]'")


@contextmanager
def naming_write_errors(what: str) -> Iterator[None]:
    """Turn the OSError of a full or read-only disk into an OutputError that names `what` was being written."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise
        raise OutputError(f"{what} cannot be written: {error.strerror}") from error


def joined_with_or(words: Sequence[str]) -> str:
    """Two or more words as a message lists them: "LAS, LAZ or PLY"."""
    return f"{', '.join(words[:-1])} or {words[-1]}"
