"""Draw errors.jpg and simulated.jpg in docs/images/.

python -m docs.draw CORPUS
"""

import json
import math
import sys
from pathlib import Path

import laspy
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from api_schemas.options import DEFAULT_MODEL
from benchmarks.trust import label_and_check
from model_export.simulation.simulator import simulate
from tilelabel.asprs import class_names

IMAGES = Path(__file__).parent / "images"

# By class code, in the legend's order.
COLOURS = {
    2: "#d9b877",
    3: "#b5d66b",
    4: "#6fb548",
    5: "#2e7d3c",
    6: "#d9503f",
    9: "#3f86d9",
    1: "#8d6fc0",
    14: "#19c2c9",
    15: "#1c2f8f",
    17: "#e07bc4",
}
PALETTE = np.array([to_rgb(COLOURS.get(code, "#555555")) for code in range(256)])
CORRECT_GREY = 0.9

HEADING_RADIANS = np.radians(28)
ELEVATION_RADIANS = np.radians(36)
VIEW_WIDTH_PIXELS = 700
FIGURE_INCHES = (14, 10)

# A pixel is darkened by how far it lies behind the pixels around it.
SHADING_REACH_PIXELS = 2
SHADING_MAX_DEPTH_METRES = 3
SHADING_PER_METRE = 0.11

# Simulated noise outside these heights above the ground would shrink the picture.
MIN_HEIGHT_METRES = -2
MAX_HEIGHT_METRES = 82


def project(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The right, up and depth coordinates of (N, 3) points in an oblique view, in metres."""
    x, y, z = (xyz - xyz.mean(0)).T
    right = x * np.cos(HEADING_RADIANS) - y * np.sin(HEADING_RADIANS)
    away = x * np.sin(HEADING_RADIANS) + y * np.cos(HEADING_RADIANS)
    up = away * np.sin(ELEVATION_RADIANS) + z * np.cos(ELEVATION_RADIANS)
    depth = away * np.cos(ELEVATION_RADIANS) - z * np.sin(ELEVATION_RADIANS)
    return right, up, depth


def shading(depth_buffer: np.ndarray) -> np.ndarray:
    """Each pixel's brightness from 0 to 1, which is low next to a nearer surface."""
    metres_behind = np.zeros_like(depth_buffer)
    for shift in (-SHADING_REACH_PIXELS, SHADING_REACH_PIXELS):
        for axis in (0, 1):
            difference = depth_buffer - np.roll(depth_buffer, shift, axis)
            metres_behind += np.clip(difference, 0, SHADING_MAX_DEPTH_METRES)
    return np.exp(-SHADING_PER_METRE * metres_behind)


def render(xyz: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """An RGB image of (N, 3) points with (N, 3) colours, on white."""
    right, up, depth = project(xyz)
    point_pixels = math.ceil(VIEW_WIDTH_PIXELS / math.sqrt(len(xyz)))
    pixels_per_metre = (VIEW_WIDTH_PIXELS - point_pixels) / np.ptp(right)
    columns = ((right - right.min()) * pixels_per_metre).astype(int)
    rows = ((up.max() - up) * pixels_per_metre).astype(int)
    shape = (rows.max() + point_pixels, VIEW_WIDTH_PIXELS)

    # Each point covers a square of pixels, and each pixel shows its nearest point.
    covered = [(rows + down, columns + along) for down, along in np.ndindex(point_pixels, point_pixels)]
    depth_buffer = np.full(shape, np.inf)
    for pixels in covered:
        np.minimum.at(depth_buffer, pixels, depth)
    image = np.ones((*shape, 3))
    for pixel_rows, pixel_columns in covered:
        nearest = depth_buffer[pixel_rows, pixel_columns] == depth
        image[pixel_rows[nearest], pixel_columns[nearest]] = colours[nearest]

    drawn = np.isfinite(depth_buffer)
    depth_buffer[~drawn] = depth.max()
    brightness = np.where(drawn, shading(depth_buffer), 1)
    return image * brightness[..., None]


def save_figure(name: str, views: dict[str, np.ndarray], legend_codes: list[int]) -> None:
    """Save four titled images in a 2 by 2 grid, above a legend of classes."""
    figure, axes = plt.subplots(2, 2, figsize=FIGURE_INCHES, layout="constrained")
    for axis, (title, image) in zip(axes.flat, views.items(), strict=True):
        axis.imshow(image)
        axis.set_title(title, fontsize=15)
        axis.set_axis_off()
    handles = [Patch(color=COLOURS[code], label=f"{code} {class_names()[code]}") for code in legend_codes]
    figure.legend(handles=handles, loc="outside lower center", ncols=7, frameon=False, fontsize=13)
    figure.savefig(IMAGES / name, dpi=100)


def render_errors(manifest: Path, tile_name: str, side_metres: float = math.inf) -> np.ndarray:
    """The middle of a validation tile, with wrong points in the colour of the class that they were given."""
    corpus = json.loads(manifest.read_text())
    entry = next(entry for entry in corpus["files"] if entry["file"] == f"val/{tile_name}.laz")
    las = laspy.read(manifest.parent / entry["file"])
    points = label_and_check(las, entry, corpus["schemes"][entry["scheme"]], DEFAULT_MODEL)

    from_middle = np.abs(points["xyz"] - np.median(points["xyz"], 0))
    points = points[(from_middle < side_metres / 2).all(1)]
    colours = PALETTE[points["code"]]
    colours[points["right"]] = CORRECT_GREY
    return render(points["xyz"], colours)


def render_landscape(landscape: str) -> np.ndarray:
    """A simulated scan, coloured by its true classes."""
    scan = simulate(size=220, density=6, seed=1, landscape=landscape)
    shown = (scan.heights > MIN_HEIGHT_METRES) & (scan.heights < MAX_HEIGHT_METRES)
    return render(scan.xyz[shown], PALETTE[scan.classes[shown]])


def main(manifest: Path) -> None:
    errors = {
        "Hillside gardens, 0.9 points/m² (ISPRS 11)": render_errors(manifest, "isprs_11"),
        "Terraces between buildings, 0.8 points/m² (ISPRS 23)": render_errors(manifest, "isprs_23"),
        "A town at 0.3 points/m²": render_errors(manifest, "france_sparse_town", side_metres=250),
        "Hedges and crowns, 13 points/m²": render_errors(manifest, "france_suburb"),
    }
    save_figure("errors.jpg", errors, [2, 3, 4, 5, 6, 9, 1, 17])

    landscapes = {name: render_landscape(name) for name in ("city", "hill-town", "industry", "polder")}
    save_figure("simulated.jpg", landscapes, list(COLOURS))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
