"""Deterministic pseudo-random numbers, hashed from coordinates, so that sampling does not depend on point order."""

import numpy as np

from tilelabel.runtime.kernel import kernel

# Odd 64-bit multipliers, from the PCG and xorshift* generators.
_PCG_MULTIPLIER = 0x5851F42D4C957F2D
_XORSHIFT_MULTIPLIER = 0x2545F4914F6CDD1D


@kernel
def scramble(x: int, y: int, z: int, salt: int) -> int:
    """A signed 64-bit hash of integer coordinates. Another `salt` gives another hash."""
    mixed = (np.int64(x) * _PCG_MULTIPLIER + y) * _XORSHIFT_MULTIPLIER
    mixed ^= mixed >> 29
    mixed = (mixed + (np.int64(z) << 8) + salt) * _PCG_MULTIPLIER
    mixed ^= mixed >> 32
    return int(mixed * _XORSHIFT_MULTIPLIER)


@kernel
def scramble_rows(xyz: np.ndarray) -> np.ndarray:
    """A pseudo-random fraction from 0 to 1 for each of (N, 3) integer points."""
    return np.array([scramble(x, y, z, 0) / 2.0**64 + 0.5 for x, y, z in xyz])
