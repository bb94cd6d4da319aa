"""Where pulses meet the ground and the shapes. A pulse is the line xy + z * lean, followed downwards.

The `cross_` functions take a table of shapes and (P, 2) pairs of a shape's and a pulse's index. They return (P, 3)
crossings: the elevations at which the pulse enters and leaves the shape, and the opacity between them. The opacity is
0 where the pulse misses. Horizontal vectors are complex numbers where that makes them easier to turn.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.geometry.terrain import bilinear
from tilelabel.runtime.kernel import kernel

GROUND_BRACKET = 0.3  # metres of a pulse's path over which the ground counts as a plane
FAR = 1e5  # metres: further up or down than any shape
ROD_DEPTH = 0.01  # metres between entering and leaving a rod
LEAST_ROD_OPACITY = 0.12  # metal and bark are bright enough to show even when thin


class Pulses(NamedTuple):
    xy: np.ndarray  # (N, 2) where each passes z = 0
    lean: np.ndarray  # (N, 2) metres sideways for each metre up
    radius: float  # of the footprint


@kernel
def meet_ground(pulses: Pulses, ground: np.ndarray, cell: float) -> np.ndarray:
    """(N,) elevations at which the pulses meet the ground."""
    elevations = np.empty(len(pulses.xy))
    start = float(ground.max()) + 1
    for pulse in range(len(elevations)):
        x, y = pulses.xy[pulse, 0] / cell, pulses.xy[pulse, 1] / cell
        lean_x, lean_y = pulses.lean[pulse, 0] / cell, pulses.lean[pulse, 1] / cell

        # Step down until two elevations bracket the ground. A clearance is the height above it.
        upper = lower = start
        upper_clearance = lower_clearance = 1.0
        while lower_clearance > 0:
            upper = lower
            upper_clearance = lower_clearance
            lower = upper - 0.8 * upper_clearance - 0.2
            lower_clearance = lower - bilinear(ground, x + lower * lean_x, y + lower * lean_y)

        # Bisect the last step, and interpolate in what is left of it.
        while upper - lower > GROUND_BRACKET:
            middle = (upper + lower) / 2
            clearance = middle - bilinear(ground, x + middle * lean_x, y + middle * lean_y)
            if clearance > 0:
                upper = middle
                upper_clearance = clearance
            else:
                lower = middle
                lower_clearance = clearance
        elevations[pulse] = lower - lower_clearance * (upper - lower) / (upper_clearance - lower_clearance)
    return elevations


@kernel
def _clip(top: float, bottom: float, rate: float, limit: float) -> tuple[float, float]:
    """Narrow a range of elevations to those where rate * z <= limit: the part of a pulse on one side of a plane."""
    if rate > 0:
        return min(top, limit / rate), bottom
    return top, max(bottom, limit / min(rate, -1e-12))


@kernel
def _through_solid(solid: np.record, xy: complex, lean: complex, margin: float) -> tuple[float, float]:
    """Where a pulse enters and leaves a solid whose walls are moved out by `margin`. It misses unless top > bottom.

    The pulse is given along and across the solid, from its centre.
    """
    # Along the pulse, the elevation with the solid's tilt taken out is rate * z - lift.
    lift = solid.tilt_along * xy.real + solid.tilt_across * xy.imag
    rate = 1 - solid.tilt_along * lean.real - solid.tilt_across * lean.imag
    top, bottom = _clip(FAR, -FAR, rate, solid.eaves + max(solid.rise, 0.0) + lift)  # below the top
    top, bottom = _clip(top, bottom, -rate, -solid.bottom - lift)  # above the bottom

    to_next_side = complex(0, 1) if solid.sides == 4 else np.exp(complex(0, 2 * np.pi / solid.sides))
    normal = complex(1, 0)
    for side in range(int(solid.sides)):
        is_end = side % 2 == 0
        wall_distance = solid.half_length if is_end else solid.half_width
        pitch = solid.end_pitch if is_end else solid.side_pitch
        inside = wall_distance - normal.real * xy.real - normal.imag * xy.imag  # metres, at z = 0
        outward = normal.real * lean.real + normal.imag * lean.imag  # metres for each metre up
        top, bottom = _clip(top, bottom, outward, inside + margin)  # inside the wall
        roof = solid.eaves + lift + pitch * (inside + max(margin, 0.0))
        top, bottom = _clip(top, bottom, rate + pitch * outward, roof)  # below the wall's roof plane
        normal *= to_next_side
    return top, bottom


@kernel
def cross_solids(solids: np.ndarray, pulses: Pulses, pairs: np.ndarray) -> np.ndarray:
    """Crossings of solids. A footprint that straddles an edge meets half the opacity."""
    crossings = np.zeros((len(pairs), 3))
    rotations = np.exp(-1j * solids["heading"])
    margin = pulses.radius / 2
    for pair in range(len(pairs)):
        index, pulse = pairs[pair, 0], pairs[pair, 1]
        solid = solids[index]
        xy = complex(pulses.xy[pulse, 0] - solid.x, pulses.xy[pulse, 1] - solid.y) * rotations[index]
        lean = complex(pulses.lean[pulse, 0], pulses.lean[pulse, 1]) * rotations[index]
        top, bottom = _through_solid(solid, xy, lean, margin)
        if top > bottom:
            inner_top, inner_bottom = _through_solid(solid, xy, lean, -margin)
            if inner_top > inner_bottom:
                crossings[pair] = inner_top, inner_bottom, solid.opacity
            else:
                crossings[pair] = top, bottom, solid.opacity / 2
    return crossings


@kernel
def cross_clumps(clumps: np.ndarray, pulses: Pulses, pairs: np.ndarray) -> np.ndarray:
    """Crossings of spheroids whose upper surface is broken into tufts."""
    crossings = np.zeros((len(pairs), 3))
    for pair in range(len(pairs)):
        clump = clumps[pairs[pair, 0]]
        pulse = pairs[pair, 1]
        lean_x, lean_y = pulses.lean[pulse, 0], pulses.lean[pulse, 1]
        # The pulse's offset from the clump's centre, level with it.
        x = pulses.xy[pulse, 0] + clump.z * lean_x - clump.x
        y = pulses.xy[pulse, 1] + clump.z * lean_y - clump.y
        # It meets the surface at the heights h above the centre where a h² + 2 b h + c = 0.
        a = lean_x**2 + lean_y**2 + (clump.radius / clump.half_height) ** 2
        b = x * lean_x + y * lean_y
        c = x * x + y * y - clump.radius**2
        discriminant = b * b - a * c
        if discriminant > 0:
            middle = clump.z - b / a
            half_depth = np.sqrt(discriminant) / a
            dip = clump.tufts * (0.5 + _tuft_pattern(clump, x, y))
            crossings[pair] = middle + half_depth - dip, middle - half_depth, clump.opacity
    return crossings


@kernel
def _tuft_pattern(clump: np.record, x: float, y: float) -> float:
    """A wavy pattern from -1 to 1. Its phase comes from the clump's position, so that no two are alike."""
    size = 0.15 + 0.08 * clump.radius
    return np.sin(x / size + 2 * np.sin(0.6 * y / size) + 9 * clump.x) * np.sin(y / size + 9 * clump.y)


