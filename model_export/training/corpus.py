"""Labelled tiles in memory, each point with the set of classes that its producer's code allows."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from api_schemas.model_card import Credit, ModelClass
from api_schemas.problem import describe_invalid
from tilelabel.errors import BadFileError
from tilelabel.formats import open_cloud
from tilelabel.formats.units import resolve_frame

CLASSES = [
    ModelClass(name=name, code=code)
    for name, code in {
        "other": 1,
        "ground": 2,
        "vegetation": 5,
        "building": 6,
        "noise": 7,
        "water": 9,
        "wire": 14,
        "tower": 15,
        "bridge": 17,
    }.items()
]
CLASS_BIT = {entry.name: 1 << index for index, entry in enumerate(CLASSES)}
STRIP = 8.0  # metres; points are sorted by strip and then y, so that a crop is a few slices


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


@dataclass
class Points:
    xyz: np.ndarray  # (N, 3) float32 metres from a nearby origin
    returns: np.ndarray  # (N,) uint8
    allowed: np.ndarray  # (N,) uint16: a bit for each class that the point may be; 0 is unlabelled

    def __getitem__(self, index: np.ndarray) -> "Points":
        return Points(self.xyz.take(index, axis=0), self.returns[index], self.allowed[index])


class Tile:
    def __init__(self, site: str, points: Points) -> None:
        self.site = site
        strips = (points.xyz[:, 0] // STRIP).astype(np.int64)
        order = np.lexsort((points.xyz[:, 1], strips))
        self.points = points[order]
        self._y = np.ascontiguousarray(self.points.xyz[:, 1])
        self._strip_start = np.searchsorted(strips[order], np.arange(strips.max() + 2))
        occupied = np.unique(strips << 32 | (points.xyz[:, 1] // STRIP).astype(np.int64))
        self.density = len(strips) / (len(occupied) * STRIP**2)  # points per m²
        self.extent = points.xyz[:, :2].max(axis=0)

    def around(self, x: float, y: float, reach: float) -> np.ndarray:
        """Indices of the points within `reach` in y, and within `reach` rounded out to whole strips in x."""
        first, last = max(int((x - reach) // STRIP), 0), min(int((x + reach) // STRIP), len(self._strip_start) - 2)
        limits = np.array([y - reach, y + reach], np.float32)
        starts = self._strip_start
        spans = [starts[s] + self._y[starts[s] : starts[s + 1]].searchsorted(limits) for s in range(first, last + 1)]
        return np.concatenate([np.arange(low, high) for low, high in spans])


@dataclass
class Anchors:
    """The points of one tile that share a set of classes."""

    tile: Tile
    allowed: int
    points: np.ndarray


class Corpus:
    """The `train/` files of a manifest. All other entries are held out, and never opened."""

    def __init__(self, manifest_path: Path) -> None:
        manifest = _read_manifest(manifest_path)
        entries = [entry for entry in manifest.files if entry.file.startswith("train/")]
        self.tiles = [_load(manifest_path.parent, entry, manifest.schemes[entry.scheme]) for entry in entries]
        credits = sorted({(entry.producer, entry.licence) for entry in entries})
        self.credits = [Credit(producer=producer, licence=licence) for producer, licence in credits]
        self._groups = [
            Anchors(tile, int(allowed), np.flatnonzero(tile.points.allowed == allowed).astype(np.int32))
            for tile in self.tiles
            for allowed in np.unique(tile.points.allowed)
            if allowed
        ]
        if not self._groups:
            raise BadFileError(f"{manifest_path} lists no file under train/ with a code that its scheme knows")
        self._chances = _balance(self._groups)

    def pick(self, rng: np.random.Generator) -> tuple[Tile, int]:
        """A labelled point to crop around."""
        group = self._groups[rng.choice(len(self._groups), p=self._chances)]
        return group.tile, int(rng.choice(group.points))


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
    return np.asarray(weights / weights.sum())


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
