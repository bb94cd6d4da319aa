"""A corpus of the user's own labelled files, and preprocessing settings that suit them."""

from collections.abc import Callable, Iterator

import numpy as np

from api_schemas.model_card import Preprocessing
from model_export.data.class_map import ClassMap, allowed_by_code
from model_export.data.code_checks import check_codes
from model_export.data.corpus import Corpus
from model_export.data.points import Points
from model_export.data.scans import Scan
from model_export.data.tiles import Tile
from tilelabel.errors import BadFileError
from tilelabel.geometry.voxels import MM_PER_METRE, voxelize

HELD_OUT_SHARE = 0.1  # of each file's points, if there are no validation files
MAX_BLOCKS_ACROSS = 25  # a tile, since each tile has rasters of its whole extent

VOXEL_SCALES = (1, 0.5, 0.25, 0.125, 0.0625)  # of the recipe's voxel, in the order in which they are tried
MIN_VOXEL_MM = 10
MAX_POINTS_PER_VOXEL = 6  # on average
SAMPLED_SCANS = 8  # about so many are looked at to choose the voxel

SAMPLED_INTENSITIES = 100_000  # at most, from each scan
INTENSITY_QUANTILES = (0.005, 0.995)


def suitable_voxel(scans: list[Scan], settings: Preprocessing) -> float:
    """A voxel width in metres: the recipe's, halved until a typical voxel holds few points."""
    stride = max(len(scans) // SAMPLED_SCANS, 1)
    samples = [_around_middle(scan.xyz, settings.block_size / 2) for scan in scans[::stride]]
    points = sum(len(xyz) for xyz in samples)
    for scale in VOXEL_SCALES:
        width, height = (max(round(size * scale), MIN_VOXEL_MM) for size in settings.voxel_mm)
        voxels = sum(len(voxelize(xyz, width, height).centres) for xyz in samples)
        if points <= MAX_POINTS_PER_VOXEL * voxels:
            break
    return width / MM_PER_METRE


def _around_middle(xyz: np.ndarray, reach: float) -> np.ndarray:
    """The points within `reach` metres of the one in the middle row, as (N, 3) int32 mm from it."""
    offsets = xyz - xyz[len(xyz) // 2]
    is_near = np.abs(offsets).max(axis=1) < reach
    return (offsets[is_near] * MM_PER_METRE).astype(np.int32)


def intensity_range(scans: list[Scan]) -> tuple[float, float]:
    """The lowest and highest intensity, without outliers."""
    samples = []
    for scan in scans:
        stride = len(scan.xyz) // SAMPLED_INTENSITIES + 1
        samples.append(scan.attributes["intensity"][0, ::stride])
    low, high = np.nanquantile(np.concatenate(samples), INTENSITY_QUANTILES).tolist()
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
    """The corpus of these scans. Without validation scans, a strip of each training scan is held out.

    Both lists are emptied, so that each scan's memory is freed as its tiles are made.
    """
    classes = class_map.classes()
    check_codes(training, validation, class_map.ignored, classes, warn)
    allowed = allowed_by_code(classes)
    files = len(training)

    tiles = []
    held_out = []
    while training:
        scan = training.pop(0)
        points = scan.points(allowed, settings)
        if not validation:
            points, strip = _split_off_strip(points)
            if len(strip.xyz):
                held_out.append(Tile(scan.name, strip))
        for square in _cut_into_squares(points, MAX_BLOCKS_ACROSS * settings.block_size):
            tiles.append(Tile(scan.name, square))
    while validation:
        scan = validation.pop(0)
        held_out.append(Tile(scan.name, scan.points(allowed, settings)))

    corpus = Corpus(classes, files, tiles, held_out)
    _check_split(corpus, warn)
    return corpus


def _split_off_strip(points: Points) -> tuple[Points, Points]:
    """The points to train on, and a held-out strip at the far end of the longer side."""
    longer_axis = points.xyz[:, :2].max(axis=0).argmax()
    along = points.xyz[:, longer_axis]
    is_held_out = along > np.quantile(along, 1 - HELD_OUT_SHARE)
    return points[np.flatnonzero(~is_held_out)], points[np.flatnonzero(is_held_out)]


def _cut_into_squares(points: Points, side: float) -> Iterator[Points]:
    """The points of each occupied square of `side` metres, measured from their own lowest corner."""
    x, y = (points.xyz[:, :2] // side).astype(np.int64).T
    square_of_point = x * (y.max() + 1) + y
    order = np.argsort(square_of_point, kind="stable")
    square_starts = np.flatnonzero(np.diff(square_of_point[order])) + 1
    for indices in np.split(order, square_starts):
        square = points[indices]
        square.xyz -= square.xyz.min(axis=0)
        yield square


def _check_split(corpus: Corpus, warn: Callable[[str], None]) -> None:
    """Refuse a class with no points left to train on, and warn of those with none to validate on."""
    for entry, points in zip(corpus.classes, corpus.class_points(), strict=True):
        if not points:
            raise BadFileError(
                f"all points of the class {entry.name!r} lie in the held-out strips: name validation files"
            )
    validated_bits = 0
    for tile in corpus.validation:
        validated_bits |= int(np.bitwise_or.reduce(tile.points.allowed))
    unscored = [entry.name for index, entry in enumerate(corpus.classes) if not validated_bits & (1 << index)]
    if unscored:
        warn(f"these classes have no validation points, and will have no score: {', '.join(unscored)}")
