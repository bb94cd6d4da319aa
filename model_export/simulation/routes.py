"""The winding courses of rivers and highways."""

from itertools import pairwise

import numpy as np

from model_export.simulation.plot import Plot
from model_export.simulation.scene import Scene

SEGMENT_LENGTH = 6  # metres
MARGIN = 3 * SEGMENT_LENGTH  # metres by which a route goes on past the scene's edge
LONGEST_STEP = 20  # metres; a longer one is where the route leaves the scene and comes back


def winding_route(scene: Scene, bend: float) -> np.ndarray:
    """(N, 2) positions that cross the whole scene. `bend` is the usual turn from straight, in radians."""
    distances = np.arange(-scene.size, scene.size + SEGMENT_LENGTH, SEGMENT_LENGTH)
    waves = np.zeros(len(distances))
    for _ in range(2):
        metres_per_radian = scene.log_uniform(20, 120)
        phase = scene.uniform(0, 7)
        waves += np.sin(distances / metres_per_radian + phase)
    headings = scene.uniform(0, 2 * np.pi) + bend * waves
    route = np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(axis=0) * SEGMENT_LENGTH
    midpoint = scene.rng.uniform(0.2, 0.8, 2) * scene.size
    route += midpoint - route[len(route) // 2]
    is_near_scene = (np.abs(route - scene.size / 2) < scene.size / 2 + MARGIN).all(axis=1)
    return route[is_near_scene]


def segments_of(route: np.ndarray, half_width: float) -> list[Plot]:
    """A rectangle from each of the route's positions to the next."""
    segments = []
    for start, end in pairwise(route):
        if np.abs(end - start).max() < LONGEST_STEP:
            segments.append(Plot.between(start, end, half_width))
    return segments
