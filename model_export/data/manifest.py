"""An airborne corpus from many producers, as its manifest lists it."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from api_schemas.model_card import NO_LABEL, Credit, Preprocessing
from api_schemas.problem import describe_invalid
from model_export.data.airborne_classes import CLASS_BIT, CLASSES
from model_export.data.anchors import TOWER_BOOST
from model_export.data.corpus import Corpus
from model_export.data.scans import Scan, read_chunks
from model_export.data.tiles import Tile
from tilelabel.errors import BadFileError

# Crops may be laid over the terrain of a tile that is at least this wide and this hilly.
MIN_HILL_WIDTH = 150  # metres
MIN_HILL_RELIEF = 10  # metres
BUILDING_BOOST = 2  # a factor on their chance as anchors: buildings vary most, for their share of the points

# A producer's classification scheme: for each LAS code, the names of the classes that its points may be.
Scheme = dict[Annotated[int, Field(ge=0, le=255)], list[str]]


class CorpusFile(BaseModel):
    """One labelled file of a manifest."""

    file: str  # relative to the manifest
    site: str
    scheme: str  # a key of the manifest's `schemes`
    producer: str
    licence: str


class Manifest(BaseModel):
    """The contents of a corpus manifest."""

    schemes: dict[str, Scheme]
    files: list[CorpusFile]

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        class_names: set[str] = set()
        for scheme in self.schemes.values():
            class_names.update(*scheme.values())
        unknown_classes = class_names - CLASS_BIT.keys()
        if unknown_classes:
            raise ValueError(f"unknown class {min(unknown_classes)!r}: the classes are {', '.join(CLASS_BIT)}")
        unknown_schemes = {entry.scheme for entry in self.files} - self.schemes.keys()
        if unknown_schemes:
            raise ValueError(f"unknown scheme {min(unknown_schemes)!r}")
        return self


def read_corpus(path: Path, settings: Preprocessing) -> Corpus:
    """The corpus of a manifest's `train/` files. All other entries are held out, and never opened."""
    manifest = _read_manifest(path)
    entries = [entry for entry in manifest.files if entry.file.startswith("train/")]
    tiles = [_read_tile(path.parent, entry, manifest.schemes[entry.scheme], settings) for entry in entries]
    if not any(tile.points.allowed.any() for tile in tiles):
        raise BadFileError(f"{path} lists no file under train/ with a code that its scheme knows")
    credits = sorted({(entry.producer, entry.licence) for entry in entries})
    terrains = [tile.terrain() for tile in tiles if tile.extent.min() > MIN_HILL_WIDTH]
    return Corpus(
        classes=CLASSES,
        files=len(tiles),
        tiles=tiles,
        credits=[Credit(producer=producer, licence=licence) for producer, licence in credits],
        boosts={CLASS_BIT["building"]: BUILDING_BOOST, CLASS_BIT["tower"]: TOWER_BOOST},
        hills=[terrain for terrain in terrains if np.ptp(terrain) > MIN_HILL_RELIEF],
    )


def _read_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise BadFileError(f"{path} is not a corpus manifest: {describe_invalid(error.errors())}") from None


def _read_tile(folder: Path, entry: CorpusFile, scheme: Scheme, settings: Preprocessing) -> Tile:
    allowed_by_code = np.zeros(NO_LABEL + 1, np.uint16)
    for code, names in scheme.items():
        allowed_by_code[code] = sum(CLASS_BIT[name] for name in set(names))
    chunks = read_chunks(folder / entry.file, attributes=(), units=None, warn=lambda warning: None)
    points = Scan.of(entry.file, chunks).points(allowed_by_code, settings)
    return Tile(entry.site, points)
