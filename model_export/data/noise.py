"""False echoes of the kinds that real surveys hold, added to a crop. Lengths are metres.

Each function puts its noise before the crop's points, so that the anchor stays last.
"""

import numpy as np

from model_export.data.airborne_classes import CLASS_BIT
from model_export.data.augmentation import SINGLE_RETURN
from model_export.data.points import Points
from tilelabel.geometry.terrain import heights_above_ground

MOST_SCATTERED = 2500  # points in a crop; each is a voxel of its own, and costs as much
DOUBTFUL_DEPTH = 0.25  # echoes closer under the ground are left unlabelled
_TERRAIN_CELL = 2000  # mm
_SURFACES = (CLASS_BIT["ground"], CLASS_BIT["water"])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A random size, as likely to be doubled as halved."""
    return float(low * (high / low) ** rng.random())


def random_phases(rng: np.random.Generator) -> np.ndarray:
    """For waves along x and y."""
    return rng.uniform(0, 2 * np.pi, 2)


def random_part(points: Points, rng: np.random.Generator) -> np.ndarray:
    """Mask of all the points, or of those on one side of a line, as where one flight strip ends."""
    if rng.random() < 0.6:
        return np.ones(len(points.xyz), bool)
    heading = rng.uniform(0, 2 * np.pi)
    across = points.xyz[:, :2] @ [np.cos(heading), np.sin(heading)]
    return across <= np.quantile(across, rng.uniform(0.3, 0.8))


def heights_in(points: Points) -> np.ndarray:
    """Each point's height above the crop's ground and water."""
    return heights_above_ground(points.millimetres(), np.isin(points.allowed, _SURFACES), _TERRAIN_CELL)


def add_outliers(points: Points, rng: np.random.Generator) -> Points:
    """A few lone echoes at any depth."""
    noise = _on_the_ground(points, rng.integers(len(points.xyz), size=rng.integers(1, 30)), rng)
    noise.xyz[:, 2] -= np.exp(rng.uniform(np.log(1.5), np.log(300), len(noise.xyz)))
    return noise + points


def add_late_echoes(points: Points, rng: np.random.Generator) -> Points:
    """Second echoes a little under the ground, from a ringing receiver or a detour by a wall."""
    sources = np.isin(points.allowed, _SURFACES) & random_part(points, rng)
    noise = _copies(points, _some(sources, log_uniform(rng, 0.003, 0.1), rng), rng)
    shallowest = log_uniform(rng, 0.2, 1.5)
    depths = rng.uniform(shallowest, shallowest + log_uniform(rng, 0.4, 10), len(noise.xyz))
    noise.xyz[:, 2] -= depths
    noise.allowed[depths < DOUBTFUL_DEPTH] = 0
    return noise + points


def add_deep_scatter(points: Points, rng: np.random.Generator) -> Points:
    """Echoes spread over tens of metres under the ground, and perhaps up through the canopy, as sunlight gives."""
    rows = _some(random_part(points, rng), log_uniform(rng, 0.015, 0.3), rng)
    noise = _on_the_ground(points, rows, rng)
    depth = log_uniform(rng, 8, 90)
    under_the_ground = -rng.uniform(0.5, 8)
    in_the_canopy = rng.uniform(0, 20)
    in_the_sky = log_uniform(rng, 20, 150)
    top = rng.choice([under_the_ground, in_the_canopy, in_the_sky], p=[0.45, 0.35, 0.2])
    tilt = rng.normal(0, 0.2, 2)
    if rng.random() >= 0.5:
        tilt[:] = 0
    heights = rng.uniform(min(-depth, top - 3), top, len(rows)) + noise.xyz[:, :2] @ tilt
    noise.xyz[:, 2] += heights
    noise.allowed[np.abs(heights) < DOUBTFUL_DEPTH] = 0
    return noise + points


def add_low_band(points: Points, rng: np.random.Generator) -> Points:
    """A layer far under the ground, from echoes that were matched to the wrong pulse."""
    rows = _some(random_part(points, rng), log_uniform(rng, 0.01, 0.18), rng)
    depth = log_uniform(rng, 8, 200)
    is_a_copy = rng.random() < 0.25  # of roofs and crowns too
    noise = _copies(points, rows, rng) if is_a_copy else _on_the_ground(points, rows, rng)
    if is_a_copy:
        depth += heights_in(points).max()
    elif rng.random() < 0.5:
        noise.xyz[:, 2] = noise.xyz[:, 2].min(initial=0)
    spread = min(log_uniform(rng, 0.1, 8), depth / 5)
    noise.xyz[:, 2] += rng.normal(-depth, spread, len(rows))
    return noise + points


def add_low_clumps(points: Points, rng: np.random.Generator) -> Points:
    """Clumps under the ground, as image matching and reflections leave."""
    middles = _on_the_ground(points, rng.integers(len(points.xyz), size=rng.integers(1, 12)), rng)
    most = np.clip(len(points.xyz) / 60, 6, 400)
    for index in range(len(middles.xyz)):
        clump = middles[np.full(int(log_uniform(rng, 3, most)), index)]
        depth = log_uniform(rng, 1.2, 20)
        radius = log_uniform(rng, 0.2, 1.8)
        thickness = min(radius * log_uniform(rng, 0.1, 1.3), depth / 4)
        clump.xyz += rng.normal([0, 0, -depth], [radius, radius, thickness], clump.xyz.shape)
        points = clump + points
    return points


def add_haze(points: Points, rng: np.random.Generator) -> Points:
    """A layer of echoes from the air."""
    rows = _some(random_part(points, rng), log_uniform(rng, 0.001, 0.08), rng)
    noise = _copies(points, rows, rng)
    bottom = _top(points) + log_uniform(rng, 8, 500)
    thickness = log_uniform(rng, 2, 120)
    shape = rng.uniform(1, 4, 2)  # of a beta distribution: even, or densest somewhere inside
    noise.xyz[:, 2] = bottom + thickness * rng.beta(shape[0], shape[1], len(rows))
    return noise + points


def add_birds(points: Points, rng: np.random.Generator) -> Points:
    """Lone echoes and flocks."""
    top = _top(points)
    birds = _copies(points, rng.integers(len(points.xyz), size=rng.integers(2, 25)), rng)
    birds.xyz[:, 2] = top + np.exp(rng.uniform(np.log(8), np.log(300), len(birds.xyz)))
    for leader in range(rng.integers(3)):
        flock = birds[np.full(int(log_uniform(rng, 4, 150)), leader)]
        radius = log_uniform(rng, 0.5, 8)
        thickness = min(radius * log_uniform(rng, 0.15, 1.2), (flock.xyz[0, 2] - top) / 4)
        flock.xyz += rng.normal(0, [radius, radius * rng.uniform(0.4, 1), thickness], flock.xyz.shape)
        points = flock + points
    return birds + points


def add_cloud(points: Points, rng: np.random.Generator) -> Points:
    """A cloud, whose core may stop every pulse."""
    radius = log_uniform(rng, 8, 60)
    middle = points.xyz[rng.integers(len(points.xyz)), :2]
    distances = np.linalg.norm(points.xyz[:, :2] - middle, axis=1) / radius
    core_cover = log_uniform(rng, 0.3, 2.5)  # the share of pulses stopped; over 1 widens the opaque core
    edge_sharpness = rng.uniform(2, 6)
    cover = core_cover * np.exp(-(distances**edge_sharpness))
    is_stopped = rng.random(len(cover)) < cover
    thickness = log_uniform(rng, 0.3, 12)
    rows = np.flatnonzero(is_stopped)
    if thickness > 2:
        rows = rng.permutation(rows)[: 2 * MOST_SCATTERED]
    cloud = _copies(points, rows, rng)
    wave_scales = rng.uniform(3, 15, 2)
    waves = np.sin(cloud.xyz[:, :2] / wave_scales + random_phases(rng)).prod(1)
    altitude = _top(points) + log_uniform(rng, 60, 900)
    wave_height = log_uniform(rng, 0.5, 10)
    if rng.random() >= 0.6:
        wave_height = 0
    cloud.xyz[:, 2] = altitude + wave_height * waves + rng.normal(0, thickness, len(rows))
    return cloud + points.with_anchor(~is_stopped)


def add_drone_trail(points: Points, rng: np.random.Generator) -> Points:
    """Echoes from a drone's own legs, strung along its path. Unlike a wire, it wavers and does not sag."""
    count = int(log_uniform(rng, 40, 1500))
    trail = _copies(points, np.full(count, rng.integers(len(points.xyz))), rng)
    along = rng.uniform(-1, 1, len(trail.xyz)) * np.ptp(points.xyz[:, 0]) / 2
    heading = rng.uniform(0, np.pi)
    trail.xyz[:, :2] += np.outer(along, [np.cos(heading), np.sin(heading)])
    altitude = _top(points) + rng.uniform(30, 100)
    wave_height = rng.uniform(0.1, 1)
    trail.xyz[:, 2] = altitude + wave_height * np.sin(along / rng.uniform(2, 10))
    trail.xyz += rng.normal(0, log_uniform(rng, 0.1, 0.6), trail.xyz.shape)
    return trail + points


