"""Chance that follows from a point's coordinates, and so owes nothing to order, threads or a seed."""

import numpy as np

from tilelabel.runtime.kernel import kernel


@kernel
def scramble(x: int, y: int, z: int, salt: int) -> int:
    mixed = (np.int64(x) * 0x5851F42D4C957F2D + y) * 0x2545F4914F6CDD1D
    mixed = ((mixed ^ mixed >> 29) + (np.int64(z) << 8) + salt) * 0x5851F42D4C957F2D
    return int((mixed ^ mixed >> 32) * 0x2545F4914F6CDD1D)


@kernel
def scramble_rows(xyz: np.ndarray) -> np.ndarray:
    """A fraction from 0 to 1 for each of (N, 3) integer points."""
    return np.array([scramble(x, y, z, 0) / 2.0**64 + 0.5 for x, y, z in xyz])