@kernel
def cross_rods(rods: np.ndarray, pulses: Pulses, pairs: np.ndarray) -> np.ndarray:
    """Crossings of rods, whose opacity grows with the share of the footprint that they cover."""
    crossings = np.zeros((len(pairs), 3))
    for pair in range(len(pairs)):
        rod = rods[pairs[pair, 0]]
        pulse = pairs[pair, 1]
        xy = complex(pulses.xy[pulse, 0], pulses.xy[pulse, 1])
        lean = complex(pulses.lean[pulse, 0], pulses.lean[pulse, 1])
        # The rod as seen along the pulse, which is then the origin.
        start = complex(rod.x, rod.y) - xy - rod.z * lean
        end = complex(rod.to_x, rod.to_y) - xy - rod.to_z * lean
        axis = end - start
        share = -(start * axis.conjugate()).real / (axis.real**2 + axis.imag**2 + 1e-9)
        share = min(max(share, 0.0), 1.0)  # of the way along the rod to its nearest point
        nearest = start + share * axis
        reach = rod.radius + 0.7 * pulses.radius
        if nearest.real**2 + nearest.imag**2 < reach**2:
            z = rod.z + share * (rod.to_z - rod.z)
            opacity = min(LEAST_ROD_OPACITY + rod.radius / pulses.radius, 1.0)
            crossings[pair] = z, z - ROD_DEPTH, opacity
    return crossings


@kernel
def pulses_in_boxes(boxes: np.ndarray, cell_start: np.ndarray, cells: int) -> np.ndarray:
    """(P, 2) pairs of a box and a pulse in it, for (S, 4) boxes of cells: west, south, east and north.

    The pulses are sorted by their cell in a grid `cells` wide, and `cell_start` holds the first pulse of each cell.
    """
    count = 0
    for box in range(len(boxes)):
        west, south, east, north = boxes[box]
        for column in range(west, east):
            count += max(cell_start[column * cells + north] - cell_start[column * cells + south], 0)

    pairs = np.empty((count, 2), np.int32)
    pair = 0
    for box in range(len(boxes)):
        west, south, east, north = boxes[box]
        for column in range(west, east):
            for pulse in range(cell_start[column * cells + south], cell_start[column * cells + north]):
                pairs[pair, 0] = box
                pairs[pair, 1] = pulse
                pair += 1
    return pairs
