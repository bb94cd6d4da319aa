"""The real training tiles, as a manifest lists them."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from api_schemas.model_card import Credit
from api_schemas.problem import describe_invalid
from model_export.training.tiles import CLASS_BIT, TOWER_BOOST, Anchors, Points, Tile, group_by_class, pick_anchor
from tilelabel.errors import BadFileError
from tilelabel.formats import open_cloud
from tilelabel.formats.units import resolve_frame

SMALLEST_HILL = 150  # metres across a tile whose terrain is lent to others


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


class Corpus:
    """The `train/` files of a manifest. All other entries are held out, and never opened."""

    def __init__(self, manifest_path: Path) -> None:
        manifest = _read_manifest(manifest_path)
        entries = [entry for entry in manifest.files if entry.file.startswith("train/")]
        self.tiles = [_load(manifest_path.parent, entry, manifest.schemes[entry.scheme]) for entry in entries]
        credits = sorted({(entry.producer, entry.licence) for entry in entries})
        self.credits = [Credit(producer=producer, licence=licence) for producer, licence in credits]
        self._groups = [group for tile in self.tiles for group in group_by_class(tile)]
        if not self._groups:
            raise BadFileError(f"{manifest_path} lists no file under train/ with a code that its scheme knows")
        self._weights = _balance(self._groups)
        terrains = [tile.terrain() for tile in self.tiles if tile.extent.min() > SMALLEST_HILL]
        self.hills = [terrain for terrain in terrains if np.ptp(terrain) > 10]

    def pick(self, rng: np.random.Generator) -> tuple[Tile, int]:
        return pick_anchor(self._groups, self._weights, rng)


def _balance(groups: list[Anchors]) -> np.ndarray:
    """Flatten the shares of sites and classes, so that a few large fields do not crowd out the towns."""
    site_points: Counter[tuple[str, int]] = Counter()
    for group in groups:
        site_points[group.tile.site, group.allowed] += len(group.points)
    weights = np.array([len(g.points) * site_points[g.tile.site, g.allowed] ** -0.55 for g in groups])
    sets = np.array([group.allowed for group in groups])
    weights /= np.bincount(sets, weights)[sets] ** 0.5
    weights[np.bitwise_count(sets) > 1] *= 0.5  # these points teach less
    weights[sets == CLASS_BIT["building"]] *= 2  # the class with the most variety for its share
    weights[sets == CLASS_BIT["tower"]] *= TOWER_BOOST
    return weights


def _read_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise BadFileError(f"{path} is not a corpus manifest: {describe_invalid(error.errors())}") from None


def _load(folder: Path, entry: CorpusFile, scheme: dict[int, list[str]]) -> Tile:
    cloud = open_cloud(folder / entry.file)
    if not cloud.point_count:
        raise BadFileError(f"{cloud.name} holds no points")
    allowed = np.zeros(256, np.uint16)
    for code, names in scheme.items():
        allowed[code] = sum(CLASS_BIT[name] for name in set(names))
    chunks = list(cloud.chunks())
    xyz = np.concatenate([chunk.xyz for chunk in chunks], axis=1)
    resolve_frame(cloud, None, None).to_metres(xyz)
    points = Points(
        np.ascontiguousarray(xyz.T - xyz.min(1), np.float32),
        np.concatenate([chunk.returns for chunk in chunks]),
        np.concatenate([allowed[chunk.classes] for chunk in chunks]),
    )
    return Tile(entry.site, points)
