"""The simulator's entry points: build a scene, scan it, and write the scan."""

from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np

from api_schemas.options import LabelOptions
from model_export.simulation.landscape import LANDSCAPES
from model_export.simulation.scanner import Returns, scan
from model_export.simulation.scene import Scene
from model_export.simulation.scene_builder import build_scene
from tilelabel import asprs
from tilelabel.errors import BadOptionError
from tilelabel.formats.output import atomic_output, check_destination, format_of

ORIGIN = np.array([500_000.0, 5_000_000.0, 500.0])  # metres
SIZES = (10, 2000)  # metres
DENSITIES = (0.01, 500)  # pulses per m²
MAX_PULSES = 10_000_000
LOWEST_VEGETATION = 0.1  # metres; lower plants count as ground, as they do in real surveys


@dataclass
class Scan(Returns):
    """Returns in world coordinates."""

    heights: np.ndarray  # (N,) metres above the true ground


def simulate(size: float = 100, density: float = 10, seed: int = 0, landscape: str = "village") -> Scan:
    """A scan of a square of `size` metres, with about `density` pulses per m². Its south-west corner is at `ORIGIN`."""
    _check_range("size", size, SIZES)
    _check_range("density", density, DENSITIES)
    if density * size**2 > MAX_PULSES:
        raise BadOptionError(f"size and density must give at most {MAX_PULSES:,} pulses")
    kind = LANDSCAPES.get(landscape.strip().lower())
    if kind is None:
        raise BadOptionError(f"unknown landscape {landscape!r}: use {', '.join(LANDSCAPES)}")

    scene = build_scene(kind, size, np.random.default_rng(seed))
    returns = scan(scene, density)
    _add_outliers(scene, returns)
    x, y, z = returns.xyz.T
    heights = z - scene.sample(scene.ground, x, y)
    _classify_plants_by_height(returns.classes, heights)
    return Scan(returns.xyz + ORIGIN, returns.classes, returns.return_number, returns.number_of_returns, heights)


def _check_range(name: str, value: float, limits: tuple[float, float]) -> None:
    low, high = limits
    if not low <= value <= high:
        raise BadOptionError(f"{name} must be from {low} to {high}")


def _add_outliers(scene: Scene, returns: Returns) -> None:
    """In half of all scans, turn a few ground returns into noise: late echoes below, and birds or haze far above."""
    ground = np.flatnonzero(returns.classes == asprs.GROUND)
    if not len(ground) or scene.chance(0.5):
        return
    candidates = min(len(ground), scene.size**2)  # at most one per m²
    share = scene.log_uniform(1e-4, 2e-3)
    count = scene.rng.poisson(candidates * share)
    for first in scene.rng.choice(len(ground), count):
        cluster_size = scene.rng.integers(2, 8) if scene.chance(0.15) else 1
        cluster = ground[first : first + cluster_size]
        is_high = scene.chance(0.2)
        shift = scene.uniform(60, 300) if is_high else -scene.log_uniform(1.2, 40)
        returns.xyz[cluster, 2] += shift * scene.rng.uniform(0.9, 1.1, len(cluster))
        returns.classes[cluster] = asprs.HIGH_NOISE if is_high else asprs.LOW_NOISE


def _classify_plants_by_height(classes: np.ndarray, heights: np.ndarray) -> None:
    """The scanner calls every plant high vegetation. Give each of those returns the class that its height calls for."""
    is_plant = classes == asprs.HIGH_VEGETATION
    limits = (LOWEST_VEGETATION, *LabelOptions().vegetation_limits)
    codes = np.array([asprs.GROUND, asprs.LOW_VEGETATION, asprs.MEDIUM_VEGETATION, asprs.HIGH_VEGETATION])
    classes[is_plant] = codes[np.digitize(heights[is_plant], limits)]


def check_name(destination: Path) -> None:
    """Refuse a destination that `write_scan` cannot write."""
    is_las = destination.suffix.lower() in (".las", ".laz")
    is_copc = destination.stem.lower().endswith(".copc")
    if not is_las or is_copc:
        raise BadOptionError(f"the output's name must end in plain .las or .laz, and {destination.name!r} does not")
    check_destination(destination, [])


def write_scan(scan: Scan, destination: Path) -> None:
    """Write LAS 1.4 or LAZ, with the true classes."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.system_identifier = "simulated"
    header.offsets = ORIGIN
    header.global_encoding.wkt = True
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(scan.xyz), header=header))
    las.xyz = scan.xyz
    las.classification = scan.classes
    las.return_number = scan.return_number
    las.number_of_returns = scan.number_of_returns
    with atomic_output(destination) as out:
        las.write(out, do_compress=format_of(destination) == "laz")
