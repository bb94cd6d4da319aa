"""Notes beside a folder's results, from which a later run can tell that a result is up to date."""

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
    basis: str  # the digest of what the result was made from
    outputs: list[str]  # the stamps of the result and its products
    report: Report


def stamp(path: Path) -> str:
    """The file's name, size and time of change, or "" if it cannot be found."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{path.name!a} {status.st_size} {status.st_mtime_ns}"


def basis(facts: Iterable[str]) -> str:
    """A digest of all that a result depends on."""
    return hashlib.sha256(ascii([_VERSION, *facts]).encode()).hexdigest()


def write_resume_note(outputs: list[Path], made_from: str, report: Report) -> None:
    """Note that `outputs`, a result and then its products, were made from this `basis`."""
    note = _ResumeNote(basis=made_from, outputs=list(map(stamp, outputs)), report=report)
    path = _note_path(outputs[0])
    path.parent.mkdir(exist_ok=True)
    with atomic_output(path) as out:
        out.write(note.model_dump_json().encode())


def up_to_date_report(outputs: list[Path], made_from: str) -> Report | None:
    """The noted report, if `outputs` were made from this `basis` and have not changed since."""
    with suppress(OSError, ValidationError):
        note = _ResumeNote.model_validate_json(_note_path(outputs[0]).read_bytes())
        if note.basis == made_from and note.outputs == list(map(stamp, outputs)):
            return note.report
    return None


def _note_path(result: Path) -> Path:
    # A digest, since the result's own name may be as long as a name can be.
    digest = hashlib.sha256(os.fsencode(result.name)).hexdigest()[:32]
    return result.parent / FOLDER / f"{digest}.json"
