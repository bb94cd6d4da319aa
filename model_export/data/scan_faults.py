"""Faults of real surveys, put into a crop so that the network learns to see past them. Lengths are metres."""

from collections.abc import Callable

import numpy as np

from model_export.data import noise
from model_export.data.airborne_classes import CLASS_BIT
from model_export.data.augmentation import SINGLE_RETURN
from model_export.data.noise import log_uniform
from model_export.data.points import Points
from tilelabel.geometry.terrain import fill_gaps, sample_raster

FAULT_COUNTS = {1: 0.7, 2: 0.22, 3: 0.08}  # in one crop, with their chances
MOST_THICK_POINTS = 80_000
DRAPED_DENSITY = 2  # points per m², at least
DRAPED_TOLERANCE = 0.3  # ground that is smoothed further than this is left unlabelled
CANOPY_HEIGHT = 2
FOREST_SHARE = 0.4  # of a crop's points, that are in the canopy if it is a forest


def offset_strip(points: Points, rng: np.random.Generator) -> Points:
    """Two flight strips that do not quite agree."""
    is_moved = noise.random_part(points, rng) & (rng.random(len(points.xyz)) < rng.uniform(0.3, 0.7))
    rise = rng.uniform(0.08, 0.4) * rng.choice([-1, 1])
    points.xyz[is_moved] += np.array([*rng.normal(0, 0.15, 2), rise], np.float32)
    return points


def thicken(points: Points, rng: np.random.Generator) -> Points:
    """A cheap drone scanner: many points, with much range noise."""
    copies = np.clip(MOST_THICK_POINTS // len(points.xyz), 1, rng.integers(1, 9))
    points = points[np.tile(np.arange(len(points.xyz)), copies)]
    sideways = rng.uniform(0.03, 0.15)
    error = np.array([sideways, sideways, rng.uniform(0.04, 0.14)], np.float32)
    points.xyz += error * rng.standard_normal(points.xyz.shape, np.float32)
    return points


def drape(points: Points, rng: np.random.Generator) -> Points:
    """Image matching: one smooth surface over everything, which runs down walls instead of breaking at them."""
    xy = points.xyz[:, :2] - points.xyz[:, :2].min(0)
    density = len(xy) / (np.prod(xy.max(0)) + 1)
    if density < DRAPED_DENSITY:
        return points
    cell = max(rng.uniform(0.3, 0.6), 1.2 / np.sqrt(density))
    cells = tuple((xy / cell).astype(np.intp).T)
    top = np.full([index.max() + 1 for index in cells], -np.inf)
    np.maximum.at(top, cells, points.xyz[:, 2])
    is_top = points.xyz[:, 2] == top[cells]
    top_allowed = np.zeros(top.shape, points.allowed.dtype)
    top_allowed[cells[0][is_top], cells[1][is_top]] = points.allowed[is_top]

    is_seen = np.isfinite(top)
    surface = fill_gaps(np.where(is_seen, top, 0), is_seen.astype(float))
    for _ in range(rng.integers(1, 5)):
        padded = np.pad(surface, 1, "edge")
        surface = (2 * surface + padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]) / 6
    z = sample_raster(surface, *(xy / cell).T)
    points.allowed = top_allowed[cells]
    points.allowed[(points.allowed == CLASS_BIT["ground"]) & (np.abs(z - top[cells]) > DRAPED_TOLERANCE)] = 0
    points.xyz[:, 2] = z + rng.normal(0, log_uniform(rng, 0.003, 0.04), len(z))
    points.returns[:] = SINGLE_RETURN
    return points


