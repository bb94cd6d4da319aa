"""A labelled file in memory, before its codes have a meaning."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from api_schemas.model_card import NO_LABEL, Preprocessing
from api_schemas.options import Attribute, LengthUnit
from model_export.data.tiles import Points
from tilelabel.blocks.tiling import in_range
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import Chunk, require_attributes
from tilelabel.formats.crs.units import resolve_frame
from tilelabel.formats.opening import open_cloud
from tilelabel.geometry.attributes import as_channels

MAX_REACH = 8000  # metres from the middle, within which float32 holds a millimetre


@dataclass
class Scan:
    name: str
    xyz: np.ndarray  # (N, 3) float32 metres from its lowest corner
    returns: np.ndarray
    codes: np.ndarray
    attributes: dict[Attribute, np.ndarray]

    @classmethod
    def of(cls, name: str, chunks: Iterable[Chunk], spacing: float | None = None) -> "Scan":
        """From chunks in metres, less withheld and stray points. `spacing` keeps one point of each chunk per cube."""
        parts = [_subset(chunk, _usable(chunk, spacing)) for chunk in chunks]
        if not (count := sum(len(part.returns) for part in parts)):
            raise BadFileError(f"{name} holds no points")
        middle = np.median(np.hstack([part.xyz[:, :: count // 1000 + 1] for part in parts]), axis=1, keepdims=True)
        near = [np.flatnonzero(np.abs(part.xyz - middle).max(0) <= MAX_REACH) for part in parts]
        if (strays := count - sum(map(len, near))) > max(count // 1000, 1):
            raise BadFileError(
                f"{strays:,} points of {name} lie over {MAX_REACH // 1000} km from its middle, "
                "which is the limit for training: split it"
            )
        parts = [_subset(part, rows) if strays else part for part, rows in zip(parts, near, strict=True) if len(rows)]
        lowest = np.min([part.xyz.min(1) for part in parts], axis=0)
        xyz = np.concatenate([(part.xyz.T - lowest).astype(np.float32, order="C") for part in parts])
        attributes = {key: np.hstack([part.attributes[key] for part in parts]) for key in parts[0].attributes}
        if blank := [key for key, values in attributes.items() if not values.any()]:
            raise BadFileError(f"{name} has no {blank[0]}: it is zero at every point")
        returns, codes = np.concatenate([p.returns for p in parts]), np.concatenate([p.labels for p in parts])
        if (codes == NO_LABEL).all():
            raise BadFileError(
                f"{name} has no labels: its points need whole codes in `classification`, `class` or `label`"
            )
        return cls(name, xyz, returns, codes, attributes)

    def points(self, allowed: np.ndarray, settings: Preprocessing) -> Points:
        """`allowed` holds the set of classes for each code."""
        channels = as_channels(self.attributes, len(self.xyz), settings)
        return Points(self.xyz, self.returns, allowed[self.codes], channels)


def read_chunks(
    path: Path, attributes: Collection[Attribute], units: LengthUnit | None, warn: Callable[[str], None]
) -> Iterable[Chunk]:
    """Of a LAS, LAZ or PLY file, in metres."""
    cloud = open_cloud(path)
    require_attributes(cloud, attributes)
    frame = resolve_frame(cloud, units, None)
    for chunk in cloud.chunks(attributes):
        frame.to_metres(chunk.xyz)
        yield chunk
    for warning in sorted(cloud.warnings):
        warn(f"{cloud.name}: {warning}")


def _usable(chunk: Chunk, spacing: float | None) -> np.ndarray:
    rows = np.flatnonzero(in_range(chunk.xyz) & ~chunk.withheld)
    if spacing:
        rows = rows[np.unique(chunk.xyz[:, rows] // spacing, axis=1, return_index=True)[1]]
    return rows


def _subset(chunk: Chunk, rows: np.ndarray) -> Chunk:
    attributes = {name: values[:, rows] for name, values in chunk.attributes.items()}
    columns = (chunk.returns, chunk.classes, chunk.labels, chunk.withheld)
    returns, classes, labels, withheld = (values[rows] for values in columns)
    return Chunk(chunk.xyz[:, rows], returns, classes, labels, withheld, attributes)
