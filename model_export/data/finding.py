"""Which of the user's files are trained on, and which are held out."""

import glob
from pathlib import Path

from api_schemas.options import FILE_FORMATS
from tilelabel.errors import BadFileError

TRAINING_FOLDERS = ("train", "training")
HELD_OUT_FOLDERS = ("val", "valid", "validation", "test", "testing")  # the first that exists is used for validation


def find_clouds(folder_or_pattern: Path) -> list[Path]:
    """The point clouds in a folder and its subfolders, or that a pattern matches. Hidden ones are left out."""
    wanted = folder_or_pattern.expanduser()
    # Only the part after the longest existing path is a pattern, so that a folder's name may hold brackets.
    root = next(path for path in (wanted, *wanted.parents) if path.exists())
    matches = [wanted] if root == wanted else _glob(root, str(wanted.relative_to(root)))
    paths = []
    for match in matches:
        paths += _glob(match, "**") if match.is_dir() else [match]

    by_target: dict[Path, Path] = {}  # a file with several links to it counts once
    for path in sorted(paths):
        if path.suffix.lower().removeprefix(".") in FILE_FORMATS:
            by_target.setdefault(path.resolve(), path)
    if not by_target:
        raise BadFileError(f"{folder_or_pattern} holds or matches no LAS, LAZ or PLY file")
    return list(by_target.values())


def _glob(root: Path, pattern: str) -> list[Path]:
    # Unlike pathlib's, this follows links and skips hidden names.
    return [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207


def split_clouds(data: Path, validation: Path | None) -> tuple[list[Path], list[Path]]:
    """Training and validation files. No file is both, and none in a held-out folder is trained on."""
    data = data.expanduser()
    held_out_folders = _subfolders(data, HELD_OUT_FOLDERS)
    if validation is None and held_out_folders:
        validation = held_out_folders[0]
    validation_files = find_clouds(validation) if validation else []
    validation_targets = {path.resolve() for path in validation_files}

    training_folders = _subfolders(data, TRAINING_FOLDERS)
    training_files = []
    for path in find_clouds(training_folders[0] if training_folders else data):
        is_in_held_out_folder = any(folder in path.parents for folder in held_out_folders)
        if not is_in_held_out_folder and path.resolve() not in validation_targets:
            training_files.append(path)
    if not training_files:
        raise BadFileError(f"every file of {data} is held out, so none is left to train on")
    return training_files, validation_files


def _subfolders(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """The subfolders with these names, in any case, in the order of `names`."""
    if not folder.is_dir():
        return []
    by_name = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    return [by_name[name] for name in names if name in by_name]
