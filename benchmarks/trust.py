"""What class scores do not show: calibration, block edges, false alarms, and thinned scans or lost return numbers.

python -m benchmarks.trust CORPUS [--model NAME|DIR]
"""

import argparse
import json
import tempfile
from pathlib import Path

import laspy
import numpy as np

import tilelabel
from api_schemas.options import DEFAULT_MODEL
from tilelabel.inference.bundle import find_bundle

CODES = {"other": [1], "ground": [2], "vegetation": [3, 4, 5], "building": [6], "noise": [7, 18], "water": [9]}
CODES |= {"wire": [14], "tower": [15], "bridge": [17]}
BINS = 15
EDGE = 2.0  # metres
THINNED_TO = (0.15, 0.5, 2, 8)  # points per m²
VERDICT = np.dtype([("code", "u1"), ("right", "?"), ("confidence", "f4"), ("xyz", "f8", 3)])


def judge(las: laspy.LasData, entry: dict, scheme: dict[str, list[str]], model: str, shift: float = 0) -> np.ndarray:
    """Label a copy without classes, moved by `shift`, and return a VERDICT for each point that the scheme knows."""
    allowed, reference = np.zeros((256, 256), bool), np.array(las.classification)
    for code, names in scheme.items():
        allowed[int(code), [each for name in names for each in CODES[name]]] = True
    allowed[2, 9] |= entry["site"] == "isprs"  # its ground includes rivers
    blank = las[np.arange(len(reference))]
    blank.classification[:] = 0
    blank.header.offsets = blank.points.offsets = las.header.offsets + np.array([shift, shift, 0])
    with tempfile.TemporaryDirectory() as folder:
        blank.write(Path(folder, "in.las"))
        tilelabel.label(Path(folder, "in.las"), Path(folder, "out.las"), model=model, confidence=True)
        out = laspy.read(Path(folder, "out.las"))
    # The last dimension, since some tiles have a `confidence` of their producer's.
    codes, confidence = np.array(out.classification), out[list(out.point_format.dimension_names)[-1]]
    verdicts = np.rec.fromarrays([codes, allowed[reference, codes], confidence, las.xyz], VERDICT)
    return verdicts[allowed.any(1)[reference]]


def calibration_error(verdicts: np.ndarray) -> float:
    bins = np.minimum(verdicts["confidence"] * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, verdicts["right"] - verdicts["confidence"])).sum() / len(verdicts)


def wrong(verdicts: np.ndarray) -> str:
    return f"{100 * (1 - verdicts['right'].mean()):.2f}%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    corpus, model = json.loads(arguments.corpus.read_text()), arguments.model
    block = find_bundle(model).card.preprocessing.block_size
    tiles = [
        (laspy.read(arguments.corpus.parent / entry["file"]), entry, corpus["schemes"][entry["scheme"]])
        for entry in corpus["files"]
        if not entry["file"].startswith("train/")
    ]
    by_tile = [judge(*tile, model) for tile in tiles]
    pooled, errors = np.concatenate(by_tile), list(map(calibration_error, by_tile))
    print(f"{len(pooled):,} points, {wrong(pooled)} wrong")
    print(f"Calibration error: {calibration_error(pooled):.3f} pooled")
    print(f"  by tile: {np.mean(errors):.3f} mean, {max(errors):.3f} worst")
    for name in ("water", "wire", "tower", "bridge", "noise"):
        given = pooled[np.isin(pooled["code"], CODES[name])]
        print(f"{name}: {len(given):,} points labelled, {np.count_nonzero(~given['right']):,} of them wrongly")

    to_edge = np.abs((pooled["xyz"][:, :2] + block / 2) % block - block / 2).min(1)
    at_edge, moved = to_edge < EDGE, np.concatenate([judge(*tile, model, block / 2) for tile in tiles])
    print(f"Wrong within {EDGE} m of a block's edge: {wrong(pooled[at_edge])}, elsewhere: {wrong(pooled[~at_edge])}")
    print(f"Those edge points when the tiles are moved by half a block: {wrong(moved[at_edge])}")

    dense = [tile for tile in tiles if tile[1]["points_per_m2"] > max(THINNED_TO)]
    print(f"Wrong with and without return numbers, on the {len(dense)} dense tiles:")
    for density in (*THINNED_TO, np.inf):
        rng, results = np.random.default_rng(0), ([], [])
        for las, entry, scheme in dense:
            thinned = las[np.flatnonzero(rng.random(len(las.points)) < density / entry["points_per_m2"])]
            results[0].append(judge(thinned, entry, scheme, model))
            thinned.return_number[:] = thinned.number_of_returns[:] = 0
            results[1].append(judge(thinned, entry, scheme, model))
        print(f"  at most {density} points per m²:", *(wrong(np.concatenate(each)) for each in results))


if __name__ == "__main__":
    main()