def cut_gaps(points: Points, rng: np.random.Generator) -> Points:
    """Gaps in dry land, which is then easily taken for water: wet asphalt, dark roofs, or classes taken out."""
    if rng.random() < 0.4:
        removed = CLASS_BIT["other"] | CLASS_BIT["vegetation"]
        return points.with_anchor(points.allowed & removed == 0)
    is_kept = np.ones(len(points.xyz), bool)
    for middle in points.xyz[rng.integers(len(points.xyz), size=rng.integers(1, 6)), :2]:
        half_sides = [log_uniform(rng, 1.5, 15), log_uniform(rng, 1.5, 8)]
        is_inside = (np.abs(points.xyz[:, :2] - middle) < half_sides).all(1)
        draws = rng.random(len(is_kept))
        share_left = max(rng.uniform(-0.3, 0.3), 0)  # half of the gaps are empty
        is_kept &= ~is_inside | (draws < share_left)
    return points.with_anchor(is_kept)


# With their weights. Those that move or remove points come first, so that noise is placed by the final ground.
FAULTS: dict[Callable[[Points, np.random.Generator], Points], float] = {
    drape: 3,
    offset_strip: 2,
    thicken: 2.2,
    cut_gaps: 1.3,
    noise.add_outliers: 1.2,
    noise.add_late_echoes: 2,
    noise.add_deep_scatter: 3,
    noise.add_low_band: 1.5,
    noise.add_low_clumps: 1.8,
    noise.add_haze: 1.2,
    noise.add_birds: 1.2,
    noise.add_drone_trail: 0.3,
    noise.add_cloud: 1,
}


def add_faults(points: Points, rng: np.random.Generator) -> Points:
    """One fault, or a mixture. A crop without ground stays as it is, since nothing says where noise would lie."""
    if not (points.allowed == CLASS_BIT["ground"]).any():
        return points
    count = rng.choice(list(FAULT_COUNTS), p=list(FAULT_COUNTS.values()))
    weights = np.array(list(FAULTS.values()))
    chosen = rng.choice(len(FAULTS), count, replace=False, p=weights / weights.sum())
    for index, fault in enumerate(FAULTS):
        if index in chosen:
            points = fault(points, rng)
    return points


def thin_forest_floor(points: Points, rng: np.random.Generator) -> Points:
    """Leave a forest only a few of its lowest points, so that real ground too can look like low noise."""
    if not (points.allowed == CLASS_BIT["ground"]).any():
        return points
    heights = noise.heights_in(points)
    is_canopy = (heights > CANOPY_HEIGHT) & (points.allowed & CLASS_BIT["vegetation"] > 0)
    if is_canopy.mean() < FOREST_SHARE:
        return points
    # The chance of being kept rises from the floor to the canopy, at once or by degrees.
    fade = np.clip((heights - log_uniform(rng, 1, 5)) / log_uniform(rng, 0.02, 6), 0, 1)
    kept_share = log_uniform(rng, 0.005, 0.2) ** (1 - fade)
    return points.with_anchor(rng.random(len(heights)) < kept_share)


def cover_with_scrub(points: Points, rng: np.random.Generator) -> Points:
    """Lift most of the ground into a dense, lumpy layer of shrubs, which is easily taken for the ground itself."""
    rows = np.flatnonzero((points.allowed == CLASS_BIT["ground"]) & noise.random_part(points, rng))
    rows = rows[rng.random(len(rows)) > log_uniform(rng, 0.004, 0.2)]
    height = log_uniform(rng, 0.7, 4)
    lumps = np.zeros(len(rows))
    for wavelength in (2, 3.5, 6, 10, 18):
        headings = rng.normal(0, 2 * np.pi / wavelength, (2, 2))
        lumps += np.sin(points.xyz[rows, :2] @ headings + noise.random_phases(rng)).prod(1)
    tops = height * np.exp(rng.uniform(0.08, 0.3) * lumps)
    lifts = np.maximum(tops - rng.exponential(rng.uniform(0.08, 0.45), len(rows)), 0)
    points.xyz[rows, 2] += lifts
    points.allowed[rows] = np.where(lifts < noise.DOUBTFUL_DEPTH, 0, CLASS_BIT["vegetation"])
    return points
