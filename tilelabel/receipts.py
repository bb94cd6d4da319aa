"""Notes beside a folder's results, by which a later run knows that they are still what it would write."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from api_schemas.report import Report
from tilelabel.formats.output import atomic_output

FOLDER = ".tilelabel"
_VERSION = version("tilelabel")


class _Receipt(BaseModel):
    basis: str
    outputs: list[str]
    report: Report


def stamp(path: Path) -> str:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{path.name!a} {status.st_size} {status.st_mtime_ns}"


def basis(facts: Iterable[str]) -> str:
    """A digest of all that a result depends on."""
    return hashlib.sha256(ascii([_VERSION, *facts]).encode()).hexdigest()


def write_receipt(result: Path, made_from: str, report: Report) -> None:
    _path(result).parent.mkdir(exist_ok=True)
    with atomic_output(_path(result)) as out:
        out.write(_Receipt(basis=made_from, outputs=_stamps(result, report), report=report).model_dump_json().encode())


def standing_report(result: Path, made_from: str) -> Report | None:
    """None unless the result and its products were made from the same, and have not changed since."""
    with suppress(OSError, ValidationError):
        receipt = _Receipt.model_validate_json(_path(result).read_bytes())
        if (receipt.basis, receipt.outputs) == (made_from, _stamps(result, receipt.report)):
            return receipt.report
    return None


def _path(result: Path) -> Path:
    return result.parent / FOLDER / f"{result.name}.json"


def _stamps(result: Path, report: Report) -> list[str]:
    return [stamp(path) for path in (result, *map(result.with_name, report.products.values()))]
