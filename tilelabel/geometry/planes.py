"""Least-squares planes z = height + slope_x * x + slope_y * y, from running sums.

Sums of whole millimetres are exact in float64, so a fit does not depend on the order of its points.
"""

from typing import NamedTuple

import numpy as np

from tilelabel.runtime.kernel import kernel

Sums = tuple[float, float, float, float, float, float, float, float, float, float]
NO_POINTS: Sums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


class Plane(NamedTuple):
    height: float  # mm, at x = y = 0
    slope_x: float
    slope_y: float
    roughness: float  # mm: root mean square residual
    vertical_spread: float  # mm: standard deviation
    horizontal_spread: float
    elongation: float  # seen from above, 0 for a disc and 1 for a line


@kernel
def add_point(sums: Sums, x: float, y: float, z: float) -> Sums:
    n, sx, sy, sz, xx, xy, yy, xz, yz, zz = sums
    return n + 1, sx + x, sy + y, sz + z, xx + x * x, xy + x * y, yy + y * y, xz + x * z, yz + y * z, zz + z * z


@kernel
def fit_plane(sums: Sums, width: float) -> Plane:
    """Fit one or more points. Slopes fade to zero where the points span much less than `width`."""
    n, sx, sy, sz, xx, xy, yy, xz, yz, zz = sums
    share = 1 / n
    x, y, z = sx * share, sy * share, sz * share
    xx, xy, yy = xx * share - x * x, xy * share - x * y, yy * share - y * y
    xz, yz, zz = xz * share - x * z, yz * share - y * z, zz * share - z * z
    ridge = (0.05 * width) ** 2
    inverse = 1 / ((xx + ridge) * (yy + ridge) - xy * xy)
    a, b = (xz * (yy + ridge) - yz * xy) * inverse, (yz * (xx + ridge) - xz * xy) * inverse
    residual = zz - 2 * (a * xz + b * yz) + a * a * xx + 2 * a * b * xy + b * b * yy
    return Plane(
        z - a * x - b * y,
        a,
        b,
        np.sqrt(max(residual, 0.0)),
        np.sqrt(max(zz, 0.0)),
        np.sqrt(max(xx + yy, 0.0)),
        np.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy + ridge),
    )
