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
    model_config = ConfigDict(extra="forbid")

    source: str = Field(description="Where the layout and the split are from, and what is only assumed.")
    layout: Literal["clouds", "semantic3d", "s3dis"] = "clouds"
    files: list[str] = Field(description="Patterns, from the data set's folder, that match all its labelled scans.")
    validation: list[str] = Field(description="Patterns for those of them that are held out.")
    classes: ClassMap
    aliases: dict[str, str] = Field({}, description="Further names of classes, in a layout that has names for codes.")
    preset: str
    voxel: float
    spacing: float = Field(description="Points are thinned to this as they are read, to save memory.")
    attributes: tuple[Attribute, ...] = ()
    settings: dict[str, JsonValue] = Field({}, description="Changes to `preset`. Another preset goes without them.")

    def split(self, folder: Path, validation: Path | None = None) -> tuple[list[Path], list[Path]]:
        """Training and validation scans. `validation` is a pattern in `folder` that replaces the usual split."""

        def find(patterns: list[str]) -> set[Path]:
            if not (found := {path for pattern in patterns for path in folder.glob(pattern)}):
                raise BadFileError(f"{folder} is not laid out as the data set is: it has no {' or '.join(patterns)}")
            return found

        if validation and validation.absolute().is_relative_to(folder.absolute()):
            validation = validation.absolute().relative_to(folder.absolute())
        if validation and (validation.is_absolute() or not validation.name):
            raise BadOptionError(f"with a data set, the validation scans must lie in {folder}")
        scans, marked = find(self.files), find([str(validation)] if validation else self.validation)
        if self.layout == "semantic3d":
            scans = {path for path in scans if path.with_suffix(".labels").exists()}  # its test scans have none
        held_out = {scan for scan in scans if marked & {scan, *scan.parents}}
        if not held_out or held_out == scans:
            raise BadFileError(f"{folder} needs labelled scans both to train and to validate on")
        return sorted(scans - held_out), sorted(held_out)

    def chunks(
        self, scan: Path, attributes: Collection[Attribute], units: LengthUnit | None, warn: Callable[[str], None]
    ) -> Iterable[Chunk]:
        if self.layout == "clouds":
            return read_chunks(scan, attributes, units, warn)
        if units not in (None, "m"):
            raise BadOptionError(f"the {self.layout} layout is in metres")
        if self.layout == "s3dis":
            codes = {entry.name: entry.source_codes[0] for entry in self.classes.classes()}
            return s3dis_chunks(scan, codes | {alias: codes[name] for alias, name in self.aliases.items()}, attributes)
        return semantic3d_chunks(scan, attributes)


def find_dataset(name_or_file: str) -> Dataset:
    path = DATASETS.get(name_or_file.lower(), Path(name_or_file))
    if not path.is_file():
        raise BadOptionError(f"unknown data set {name_or_file!r}: use {', '.join(DATASETS)} or a JSON file like theirs")
    try:
        return Dataset.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise BadOptionError(f"{path} does not describe a data set: {describe_invalid(error.errors())}") from None
