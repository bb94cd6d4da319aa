"""The three shapes that everything above the ground is made of. Lengths are metres, and slopes are rise over run.

A pulse that crosses a shape meets obstacles in it. Three fields describe them:

- `extinction`: obstacles per metre of path.
- `opacity`: the share of the pulse's energy that one obstacle takes.
- `roughness`: the standard deviation of an obstacle's height.
"""

from typing import NamedTuple

import numpy as np

from tilelabel import asprs

HARD = 1e6  # per metre: an extinction that puts the obstacle on the shape's surface
VERTICAL = 1e3  # the pitch of a gable, where the wall goes on up to the roof
Numbers = float | np.ndarray


class Solid(NamedTuple):
    """An upright prism under a roof of planes: a house, a car, a wall, a bridge deck or a clipped hedge.

    Its first five fields are those of a `Plot`, so `Solid(*plot, bottom=..., eaves=...)` stands on that plot.
    """

    x: float
    y: float
    heading: float
    half_length: float
    half_width: float
    bottom: float  # elevation
    eaves: float  # the elevation at which the walls end
    code: int = asprs.BUILDING
    side_pitch: float = VERTICAL  # the roof's slope above the walls that run along the heading
    end_pitch: float = VERTICAL  # and above the other two
    rise: float = 0  # the height above the eaves at which the roof is cut off flat
    tilt_along: float = 0  # slopes of the whole solid
    tilt_across: float = 0
    sides: int = 4
    extinction: float = HARD
    opacity: float = 1
    roughness: float = 0


class Clumps(NamedTuple):
    """Spheroids of foliage, centred on x, y and z. The fields broadcast together."""

    x: Numbers
    y: Numbers
    z: Numbers
    radius: Numbers
    half_height: Numbers
    extinction: Numbers
    opacity: Numbers
    tufts: Numbers  # how far the surface dips between tufts of leaves
    code: Numbers = asprs.HIGH_VEGETATION
    roughness: Numbers = 0


class Rods(NamedTuple):
    """Thin cylinders between two points: trunks, poles, struts and pieces of wire. The fields broadcast together."""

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
    """A structured array with one record for each solid."""
    return np.array(solids, _record_type(Solid._fields))


def array_table(groups: list[Clumps] | list[Rods], fields: tuple[str, ...]) -> np.ndarray:
    """A structured array with one record for each shape of each group."""
    rows = [np.empty((0, len(fields)))]
    for group in groups:
        columns = np.broadcast_arrays(*group)
        rows.append(np.stack(columns, axis=-1).reshape(-1, len(fields)))
    return np.concatenate(rows).view(_record_type(fields)).ravel()


def _record_type(fields: tuple[str, ...]) -> np.dtype:
    return np.dtype([(name, float) for name in fields])
