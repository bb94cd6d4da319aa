"""Draw a labelled LAS or LAZ tile as the README's picture: python docs/draw_tile.py LABELLED PNG"""

import sys

import laspy
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from tilelabel.asprs import class_name

COLOURS = {2: "#d9c7a0", 3: "#b5d66b", 4: "#6fb548", 5: "#2e7d3c", 6: "#d9503f", 9: "#3f86d9", 1: "#8d6fc0"}
WIDTH = 1500  # pixels
HEADING, ELEVATION = np.radians(28), np.radians(33)


def render(las: laspy.LasData) -> np.ndarray:
    """An oblique view, darkened where a nearer surface begins."""
    x, y, z = (las.xyz - las.xyz.mean(0)).T
    right, away = x * np.cos(HEADING) - y * np.sin(HEADING), x * np.sin(HEADING) + y * np.cos(HEADING)
    up, depth = away * np.sin(ELEVATION) + z * np.cos(ELEVATION), away * np.cos(ELEVATION) - z * np.sin(ELEVATION)
    scale = (WIDTH - 3) / np.ptp(right)
    columns, rows = ((right - right.min()) * scale).astype(int), ((up.max() - up) * scale).astype(int)
    palette = np.array([to_rgb(COLOURS.get(code, "#555555")) for code in range(256)])
    image, distance = np.ones((rows.max() + 3, WIDTH, 3)), np.full((rows.max() + 3, WIDTH), np.inf)
    dots = [(rows + down, columns + along) for down, along in np.ndindex(3, 3)]
    for dot in dots:
        np.minimum.at(distance, dot, depth)
    for dot_rows, dot_columns in dots:
        seen = distance[dot_rows, dot_columns] == depth
        image[dot_rows[seen], dot_columns[seen]] = palette[np.array(las.classification)[seen]]
    drawn = np.isfinite(distance)
    distance[~drawn] = depth.max()
    behind = sum(np.clip(distance - np.roll(distance, step, axis), 0, 3) for step in (-2, 2) for axis in (0, 1))
    return image * np.where(drawn, np.exp(-0.13 * behind), 1)[..., None]


def main(source: str, destination: str) -> None:
    las = laspy.read(source)
    image = render(las)
    figure = plt.figure(figsize=(WIDTH / 100, len(image) / 100))
    figure.figimage(image)
    present = [code for code in COLOURS if (las.classification == code).any()]
    handles = [Patch(color=COLOURS[code], label=f"{code} {class_name(code)}") for code in present]
    figure.legend(handles=handles, loc="upper left", frameon=False, fontsize=15)
    figure.savefig(destination, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
