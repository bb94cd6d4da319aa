"""Least-squares planes z = height + slope_x * x + slope_y * y, from running sums.

Sums of whole millimetres are exact in float64, so a fit does not depend on the order of its points.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.runtime.kernel import kernel

# The count, the sums of x, y and z, and those of xx, xy, yy, xz, yz and zz.
Sums = tuple[float, float, float, float, float, float, float, float, float, float]
NO_POINTS: Sums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_LEAST_SPREAD = 0.05  # of a fit's width; points that span less give little slope


class Plane(NamedTuple):
    height: float  # mm, at x = y = 0
    slope_x: float
    slope_y: float
    roughness: float  # mm: root mean square residual
    vertical_spread: float  # mm: standard deviation
    horizontal_spread: float
    elongation: float  # seen from above, 0 for a disc and 1 for a line


@kernel
def add_point(sums: Sums, x: float, y: float, z: float, weight: float = 1.0) -> Sums:
    count, sum_x, sum_y, sum_z, xx, xy, yy, xz, yz, zz = sums
    return (
        count + weight,
        sum_x + weight * x,
        sum_y + weight * y,
        sum_z + weight * z,
        xx + weight * x * x,
        xy + weight * x * y,
        yy + weight * y * y,
        xz + weight * x * z,
        yz + weight * y * z,
        zz + weight * z * z,
    )


@kernel
def fit_plane(sums: Sums, width: float) -> Plane:
    """Fit one or more points. Slopes fade to zero where the points span much less than `width`."""
    count, sum_x, sum_y, sum_z, xx, xy, yy, xz, yz, zz = sums
    share = 1 / count
    x, y, z = sum_x * share, sum_y * share, sum_z * share
    # From here on, these are covariances.
    xx, xy, yy = xx * share - x * x, xy * share - x * y, yy * share - y * y
    xz, yz, zz = xz * share - x * z, yz * share - y * z, zz * share - z * z
    ridge = (_LEAST_SPREAD * width) ** 2
    inverse = 1 / ((xx + ridge) * (yy + ridge) - xy * xy)
    slope_x = (xz * (yy + ridge) - yz * xy) * inverse
    slope_y = (yz * (xx + ridge) - xz * xy) * inverse
    explained = slope_x * xz + slope_y * yz
    residual = zz - 2 * explained + slope_x * slope_x * xx + 2 * slope_x * slope_y * xy + slope_y * slope_y * yy
    return Plane(
        height=z - slope_x * x - slope_y * y,
        slope_x=slope_x,
        slope_y=slope_y,
        roughness=np.sqrt(max(residual, 0.0)),
        vertical_spread=np.sqrt(max(zz, 0.0)),
        horizontal_spread=np.sqrt(max(xx + yy, 0.0)),
        elongation=np.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy + ridge),
    )
