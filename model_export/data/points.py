"""Labelled points in memory, each with the set of classes that it may be."""

from dataclasses import dataclass

import numpy as np

from tilelabel.geometry.voxels import MM_PER_METRE


@dataclass
class Points:
    """The points of a tile or a crop. Index it with an array of indices, and join two with `+`."""

    xyz: np.ndarray  # (N, 3) float32 metres from a nearby origin
    returns: np.ndarray  # (N,) uint8: return number | number of returns << 4
    allowed: np.ndarray  # (N,) unsigned: a bit for each class that the point may be; 0 is unlabelled
    channels: np.ndarray  # (N, C) uint8: colour and intensity, if the model reads them

    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.xyz, self.returns, self.allowed, self.channels

    def __getitem__(self, indices: np.ndarray) -> "Points":
        return Points(*(array.take(indices, axis=0) for array in self.arrays()))

    def __add__(self, other: "Points") -> "Points":
        pairs = zip(self.arrays(), other.arrays(), strict=True)
        return Points(*(np.concatenate(pair) for pair in pairs))

    def with_anchor(self, is_kept: np.ndarray) -> "Points":
        """The points that a mask keeps, and the last one in any case: that is a crop's anchor."""
        anchor = len(is_kept) - 1
        return self[np.append(np.flatnonzero(is_kept[:anchor]), anchor)]

    def millimetres(self) -> np.ndarray:
        """The (N, 3) coordinates as int32 mm."""
        return np.rint(self.xyz * MM_PER_METRE).astype(np.int32)
