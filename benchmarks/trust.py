"""What class scores do not show: calibration, block edges, false alarms, and thinned scans or lost return numbers.

python -m benchmarks.trust CORPUS [--model NAME|DIR]
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np

import tilelabel
from api_schemas.options import DEFAULT_MODEL
from tilelabel.inference.bundle import find_bundle

# The output codes that count as right for each class name in a corpus's schemes.
CODES = {
    "other": [1],
    "ground": [2],
    "vegetation": [3, 4, 5],
    "building": [6],
    "noise": [7, 18],
    "water": [9],
    "wire": [14],
    "tower": [15],
    "bridge": [17],
}
CODE_COUNT = 256
RARE_CLASSES = ("water", "wire", "tower", "bridge", "noise")
CALIBRATION_BINS = 15
EDGE_WIDTH = 2.0  # metres
THINNED_DENSITIES = (0.15, 0.5, 2, 8)  # points per m²
CHECKED_POINT = np.dtype([("code", "u1"), ("right", "?"), ("confidence", "f4"), ("xyz", "f8", 3)])

Scheme = dict[str, list[str]]  # the class names that each of a producer's codes may stand for


class Tile(NamedTuple):
    las: laspy.LasData
    entry: dict  # the tile's entry in the corpus manifest
    scheme: Scheme


def label_and_check(las: laspy.LasData, entry: dict, scheme: Scheme, model: str, shift: float = 0) -> np.ndarray:
    """Label a tile, and return a CHECKED_POINT for each point whose reference class is in the scheme.

    The model sees the tile moved by `shift` along X and Y, which moves the edges of its blocks.
    """
    is_right = np.zeros((CODE_COUNT, CODE_COUNT), bool)  # by reference code, then by output code
    for reference_code, names in scheme.items():
        for name in names:
            is_right[int(reference_code), CODES[name]] = True
    if entry["site"] == "isprs":  # its ground includes rivers
        is_right[CODES["ground"], CODES["water"]] = True

    reference = np.array(las.classification)
    codes, confidence = _label_copy(las, model, shift)
    points = np.rec.fromarrays([codes, is_right[reference, codes], confidence, las.xyz], CHECKED_POINT)
    is_in_scheme = is_right.any(axis=1)
    return points[is_in_scheme[reference]]


def _label_copy(las: laspy.LasData, model: str, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """The (N,) class codes and (N,) confidences for a shifted copy without classes."""
    copy = las[np.arange(len(las.points))]
    copy.classification[:] = 0
    offsets = las.header.offsets + np.array([shift, shift, 0])
    copy.header.offsets = offsets
    copy.points.offsets = offsets
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in.las")
        result = Path(folder, "out.las")
        copy.write(source)
        tilelabel.label(source, result, model=model, confidence=True)
        labelled = laspy.read(result)
    # Ours is the last dimension. Some tiles have a `confidence` of their producer's too.
    confidence_name = list(labelled.point_format.dimension_names)[-1]
    return np.array(labelled.classification), labelled[confidence_name]


def calibration_error(points: np.ndarray) -> float:
    """The expected calibration error: the mean gap between accuracy and confidence, over bins of confidence."""
    bins = np.minimum(points["confidence"] * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins, weights=points["right"] - points["confidence"])
    return np.abs(gaps).sum() / len(points)


def percent_wrong(points: np.ndarray) -> str:
    return f"{100 * (1 - points['right'].mean()):.2f}%"


def read_held_out_tiles(manifest: Path) -> list[Tile]:
    corpus = json.loads(manifest.read_text())
    tiles = []
    for entry in corpus["files"]:
        if not entry["file"].startswith("train/"):
            las = laspy.read(manifest.parent / entry["file"])
            tiles.append(Tile(las, entry, corpus["schemes"][entry["scheme"]]))
    return tiles


def print_calibration(points: np.ndarray, points_by_tile: list[np.ndarray]) -> None:
    tile_errors = [calibration_error(tile_points) for tile_points in points_by_tile]
    print(f"Calibration error: {calibration_error(points):.3f} pooled")
    print(f"  by tile: {np.mean(tile_errors):.3f} mean, {max(tile_errors):.3f} worst")


def print_false_alarms(points: np.ndarray) -> None:
    for name in RARE_CLASSES:
        labelled = points[np.isin(points["code"], CODES[name])]
        wrong_count = np.count_nonzero(~labelled["right"])
        print(f"{name}: {len(labelled):,} points labelled, {wrong_count:,} of them wrongly")


def print_block_edges(points: np.ndarray, tiles: list[Tile], model: str, block_size: float) -> None:
    half_block = block_size / 2
    offset_from_edge = (points["xyz"][:, :2] + half_block) % block_size - half_block  # (N, 2)
    is_at_edge = np.abs(offset_from_edge).min(axis=1) < EDGE_WIDTH
    shifted = np.concatenate([label_and_check(*tile, model, shift=half_block) for tile in tiles])
    at_edge = percent_wrong(points[is_at_edge])
    elsewhere = percent_wrong(points[~is_at_edge])
    print(f"Wrong within {EDGE_WIDTH} m of a block's edge: {at_edge}, elsewhere: {elsewhere}")
    print(f"Those edge points when the tiles are moved by half a block: {percent_wrong(shifted[is_at_edge])}")


def print_thinned(tiles: list[Tile], model: str) -> None:
    dense_tiles = [tile for tile in tiles if tile.entry["points_per_m2"] > max(THINNED_DENSITIES)]
    print(f"Wrong with and without return numbers, on the {len(dense_tiles)} dense tiles:")
    for density in (*THINNED_DENSITIES, np.inf):
        rng = np.random.default_rng(0)
        with_returns = []
        without_returns = []
        for las, entry, scheme in dense_tiles:
            is_kept = rng.random(len(las.points)) < density / entry["points_per_m2"]
            thinned = las[np.flatnonzero(is_kept)]
            with_returns.append(label_and_check(thinned, entry, scheme, model))
            thinned.return_number[:] = 0
            thinned.number_of_returns[:] = 0
            without_returns.append(label_and_check(thinned, entry, scheme, model))
        wrong_with = percent_wrong(np.concatenate(with_returns))
        wrong_without = percent_wrong(np.concatenate(without_returns))
        print(f"  at most {density} points per m²: {wrong_with} {wrong_without}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    model = arguments.model
    block_size = find_bundle(model).card.preprocessing.block_size

    tiles = read_held_out_tiles(arguments.corpus)
    points_by_tile = [label_and_check(*tile, model) for tile in tiles]
    points = np.concatenate(points_by_tile)
    print(f"{len(points):,} points, {percent_wrong(points)} wrong")
    print_calibration(points, points_by_tile)
    print_false_alarms(points)
    print_block_edges(points, tiles, model, block_size)
    print_thinned(tiles, model)


if __name__ == "__main__":
    main()
