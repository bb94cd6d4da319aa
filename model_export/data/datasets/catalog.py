"""Public data sets: for each, a JSON file here gives its layout, classes, split and the papers' settings."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from api_schemas.options import Attribute, LengthUnit
from api_schemas.problem import describe_invalid
from model_export.data.class_map import ClassMap
from model_export.data.scans import read_chunks
from model_export.data.text_scans import s3dis_chunks, semantic3d_chunks
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats.cloud import Chunk

DATASETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.json"))}


class Dataset(BaseModel):
    """The contents of one such JSON file."""

    model_config = ConfigDict(extra="forbid")

    source: str = Field(description="Where the layout and the split are from, and what is only assumed.")
    layout: Literal["clouds", "semantic3d", "s3dis"] = "clouds"
    files: list[str] = Field(description="Patterns, from the data set's folder, that match all its labelled scans.")
    validation: list[str] = Field(description="Patterns for those of them that are held out.")
    classes: ClassMap
    aliases: dict[str, str] = Field({}, description="Other names of classes, in a layout that labels by name.")
    preset: str = Field(description="The preset to train with, unless the user names another.")
    voxel: float = Field(description="The voxel width in metres for the papers' networks.")
    spacing: float = Field(description="Points are thinned to this many metres apart as they are read, to save memory.")
    attributes: tuple[Attribute, ...] = ()
    settings: dict[str, JsonValue] = Field({}, description="Changes to `preset`. Another preset goes without them.")

    def split(self, folder: Path, validation: Path | None = None) -> tuple[list[Path], list[Path]]:
        """Training and validation scans. `validation` is a pattern in `folder` that replaces the usual split."""
        validation_patterns = [_pattern_in(folder, validation)] if validation else self.validation
        scans = _find(folder, self.files)
        validation_paths = _find(folder, validation_patterns)  # scans, or folders of them
        if self.layout == "semantic3d":
            scans = {path for path in scans if path.with_suffix(".labels").exists()}  # its test scans have none
        held_out = {scan for scan in scans if validation_paths & {scan, *scan.parents}}
        if not held_out or held_out == scans:
            raise BadFileError(f"{folder} needs labelled scans both to train and to validate on")
        return sorted(scans - held_out), sorted(held_out)

    def chunks(
        self, scan: Path, attributes: Collection[Attribute], units: LengthUnit | None, warn: Callable[[str], None]
    ) -> Iterable[Chunk]:
        """The chunks of one scan, in metres."""
        if self.layout == "clouds":
            return read_chunks(scan, attributes, units, warn)
        if units not in (None, "m"):
            raise BadOptionError(f"the {self.layout} layout is in metres")
        if self.layout == "s3dis":
            codes = {entry.name: entry.source_codes[0] for entry in self.classes.classes()}
            alias_codes = {alias: codes[name] for alias, name in self.aliases.items()}
            return s3dis_chunks(scan, codes | alias_codes, attributes)
        return semantic3d_chunks(scan, attributes)


def _pattern_in(folder: Path, pattern: Path) -> str:
    """The validation pattern relative to the data set's folder."""
    if pattern.absolute().is_relative_to(folder.absolute()):
        pattern = pattern.absolute().relative_to(folder.absolute())
    if pattern.is_absolute() or not pattern.name:
        raise BadOptionError(f"with a data set, the validation scans must lie in {folder}")
    return str(pattern)


def _find(folder: Path, patterns: list[str]) -> set[Path]:
    """All that the patterns match in the folder, which must be something."""
    found: set[Path] = set()
    for pattern in patterns:
        found.update(folder.glob(pattern))
    if not found:
        raise BadFileError(f"{folder} is not laid out as the data set is: it has no {' or '.join(patterns)}")
    return found


def find_dataset(name_or_file: str) -> Dataset:
    """A built-in data set by name, or the one that a JSON file describes."""
    path = DATASETS.get(name_or_file.lower(), Path(name_or_file))
    if not path.is_file():
        raise BadOptionError(f"unknown data set {name_or_file!r}: use {', '.join(DATASETS)} or a JSON file like theirs")
    try:
        return Dataset.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise BadOptionError(f"{path} does not describe a data set: {describe_invalid(error.errors())}") from None
