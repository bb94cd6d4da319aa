"""Where pulses meet the ground and the shapes. A pulse is the line xy + z * lean, followed downwards."""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.terrain import bilinear
from tilelabel.runtime.kernel import kernel

Crossing = tuple[float, float, float]  # the heights at which a pulse enters and leaves, and the opacity between


class Pulses(NamedTuple):
    xy: np.ndarray  # (N, 2) where each passes z = 0
    lean: np.ndarray  # (N, 2) metres sideways for each metre up
    radius: float  # of the footprint


@kernel
def meet_ground(pulses: Pulses, ground: np.ndarray, cell: float) -> np.ndarray:
    """The height at which each pulse lands: stride down, then bisect the last stride."""
    heights, top = np.empty(len(pulses.xy)), float(ground.max()) + 1
    for pulse in range(len(heights)):
        x, y = pulses.xy[pulse, 0] / cell, pulses.xy[pulse, 1] / cell
        lean_x, lean_y = pulses.lean[pulse, 0] / cell, pulses.lean[pulse, 1] / cell
        above, below, gap_above, gap = top, top, 1.0, 1.0
        while gap > 0:
            above, gap_above, below = below, gap, below - 0.8 * gap - 0.2
            gap = below - bilinear(ground, x + below * lean_x, y + below * lean_y)
        while above - below > 0.3:
            middle = (above + below) / 2
            between = middle - bilinear(ground, x + middle * lean_x, y + middle * lean_y)
            above, gap_above, below, gap = (
                (middle, between, below, gap) if between > 0 else (above, gap_above, middle, between)
            )
        heights[pulse] = below - gap * (above - below) / (gap_above - gap)
    return heights


@kernel
def _clip(top: float, bottom: float, rate: float, limit: float) -> tuple[float, float]:
    """Narrow a range of heights to those where rate * z <= limit."""
    if rate > 0:
        return min(top, limit / rate), bottom
    return top, max(bottom, limit / min(rate, -1e-12))


@kernel
def _through_solid(
    solid: np.record, x: float, y: float, lean_x: float, lean_y: float, margin: float
) -> tuple[float, float]:
    """The pulse is in the solid's own frame, and the walls are moved out by `margin`."""
    base, rate = (
        solid.tilt_along * x + solid.tilt_across * y,
        1 - solid.tilt_along * lean_x - solid.tilt_across * lean_y,
    )
    top, bottom = _clip(1e5, -1e5, rate, solid.eaves + max(solid.rise, 0.0) + base)
    top, bottom = _clip(top, bottom, -rate, -solid.bottom - base)
    turn = complex(0, 1) if solid.sides == 4 else np.exp(complex(0, 2 * np.pi / solid.sides))
    normal = complex(1, 0)
    for side in range(int(solid.sides)):
        half, pitch = (solid.half_width, solid.side_pitch) if side % 2 else (solid.half_length, solid.end_pitch)
        inside, outward = half - normal.real * x - normal.imag * y, normal.real * lean_x + normal.imag * lean_y
        top, bottom = _clip(top, bottom, outward, inside + margin)
        top, bottom = _clip(
            top, bottom, rate + pitch * outward, solid.eaves + base + pitch * (inside + max(margin, 0.0))
        )
        normal *= turn
    return top, bottom


@kernel
def cross_solids(solids: np.ndarray, pulses: Pulses, pairs: np.ndarray) -> np.ndarray:
    """A `Crossing` for each (shape, pulse) pair. A footprint that straddles an edge is split in two."""
    crossings, turns = np.zeros((len(pairs), 3)), np.exp(-1j * solids["heading"])
    for pair in range(len(pairs)):
        solid, pulse, turn = solids[pairs[pair, 0]], pairs[pair, 1], turns[pairs[pair, 0]]
        at = complex(pulses.xy[pulse, 0] - solid.x, pulses.xy[pulse, 1] - solid.y) * turn
        lean = complex(pulses.lean[pulse, 0], pulses.lean[pulse, 1]) * turn
        top, bottom = _through_solid(solid, at.real, at.imag, lean.real, lean.imag, pulses.radius / 2)
        if top > bottom:
            inner_top, inner_bottom = _through_solid(solid, at.real, at.imag, lean.real, lean.imag, -pulses.radius / 2)
            is_whole = inner_top > inner_bottom
            crossings[pair] = (inner_top, inner_bottom, solid.opacity) if is_whole else (top, bottom, solid.opacity / 2)
    return crossings


@kernel
def cross_clumps(clumps: np.ndarray, pulses: Pulses, pairs: np.ndarray) -> np.ndarray:
    crossings = np.zeros((len(pairs), 3))
    for pair in range(len(pairs)):
        clump, pulse = clumps[pairs[pair, 0]], pairs[pair, 1]
        lean_x, lean_y = pulses.lean[pulse, 0], pulses.lean[pulse, 1]
        x, y = pulses.xy[pulse, 0] + clump.z * lean_x - clump.x, pulses.xy[pulse, 1] + clump.z * lean_y - clump.y
        a, b = lean_x**2 + lean_y**2 + (clump.radius / clump.half_height) ** 2, x * lean_x + y * lean_y
        discriminant = b * b - a * (x * x + y * y - clump.radius**2)
        if discriminant > 0:
            middle, half = clump.z - b / a, np.sqrt(discriminant) / a
            size = 0.15 + 0.08 * clump.radius  # of the tufts, which differ from clump to clump
            tufts = np.sin(x / size + 2 * np.sin(0.6 * y / size) + 9 * clump.x) * np.sin(y / size + 9 * clump.y)
            crossings[pair] = middle + half - clump.tufts * (0.5 + tufts), middle - half, clump.opacity
    return crossings


@kernel
def cross_rods(rods: np.ndarray, pulses: Pulses, pairs: np.ndarray) -> np.ndarray:
    """A rod takes the share of the footprint that it covers, and metal or bark returns it brightly."""
    crossings = np.zeros((len(pairs), 3))
    for pair in range(len(pairs)):
        rod, pulse = rods[pairs[pair, 0]], pairs[pair, 1]
        at, lean = (
            complex(pulses.xy[pulse, 0], pulses.xy[pulse, 1]),
            complex(pulses.lean[pulse, 0], pulses.lean[pulse, 1]),
        )
        start = complex(rod.x, rod.y) - at - rod.z * lean  # as seen along the pulse
        along = complex(rod.to_x, rod.to_y) - at - rod.to_z * lean - start
        nearest = min(max(-(start * along.conjugate()).real / (along.real**2 + along.imag**2 + 1e-9), 0.0), 1.0)
        gap = start + nearest * along
        if gap.real**2 + gap.imag**2 < (rod.radius + 0.7 * pulses.radius) ** 2:
            z = rod.z + nearest * (rod.to_z - rod.z)
            crossings[pair] = z, z - 0.01, min(0.12 + rod.radius / pulses.radius, 1.0)
    return crossings


@kernel
def pulses_in_boxes(boxes: np.ndarray, cell_start: np.ndarray, cells: int) -> np.ndarray:
    """(shape, pulse) pairs, for (S, 4) boxes of cells (west, south, east, north) and pulses sorted by cell."""
    pairs, count = np.empty((0, 2), np.int32), 0
    for is_counted in (False, True):
        pairs, count = np.empty((count, 2), np.int32), 0
        for shape in range(len(boxes)):
            west, south, east, north = boxes[shape]
            for row in range(west, east):
                for pulse in range(cell_start[row * cells + south], cell_start[row * cells + north]):
                    if is_counted:
                        pairs[count, 0], pairs[count, 1] = shape, pulse
                    count += 1
    return pairs
