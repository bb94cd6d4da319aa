"""A simulated village, scanned from straight above: something to try the product on. No model learns from it."""

from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np

from tilelabel import asprs
from tilelabel.errors import BadOptionError
from tilelabel.formats.output import atomic_output, check_destination, format_of

PLOT = 25.0  # metres; each plot holds a house or a few trees
ORIGIN = np.array([500_000.0, 5_000_000.0, 0.0])
MAX_PULSES = 50_000_000


@dataclass
class Scan:
    xyz: np.ndarray  # (N, 3) metres
    classes: np.ndarray
    return_number: np.ndarray
    number_of_returns: np.ndarray


def simulate(size: float = 100, density: float = 10, seed: int = 0) -> Scan:
    """A square of `size` metres, with `density` pulses per m²."""
    if not (size > 0 and 0 < density * size * size <= MAX_PULSES):
        raise BadOptionError(f"size and density must be positive, and give at most {MAX_PULSES:,} pulses")
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, size, (int(np.ceil(density * size * size)), 2))
    plots, plot_of_pulse = np.unique((xy // PLOT) @ [1, 1j], return_inverse=True)
    middles = (np.column_stack([plots.real, plots.imag]) + 0.5) * PLOT
    local = xy - middles[plot_of_pulse]
    has_house = (rng.random(len(plots)) < 0.5)[plot_of_pulse]

    ground = _terrain(xy)
    roof = _terrain(middles)[plot_of_pulse] + _roof_heights(local, plot_of_pulse, rng)
    on_roof = has_house & np.isfinite(roof)
    crown = _crown_heights(local, plot_of_pulse, rng)
    in_tree = ~has_house & (crown > 0)

    # A pulse in a tree returns from the crown, then perhaps from a branch, then perhaps from the ground.
    hits = np.column_stack([in_tree, in_tree & (rng.random(len(xy)) < 0.4), ~in_tree | (rng.random(len(xy)) < 0.5)])
    top = crown * (1 - 0.25 * rng.random(len(xy)) ** 2)
    heights = np.column_stack(
        [ground + top, ground + top * rng.uniform(0.4, 0.9, len(xy)), np.where(on_roof, roof, ground)]
    )
    pulse, echo = np.nonzero(hits)
    z = heights[pulse, echo] + rng.normal(0, 0.02, len(pulse))
    classes = np.where(echo < 2, asprs.HIGH_VEGETATION, np.where(on_roof[pulse], asprs.BUILDING, asprs.GROUND))
    return Scan(np.column_stack([xy[pulse], z]) + ORIGIN, classes, hits.cumsum(1)[pulse, echo], hits.sum(1)[pulse])


def _terrain(xy: np.ndarray) -> np.ndarray:
    return 200 + 0.03 * xy[:, 0] + 1.5 * np.sin(xy[:, 0] / 31) * np.cos(xy[:, 1] / 43)


def _roof_heights(local: np.ndarray, plot: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One gabled roof per plot; NaN beside it."""
    choices = rng.uniform([0, 5, 3.5, 3.5, 0.2], [np.pi, 9, 5.5, 7, 0.9], (plot.max() + 1, 5))
    heading, half_length, half_width, eaves, pitch = choices[plot].T
    along = np.abs(local[:, 0] * np.cos(heading) + local[:, 1] * np.sin(heading))
    across = np.abs(local[:, 1] * np.cos(heading) - local[:, 0] * np.sin(heading))
    return np.where((along < half_length) & (across < half_width), eaves + pitch * (half_width - across), np.nan)


def _crown_heights(local: np.ndarray, plot: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three domed crowns per plot; 0 beside them."""
    canopy = np.zeros(len(local))
    for _ in range(3):
        x, y, radius, height = rng.uniform([-7, -7, 2.5, 9], [7, 7, 5, 18], (plot.max() + 1, 4))[plot].T
        inside = np.maximum(1 - ((local[:, 0] - x) ** 2 + (local[:, 1] - y) ** 2) / radius**2, 0)
        canopy = np.maximum(canopy, (inside > 0) * height * (0.6 + 0.4 * np.sqrt(inside)))
    return canopy


def write_scan(scan: Scan, destination: Path) -> None:
    """LAS 1.4 or LAZ, with the true classes."""
    if destination.suffix.lower() not in (".las", ".laz"):
        raise BadOptionError(f"the output's name must end in .las or .laz, and {destination.name!r} does not")
    check_destination(destination, [])
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.system_identifier, header.offsets, header.global_encoding.wkt = "simulated", ORIGIN, True
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(scan.xyz), header=header))
    las.xyz, las.classification = scan.xyz, scan.classes
    las.return_number, las.number_of_returns = scan.return_number, scan.number_of_returns
    with atomic_output(destination) as out:
        las.write(out, do_compress=format_of(destination) == "laz")
