"""Draw the pictures of the models' pages: python -m docs.draw CORPUS"""

import json
import sys
from pathlib import Path

import laspy
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from api_schemas.options import DEFAULT_MODEL
from benchmarks.trust import judge
from model_export.simulation.simulator import simulate
from tilelabel.asprs import class_names

COLOURS = {2: "#d9b877", 3: "#b5d66b", 4: "#6fb548", 5: "#2e7d3c", 6: "#d9503f", 9: "#3f86d9", 1: "#8d6fc0"}
COLOURS |= {14: "#19c2c9", 15: "#1c2f8f", 17: "#e07bc4"}
PALETTE = np.array([to_rgb(COLOURS.get(code, "#555555")) for code in range(256)])
HEADING, ELEVATION = np.radians(28), np.radians(36)
IMAGES = Path(__file__).parent / "images"


def render(xyz: np.ndarray, colours: np.ndarray, width: int) -> np.ndarray:
    """An oblique view, darkened where a nearer surface begins."""
    x, y, z = (xyz - xyz.mean(0)).T
    right, away = x * np.cos(HEADING) - y * np.sin(HEADING), x * np.sin(HEADING) + y * np.cos(HEADING)
    up, depth = away * np.sin(ELEVATION) + z * np.cos(ELEVATION), away * np.cos(ELEVATION) - z * np.sin(ELEVATION)
    size = int(np.ceil(width / np.sqrt(len(x))))  # pixels across a point
    scale = (width - size) / np.ptp(right)
    columns, rows = ((right - right.min()) * scale).astype(int), ((up.max() - up) * scale).astype(int)
    image, distance = np.ones((rows.max() + size, width, 3)), np.full((rows.max() + size, width), np.inf)
    dots = [(rows + down, columns + along) for down, along in np.ndindex(size, size)]
    for dot in dots:
        np.minimum.at(distance, dot, depth)
    for dot_rows, dot_columns in dots:
        seen = distance[dot_rows, dot_columns] == depth
        image[dot_rows[seen], dot_columns[seen]] = colours[seen]
    drawn = np.isfinite(distance)
    distance[~drawn] = depth.max()
    behind = sum(np.clip(distance - np.roll(distance, step, axis), 0, 3) for step in (-2, 2) for axis in (0, 1))
    return image * np.where(drawn, np.exp(-0.11 * behind), 1)[..., None]


def save(name: str, views: dict[str, np.ndarray], codes: list[int], height: float) -> None:
    figure, axes = plt.subplots(-(-len(views) // 2), min(len(views), 2), figsize=(14, height), layout="constrained")
    for axis, (title, image) in zip(np.ravel(axes), views.items(), strict=True):
        axis.imshow(image)
        axis.set_title(title, fontsize=15)
        axis.set_axis_off()
    handles = [Patch(color=COLOURS[code], label=f"{code} {class_names()[code]}") for code in codes]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(codes), 7), frameon=False, fontsize=13)
    figure.savefig(IMAGES / name, dpi=100)


def main(manifest: Path) -> None:
    corpus = json.loads(manifest.read_text())

    def view(name: str, width: int, side: float = np.inf) -> np.ndarray:
        entry = next(entry for entry in corpus["files"] if entry["file"] == f"val/{name}.laz")
        las = laspy.read(manifest.parent / entry["file"])
        verdicts = judge(las, entry, corpus["schemes"][entry["scheme"]], DEFAULT_MODEL)
        verdicts = verdicts[(np.abs(verdicts["xyz"] - np.median(verdicts["xyz"], 0)) < side / 2).all(1)]
        colours = PALETTE[verdicts["code"]]
        colours[verdicts["right"]] = 0.9
        return render(verdicts["xyz"], colours, width)

    errors = {
        "Hillside gardens, 0.9 points/m² (ISPRS 11)": view("isprs_11", 700),
        "Terraces between buildings, 0.8 points/m² (ISPRS 23)": view("isprs_23", 700),
        "A town at 0.3 points/m²": view("france_sparse_town", 700, side=250),
        "Hedges and crowns, 13 points/m²": view("france_suburb", 700),
    }
    save("errors.jpg", errors, [2, 3, 4, 5, 6, 9, 1, 17], 10)
    scans = {name: simulate(220, 6, 1, name) for name in ("city", "hill-town", "industry", "polder")}
    near = {name: np.abs(scan.heights - 40) < 42 for name, scan in scans.items()}  # leaves out far noise
    views = {name: render(scan.xyz[near[name]], PALETTE[scan.classes[near[name]]], 700) for name, scan in scans.items()}
    save("simulated.jpg", views, list(COLOURS), 10)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
