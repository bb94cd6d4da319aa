"""Simulated airborne scans of made-up landscapes, with their true classes."""

from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np

from api_schemas.options import LabelOptions
from model_export.simulation.landscape import LANDSCAPES, build_scene
from model_export.simulation.scanner import Returns, scan
from model_export.simulation.scene import Scene
from tilelabel import asprs
from tilelabel.errors import BadOptionError
from tilelabel.formats.output import atomic_output, check_destination, format_of

ORIGIN = np.array([500_000.0, 5_000_000.0, 500.0])
SIZES = (10, 2000)  # metres
DENSITIES = (0.01, 500)  # pulses per m²
MAX_PULSES = 10_000_000
STUBBLE = 0.1  # metres; lower plants count as ground, as they do in real surveys


@dataclass
class Scan(Returns):
    heights: np.ndarray  # metres above the true ground


def simulate(size: float = 100, density: float = 10, seed: int = 0, landscape: str = "village") -> Scan:
    """A square of `size` metres, with about `density` pulses per m²."""
    for name, value, (low, high) in (("size", size, SIZES), ("density", density, DENSITIES)):
        if not low <= value <= high:
            raise BadOptionError(f"{name} must be from {low} to {high}")
    if density * size**2 > MAX_PULSES:
        raise BadOptionError(f"size and density must give at most {MAX_PULSES:,} pulses")
    if (kind := LANDSCAPES.get(landscape.strip().lower())) is None:
        raise BadOptionError(f"unknown landscape {landscape!r}: use {', '.join(LANDSCAPES)}")
    scene = build_scene(kind, size, np.random.default_rng(seed))
    returns = scan(scene, density)
    _stray(scene, returns)
    heights = returns.xyz[:, 2] - scene.sample(scene.ground, *returns.xyz[:, :2].T)
    is_plant = returns.classes == asprs.HIGH_VEGETATION
    by_height = np.array([asprs.GROUND, asprs.LOW_VEGETATION, asprs.MEDIUM_VEGETATION, asprs.HIGH_VEGETATION])
    returns.classes[is_plant] = by_height[np.digitize(heights[is_plant], (STUBBLE, *LabelOptions().vegetation_limits))]
    return Scan(returns.xyz + ORIGIN, returns.classes, returns.return_number, returns.number_of_returns, heights)


def _stray(scene: Scene, returns: Returns) -> None:
    """Turn a few returns into noise: late echoes below the ground, alone or in knots, and birds or haze far above."""
    ground = np.flatnonzero(returns.classes == asprs.GROUND)
    if not len(ground) or scene.chance(0.5):
        return
    for point in scene.rng.choice(
        len(ground), scene.rng.poisson(min(len(ground), scene.size**2) * scene.scale(1e-4, 2e-3))
    ):
        knot = ground[point : point + (scene.rng.integers(2, 8) if scene.chance(0.15) else 1)]
        is_high = scene.chance(0.2)
        shift = scene.between(60, 300) if is_high else -scene.scale(1.2, 40)
        returns.xyz[knot, 2] += shift * scene.rng.uniform(0.9, 1.1, len(knot))
        returns.classes[knot] = asprs.HIGH_NOISE if is_high else asprs.LOW_NOISE


def check_name(destination: Path) -> None:
    if destination.suffix.lower() not in (".las", ".laz") or destination.stem.lower().endswith(".copc"):
        raise BadOptionError(f"the output's name must end in plain .las or .laz, and {destination.name!r} does not")
    check_destination(destination, [])


def write_scan(scan: Scan, destination: Path) -> None:
    """LAS 1.4 or LAZ, with the true classes."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.system_identifier, header.offsets, header.global_encoding.wkt = "simulated", ORIGIN, True
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(scan.xyz), header=header))
    las.xyz, las.classification = scan.xyz, scan.classes
    las.return_number, las.number_of_returns = scan.return_number, scan.number_of_returns
    with atomic_output(destination) as out:
        las.write(out, do_compress=format_of(destination) == "laz")
