"""A corpus of the user's own labelled files. Whatever is wrong with them is named before training starts."""

from collections.abc import Callable, Iterator

import numpy as np

from api_schemas.model_card import NO_LABEL, ModelClass, Preprocessing
from model_export.data.class_map import IGNORED, ClassMap, allowed_by_code
from model_export.data.corpus import Corpus
from model_export.data.scans import Scan
from model_export.data.tiles import Points, Tile
from tilelabel.errors import BadFileError
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize

HELD_OUT = 0.1  # of each file's points, if there are no validation files
VOXEL_SCALES = (1, 0.5, 0.25, 0.125, 0.0625)
POINTS_PER_VOXEL = 6
BLOCKS_ACROSS = 25  # a tile at most, since each has a raster of its whole extent


def suitable_voxel(scans: list[Scan], settings: Preprocessing) -> float:
    """The recipe's voxel, halved until a typical one holds few points."""
    samples = [_middle(scan.xyz, settings.block_size / 2) for scan in scans[:: max(len(scans) // 8, 1)]]
    for scale in VOXEL_SCALES:
        width, height = (max(round(size * scale), 10) for size in settings.voxel_mm)
        voxels = sum(len(voxelize(xyz, width, height).centres) for xyz in samples)
        if sum(map(len, samples)) <= POINTS_PER_VOXEL * voxels:
            break
    return width / MM_PER_METRE


def _middle(xyz: np.ndarray, reach: float) -> np.ndarray:
    offsets = xyz - xyz[len(xyz) // 2]
    return (offsets[np.abs(offsets).max(1) < reach] * MM_PER_METRE).astype(np.int32)


def intensity_range(scans: list[Scan]) -> tuple[float, float]:
    values = np.concatenate([scan.attributes["intensity"][0, :: len(scan.xyz) // 100_000 + 1] for scan in scans])
    low, high = np.nanquantile(values, [0.005, 0.995]).tolist()
    if low == high:
        raise BadFileError(f"the training files' intensity is {low:g} at nearly every point, so it can teach nothing")
    return low, high


def own_corpus(
    training: list[Scan],
    validation: list[Scan],
    class_map: ClassMap,
    settings: Preprocessing,
    warn: Callable[[str], None],
) -> Corpus:
    """The lists are emptied, so that each scan's memory is freed as its tile is made."""
    classes = class_map.classes()
    _check_codes(training, validation, class_map.ignored, classes, warn)
    allowed, files, tiles, held_out = allowed_by_code(classes), len(training), [], []
    while training:
        scan = training.pop(0)
        points = scan.points(allowed, settings)
        if not validation:
            points, strip = _split(points)
            held_out += [Tile(scan.name, strip)] if len(strip.xyz) else []
        tiles += [Tile(scan.name, piece) for piece in _pieces(points, BLOCKS_ACROSS * settings.block_size)]
    while validation:
        scan = validation.pop(0)
        held_out.append(Tile(scan.name, scan.points(allowed, settings)))
    corpus = Corpus(classes, files, tiles, held_out)
    if empty := [entry.name for entry, points in zip(classes, corpus.class_points(), strict=True) if not points]:
        raise BadFileError(f"all points of the class {empty[0]!r} lie in the held-out strips: name validation files")
    present = np.bitwise_or.reduce(
        [np.bitwise_or.reduce(tile.points.allowed) for tile in held_out], dtype=allowed.dtype
    )
    if unscored := [entry.name for index, entry in enumerate(classes) if not int(present) >> index & 1]:
        warn(f"these classes have no validation points, and will have no score: {', '.join(unscored)}")
    return corpus


def _pieces(points: Points, side: float) -> Iterator[Points]:
    x, y = (points.xyz[:, :2] // side).astype(np.int64).T
    squares = x * (y.max() + 1) + y
    order = np.argsort(squares, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(squares[order])) + 1):
        piece = points[rows]
        piece.xyz -= piece.xyz.min(0)
        yield piece


def _split(points: Points) -> tuple[Points, Points]:
    """Cut a strip off the far end of the longer side."""
    along = points.xyz[:, points.xyz[:, :2].max(0).argmax()]
    is_held_out = along > np.quantile(along, 1 - HELD_OUT)
    return points[np.flatnonzero(~is_held_out)], points[np.flatnonzero(is_held_out)]


def _check_codes(
    training: list[Scan],
    validation: list[Scan],
    ignored: set[int] | None,
    classes: list[ModelClass],
    warn: Callable[[str], None],
) -> None:
    known = [code for entry in classes for code in entry.source_codes]
    totals = np.zeros(NO_LABEL + 1, np.int64)
    for number, scan in enumerate(training + validation, 1):
        counts = np.bincount(scan.codes, minlength=len(totals))
        if not counts[known].any():
            warn(f"{scan.name} has no point of any class; its codes are {_listed(counts)}")
        totals += counts
        counts[[0, NO_LABEL, *known, *(ignored or ())]] = 0
        if ignored is not None and counts.any():
            raise BadFileError(f"{scan.name} has codes that the class map does not know: {_listed(counts)}")
        if number == len(training) and (empty := [entry for entry in classes if not totals[entry.source_codes].any()]):
            raise BadFileError(
                f"no training point is of the class {empty[0].name!r}, with codes {empty[0].source_codes}: "
                f"the files have {_listed(totals)}"
            )
    absent = [str(code) for code in known if not totals[code]]
    totals[[0, *known, *(ignored or ())]] = 0
    if totals.any():
        warn(f'codes that the class map does not know are left unlabelled, as if under "{IGNORED}": {_listed(totals)}')
    if absent:
        warn(f"no point has these codes of the class map: {', '.join(absent)}")


def _listed(counts: np.ndarray, most: int = 40) -> str:
    codes = np.flatnonzero(counts)
    names = [str(code) if code != NO_LABEL else "negative, fractional or too large" for code in codes[:most]]
    return ", ".join(
        f"{name} ({counts[code]:,} points)" for name, code in zip(names, codes, strict=False)
    ) + ", ..." * (len(codes) > most)
