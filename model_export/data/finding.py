"""Which of the user's files are trained on, and which are held out."""

import glob
from pathlib import Path

from api_schemas.options import FILE_FORMATS
from tilelabel.errors import BadFileError

TRAINING_NAMES = ("train", "training")
HELD_OUT_NAMES = ("val", "valid", "validation", "test", "testing")  # the first that there is, is validated on


def find_clouds(folder_or_pattern: Path) -> list[Path]:
    """The point clouds in a folder and its subfolders, or that a pattern matches. Hidden ones are left out."""
    whole = folder_or_pattern.expanduser()
    root = next(path for path in (whole, *whole.parents) if path.exists())  # brackets in its name are no pattern
    matches = [whole] if root == whole else _glob(root, str(whole.relative_to(root)))
    paths = [path for match in matches for path in (_glob(match, "**") if match.is_dir() else [match])]
    found = {path.resolve(): path for path in sorted(paths, reverse=True) if path.suffix.lower()[1:] in FILE_FORMATS}
    if not found:
        raise BadFileError(f"{folder_or_pattern} holds or matches no LAS, LAZ or PLY file")
    return sorted(found.values())


def _glob(root: Path, pattern: str) -> list[Path]:
    # Unlike pathlib's, this follows links and skips hidden names.
    return [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207


def split_clouds(data: Path, validation: Path | None) -> tuple[list[Path], list[Path]]:
    """Training and validation files. No file is both, and none in a held-out folder is trained on."""
    data = data.expanduser()
    parts = {path.name.lower(): path for path in data.iterdir() if path.is_dir()} if data.is_dir() else {}
    reserved = [parts[name] for name in HELD_OUT_NAMES if name in parts]
    validation = validation or next(iter(reserved), None)
    held_out = find_clouds(validation) if validation else []
    resolved = {path.resolve() for path in held_out}
    candidates = find_clouds(next((parts[name] for name in TRAINING_NAMES if name in parts), data))
    training = [path for path in candidates if path.resolve() not in resolved and not {*reserved} & {*path.parents}]
    if not training:
        raise BadFileError(f"every file of {data} is held out, so none is left to train on")
    return training, held_out