def _top(points: Points) -> float:
    """The height of the crop's highest real point."""
    return float(points.xyz[points.allowed != CLASS_BIT["noise"], 2].max(initial=0))


def _some(candidates: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The rows of a random share of a mask's points."""
    rows = np.flatnonzero(candidates)
    return rng.choice(rows, min(round(share * len(rows)), MOST_SCATTERED), replace=False)


def _copies(points: Points, rows: np.ndarray, rng: np.random.Generator) -> Points:
    """Noise at or beside these points. Sensors differ in the return numbers that they give it."""
    noise = points[rows]
    noise.allowed[:] = CLASS_BIT["noise"]
    noise.xyz[:, :2] += rng.normal(0, rng.choice([0, 0.2, 1]), (len(rows), 2))
    draw = rng.random()
    if draw < 0.3:
        noise.returns[:] = SINGLE_RETURN
    elif draw < 0.6 and (points.returns >> 4).max() > 1:  # one more return, after the last
        total = np.minimum((noise.returns >> 4) + 1, 7)
        noise.returns = total | total << 4
    return noise


def _on_the_ground(points: Points, rows: np.ndarray, rng: np.random.Generator) -> Points:
    """Noise on the ground under these points."""
    noise = _copies(points, rows, rng)
    noise.xyz[:, 2] -= heights_in(points)[rows]
    return noise
