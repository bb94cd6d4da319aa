"""Notes beside a folder's results, by which a later run knows that they are still what it would write."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from api_schemas.report import Report
from tilelabel.formats.output import atomic_output

FOLDER = ".tilelabel"
_VERSION = version("tilelabel")


class _ResumeNote(BaseModel):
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


def write_resume_note(outputs: list[Path], made_from: str, report: Report) -> None:
    """`outputs` are a result and its products."""
    _path(outputs[0]).parent.mkdir(exist_ok=True)
    with atomic_output(_path(outputs[0])) as out:
        out.write(
            _ResumeNote(basis=made_from, outputs=list(map(stamp, outputs)), report=report).model_dump_json().encode()
        )


def up_to_date_report(outputs: list[Path], made_from: str) -> Report | None:
    """None unless they were made from the same, and have not changed since."""
    with suppress(OSError, ValidationError):
        note = _ResumeNote.model_validate_json(_path(outputs[0]).read_bytes())
        if (note.basis, note.outputs) == (made_from, list(map(stamp, outputs))):
            return note.report
    return None


def _path(result: Path) -> Path:
    return result.parent / FOLDER / f"{hashlib.sha256(os.fsencode(result.name)).hexdigest()[:32]}.json"
