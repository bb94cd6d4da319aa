"""An airborne corpus from many producers, as its manifest lists it."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from api_schemas.model_card import NO_LABEL, Credit, Preprocessing
from api_schemas.problem import describe_invalid
from model_export.data.corpus import Corpus
from model_export.data.scans import Scan, read_chunks
from model_export.data.tiles import CLASS_BIT, CLASSES, TOWER_BOOST, Tile
from tilelabel.errors import BadFileError

SMALLEST_HILL = 150  # metres across a tile whose terrain is lent to others
BUILDING_BOOST = 2  # the class with the most variety for its share


class CorpusFile(BaseModel):
    file: str
    site: str
    scheme: str
    producer: str
    licence: str


class Manifest(BaseModel):
    schemes: dict[str, dict[Annotated[int, Field(ge=0, le=255)], list[str]]]
    files: list[CorpusFile]

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        classes = {name for scheme in self.schemes.values() for names in scheme.values() for name in names}
        if unknown := classes - CLASS_BIT.keys():
            raise ValueError(f"unknown class {min(unknown)!r}: the classes are {', '.join(CLASS_BIT)}")
        if unknown := {entry.scheme for entry in self.files} - self.schemes.keys():
            raise ValueError(f"unknown scheme {min(unknown)!r}")
        return self


def read_corpus(path: Path, settings: Preprocessing) -> Corpus:
    """The `train/` files of a manifest. All other entries are held out, and never opened."""
    manifest = _read_manifest(path)
    entries = [entry for entry in manifest.files if entry.file.startswith("train/")]
    tiles = [_load(path.parent, entry, manifest.schemes[entry.scheme], settings) for entry in entries]
    if not any(tile.points.allowed.any() for tile in tiles):
        raise BadFileError(f"{path} lists no file under train/ with a code that its scheme knows")
    credits = sorted({(entry.producer, entry.licence) for entry in entries})
    terrains = [tile.terrain() for tile in tiles if tile.extent.min() > SMALLEST_HILL]
    return Corpus(
        CLASSES,
        len(tiles),
        tiles,
        credits=[Credit(producer=producer, licence=licence) for producer, licence in credits],
        boosts={CLASS_BIT["building"]: BUILDING_BOOST, CLASS_BIT["tower"]: TOWER_BOOST},
        hills=[terrain for terrain in terrains if np.ptp(terrain) > 10],
    )


def _read_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise BadFileError(f"{path} is not a corpus manifest: {describe_invalid(error.errors())}") from None


def _load(folder: Path, entry: CorpusFile, scheme: dict[int, list[str]], settings: Preprocessing) -> Tile:
    allowed = np.zeros(NO_LABEL + 1, np.uint16)
    for code, names in scheme.items():
        allowed[code] = sum(CLASS_BIT[name] for name in set(names))
    return Tile(
        entry.site,
        Scan.of(entry.file, read_chunks(folder / entry.file, (), None, lambda warning: None)).points(allowed, settings),
    )
