"""A labelled file in memory, with its codes not yet mapped to classes."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from api_schemas.model_card import NO_LABEL, Preprocessing
from api_schemas.options import Attribute, LengthUnit
from model_export.data.points import Points
from tilelabel.blocks.tiling import in_range
from tilelabel.errors import BadFileError
from tilelabel.formats.cloud import Chunk, require_attributes
from tilelabel.formats.crs.units import resolve_frame
from tilelabel.formats.opening import open_cloud
from tilelabel.geometry.attributes import as_channels

MAX_REACH = 8000  # metres from the middle, within which float32 holds a millimetre
POINTS_PER_STRAY = 1000  # one point in so many may lie beyond MAX_REACH, and is dropped
_MEDIAN_SAMPLE = 1000  # points, to find the middle


@dataclass
class Scan:
    """The usable points of one labelled file."""

    name: str
    xyz: np.ndarray  # (N, 3) float32 metres from its lowest corner
    returns: np.ndarray  # (N,) as in `Chunk`
    codes: np.ndarray  # (N,) the file's labels, or NO_LABEL
    attributes: dict[Attribute, np.ndarray]  # (fields, N) each

    @classmethod
    def of(cls, name: str, chunks: Iterable[Chunk], spacing: float | None = None) -> "Scan":
        """The scan of chunks in metres, without withheld and stray points.

        With `spacing`, each chunk is thinned to one point per cube of that size.
        """
        parts = [_subset(chunk, _usable_points(chunk, spacing)) for chunk in chunks]
        parts = [part for part in parts if len(part.returns)]
        if not parts:
            raise BadFileError(f"{name} holds no points")
        parts = _without_strays(name, parts)

        lowest = np.min([part.xyz.min(axis=1) for part in parts], axis=0)
        xyz = np.concatenate([(part.xyz.T - lowest).astype(np.float32, order="C") for part in parts])
        attributes = {}
        for attribute in parts[0].attributes:
            attributes[attribute] = np.hstack([part.attributes[attribute] for part in parts])
            if not attributes[attribute].any():
                raise BadFileError(f"{name} has no {attribute}: it is zero at every point")
        returns = np.concatenate([part.returns for part in parts])
        codes = np.concatenate([part.labels for part in parts])
        if (codes == NO_LABEL).all():
            raise BadFileError(
                f"{name} has no labels: its points need whole codes in `classification`, `class` or `label`"
            )
        return cls(name, xyz, returns, codes, attributes)

    def points(self, allowed_by_code: np.ndarray, settings: Preprocessing) -> Points:
        """The labelled points, given a table from each code to its set of classes."""
        channels = as_channels(self.attributes, len(self.xyz), settings)
        return Points(self.xyz, self.returns, allowed_by_code[self.codes], channels)


def read_chunks(
    path: Path, attributes: Collection[Attribute], units: LengthUnit | None, warn: Callable[[str], None]
) -> Iterable[Chunk]:
    """The chunks of a LAS, LAZ or PLY file, in metres."""
    cloud = open_cloud(path)
    require_attributes(cloud, attributes)
    frame = resolve_frame(cloud, units, None)
    for chunk in cloud.chunks(attributes):
        frame.to_metres(chunk.xyz)
        yield chunk
    for warning in sorted(cloud.warnings):
        warn(f"{cloud.name}: {warning}")


def _usable_points(chunk: Chunk, spacing: float | None) -> np.ndarray:
    """Indices of the points that are in range and not withheld, and with `spacing` the first of those in each cube."""
    indices = np.flatnonzero(in_range(chunk.xyz) & ~chunk.withheld)
    if not spacing:
        return indices
    cubes = chunk.xyz[:, indices] // spacing
    _, first_in_cube = np.unique(cubes, axis=1, return_index=True)
    return indices[first_in_cube]


def _without_strays(name: str, parts: list[Chunk]) -> list[Chunk]:
    """The chunks without their points beyond MAX_REACH. More than a few of those are an error."""
    count = sum(len(part.returns) for part in parts)
    stride = count // _MEDIAN_SAMPLE + 1
    sample = np.hstack([part.xyz[:, ::stride] for part in parts])
    middle = np.median(sample, axis=1, keepdims=True)
    near = [np.flatnonzero(np.abs(part.xyz - middle).max(axis=0) <= MAX_REACH) for part in parts]
    strays = count - sum(len(indices) for indices in near)
    if not strays:
        return parts
    if strays > max(count // POINTS_PER_STRAY, 1):
        raise BadFileError(
            f"{strays:,} points of {name} lie over {MAX_REACH // 1000} km from its middle, "
            "which is the limit for training: split it"
        )
    return [_subset(part, indices) for part, indices in zip(parts, near, strict=True) if len(indices)]


def _subset(chunk: Chunk, indices: np.ndarray) -> Chunk:
    return Chunk(
        xyz=chunk.xyz[:, indices],
        returns=chunk.returns[indices],
        classes=chunk.classes[indices],
        labels=chunk.labels[indices],
        withheld=chunk.withheld[indices],
        attributes={name: values[:, indices] for name, values in chunk.attributes.items()},
    )
