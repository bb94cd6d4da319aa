"""The tiles in a folder, and the names of their results and references."""

from collections import defaultdict
from pathlib import Path

from api_schemas.options import FILE_FORMATS, SUFFIXES, LabelOptions, OutputFormat
from tilelabel.errors import BadFileError, BadOptionError, OutputError, joined_with_or
from tilelabel.formats.output import output_paths, stem_of

MAX_TILES = 100_000
_INPUT_SUFFIXES = tuple(f".{name}" for name in FILE_FORMATS)


def tiles_in(folder: Path) -> list[Path]:
    """The folder's point clouds, by name. It leaves out subfolders, and hidden files such as macOS's `._` files."""
    try:
        names = [path.name for path in folder.iterdir() if not path.is_dir()]
    except OSError as error:
        raise BadFileError(f"the folder {folder} cannot be read: {error.strerror}") from error
    tiles = [folder / name for name in sorted(names) if _has_cloud_suffix(name) and not name.startswith(".")]
    if not tiles:
        suffixes = joined_with_or(_INPUT_SUFFIXES)
        raise BadFileError(f"the folder {folder} has no {suffixes} file; folders within it are not searched")
    if len(tiles) > MAX_TILES:
        raise BadFileError(f"the folder {folder} has {len(tiles):,} tiles, and the limit is {MAX_TILES:,}")
    return tiles


def partners(tiles: list[Path], folder: Path) -> list[Path | None]:
    """For each tile, the file in `folder` of the same name, or else one that differs only in suffix and letter case."""
    by_stem = defaultdict(list)
    for path in tiles_in(folder):
        by_stem[_input_stem(path).lower()].append(path)
    found: list[Path | None] = []
    for tile in tiles:
        same_stem = by_stem[_input_stem(tile).lower()]
        same_name = [path for path in same_stem if path.name == tile.name]
        matches = same_name or same_stem
        if len(matches) > 1:
            raise BadFileError(f"both {matches[0]} and {matches[1]} could go with {tile}")
        found.append(matches[0] if matches else None)
    return found


def destinations(
    tiles: list[Path], folder: Path, output_format: OutputFormat | None, options: LabelOptions, inputs: list[Path]
) -> list[Path]:
    """The path of each tile's result in `folder`, which is made if it is missing.

    Raises if a result or product would overwrite one of `inputs`, or another tile's.
    """
    if folder.is_file() or (not folder.exists() and _has_cloud_suffix(folder.name)):
        raise BadOptionError(f"the input is a folder, so the output must be one too, and {folder} names a file")
    results = [folder / _result_name(tile, output_format) for tile in tiles]

    input_files = {_file_identity(path) for path in inputs} - {None}
    tile_of_output: dict[Path, Path] = {}
    for tile, result in zip(tiles, results, strict=True):
        is_in_output_folder = folder.exists() and folder.samefile(tile.parent)
        for path in output_paths(result, options):
            if is_in_output_folder or _file_identity(path) in input_files:
                raise OutputError(f"the output folder {folder} holds inputs, and inputs are never overwritten")
            first_tile = tile_of_output.setdefault(path, tile)
            if first_tile != tile:
                raise OutputError(f"{first_tile.name} and {tile.name} would both be written to {path}")

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"the output folder {folder} cannot be made: {error.strerror}") from error
    return results


def _result_name(tile: Path, output_format: OutputFormat | None) -> str:
    """By default the tile's own name. A tile in a format that is only read becomes LAS."""
    if output_format:
        return _input_stem(tile) + SUFFIXES[output_format]
    return tile.name if _has_output_suffix(tile) else _input_stem(tile) + SUFFIXES["las"]


def _input_stem(path: Path) -> str:
    return stem_of(path) if _has_output_suffix(path) else path.stem


def _has_output_suffix(path: Path) -> bool:
    return path.name.lower().endswith(tuple(SUFFIXES.values()))


def _has_cloud_suffix(name: str) -> bool:
    return name.lower().endswith(_INPUT_SUFFIXES)


def _file_identity(path: Path) -> tuple[int, int] | None:
    """The device and inode, which all links to a file share. None if there is no such file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino
