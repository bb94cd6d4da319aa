"""The three shapes that everything above the ground is made of. Lengths are metres."""

from typing import NamedTuple

import numpy as np

from tilelabel import asprs

HARD = 1e6  # an extinction that stops a pulse at the surface
UPRIGHT = 1e3  # a pitch that leaves a gable
Numbers = float | np.ndarray


class Solid(NamedTuple):
    """An upright prism under a roof of planes. It is a house, a car, a wall, a bridge deck or a clipped hedge."""

    x: float
    y: float
    heading: float
    half_length: float
    half_width: float
    bottom: float
    eaves: float
    code: int = asprs.BUILDING
    side_pitch: float = UPRIGHT
    end_pitch: float = UPRIGHT
    rise: float = 0  # above the eaves, where the roof is cut off flat
    tilt_along: float = 0  # of the whole solid
    tilt_across: float = 0
    sides: int = 4
    extinction: float = HARD  # obstacles per metre of path
    opacity: float = 1  # the share of a pulse that an obstacle takes
    roughness: float = 0


class Clumps(NamedTuple):
    """Spheroids of foliage."""

    x: Numbers
    y: Numbers
    z: Numbers
    radius: Numbers
    half_height: Numbers
    extinction: Numbers
    opacity: Numbers
    tufts: Numbers  # how far the surface dips between them
    code: Numbers = asprs.HIGH_VEGETATION
    roughness: Numbers = 0


class Rods(NamedTuple):
    """Trunks, poles, struts and lengths of wire."""

    x: Numbers
    y: Numbers
    z: Numbers
    to_x: Numbers
    to_y: Numbers
    to_z: Numbers
    radius: Numbers
    code: Numbers
    extinction: Numbers = HARD
    roughness: Numbers = 0


def solid_table(solids: list[Solid]) -> np.ndarray:
    return np.array(solids, [(name, float) for name in Solid._fields])


def array_table(groups: list[Clumps] | list[Rods], fields: tuple[str, ...]) -> np.ndarray:
    """One record for each shape, from groups whose fields broadcast together."""
    rows = [np.stack(np.broadcast_arrays(*group), -1).reshape(-1, len(fields)) for group in groups]
    return np.concatenate([np.empty((0, len(fields))), *rows]).view([(name, float) for name in fields]).ravel()
