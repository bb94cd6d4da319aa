"""The tiles in a folder, and the names of their results and references."""

from collections import defaultdict
from pathlib import Path

from api_schemas.options import SUFFIXES, LabelOptions, OutputFormat
from tilelabel.errors import BadFileError, BadOptionError, OutputError
from tilelabel.formats.output import output_paths, stem_of

MAX_TILES = 100_000


def tiles_in(folder: Path) -> list[Path]:
    """Not those in folders within it, nor hidden files, such as the `._` files that macOS leaves."""
    try:
        names = [path.name for path in folder.iterdir() if not path.is_dir()]
    except OSError as error:
        raise BadFileError(f"the folder {folder} cannot be read: {error.strerror}") from error
    tiles = [folder / name for name in sorted(names) if name.lower().endswith((*SUFFIXES.values(),)) and name[0] != "."]
    if not tiles:
        raise BadFileError(f"the folder {folder} has no .las, .laz or .ply file; folders within it are not searched")
    if len(tiles) > MAX_TILES:
        raise BadFileError(f"the folder {folder} has {len(tiles):,} tiles, and the limit is {MAX_TILES:,}")
    return tiles


def partners(tiles: list[Path], folder: Path) -> list[Path | None]:
    """For each tile, the file in `folder` of the same name, or else of the same but for suffix and letter case."""
    by_stem = defaultdict(list)
    for path in tiles_in(folder):
        by_stem[stem_of(path).lower()].append(path)
    found: list[Path | None] = []
    for tile in tiles:
        like = by_stem[stem_of(tile).lower()]
        if len(like := [path for path in like if path.name == tile.name] or like) > 1:
            raise BadFileError(f"both {like[0]} and {like[1]} could go with {tile}")
        found.append(like[0] if like else None)
    return found


def destinations(
    tiles: list[Path], folder: Path, output_format: OutputFormat | None, options: LabelOptions, inputs: list[Path]
) -> list[Path]:
    """Makes the folder. No file that is to be written is one of `inputs`, or is another tile's too."""
    if folder.is_file() or (not folder.exists() and folder.name.lower().endswith((*SUFFIXES.values(),))):
        raise BadOptionError(f"the input is a folder, so the output must be one too, and {folder} names a file")
    paths = [folder / (stem_of(tile) + SUFFIXES[output_format] if output_format else tile.name) for tile in tiles]
    sources, writers = {_identity(path) for path in inputs} - {None}, dict[Path, Path]()
    for tile, result in zip(tiles, paths, strict=True):
        for path in output_paths(result, options):
            if _identity(path) in sources or (folder.exists() and folder.samefile(tile.parent)):
                raise OutputError(f"the output folder {folder} holds inputs, and inputs are never overwritten")
            if (other := writers.setdefault(path, tile)) != tile:
                raise OutputError(f"{other.name} and {tile.name} would both be written to {path}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"the output folder {folder} cannot be made: {error.strerror}") from error
    return paths


def _identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None
