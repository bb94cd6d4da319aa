"""An additive level-of-detail octree over more records than memory holds.

    with tempfile.TemporaryFile() as scratch:
        tree = Octree(scratch, dtype, scales, offsets)
        for records in chunks:  # of `dtype`, which has the integer fields X, Y and Z
            tree.add(records)
        corner, side = tree.cube
        for (level, x, y, z), records in tree.nodes():
            ...

Each record lands in one node, and keeps its order there. A node keeps the first point in each cell of its GRID³ cells
and hands the others down, so a level shows the cloud only together with those above it. A leaf keeps all that reach it.
"""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from tilelabel.runtime.kernel import kernel

GRID = 128  # cells along a node's side
LEAF_POINTS = 100_000  # about the most in a leaf, unless they lie in one spot
PIECE_BYTES = 64 << 20
_GRID_BITS, _DEEPEST = 7, 30
_PLACE_BITS = _DEEPEST + _GRID_BITS
_LAYERS = 32  # of cells in a node's bitmap
_SAMPLING = 256  # one point in so many shapes the tree

Key = tuple[int, int, int, int]  # level, and x, y and z in that level's nodes from the cube's corner


@kernel
def _descend(places: np.ndarray, first_child: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The node of each point. `taken` holds a bitmap of cells for each node that has children."""
    nodes = np.empty(places.shape[1], np.int32)
    for point in range(len(nodes)):
        node, shift = 0, _DEEPEST
        while first_child[node]:
            x, y, z = places[0, point] >> shift, places[1, point] >> shift, places[2, point] >> shift
            # Surfaces fill few cells, so four slabs share a bitmap, each moved aside to keep a wall from hiding itself.
            slab = z % GRID // _LAYERS
            cell = (z % _LAYERS * GRID + (y + 43 * slab) % GRID) * GRID + (x + 29 * slab) % GRID
            bitmap, bit = first_child[node] // 8, np.uint8(1 << cell % 8)
            if not taken[bitmap, cell // 8] & bit:
                taken[bitmap, cell // 8] |= bit
                break
            half = _GRID_BITS - 1
            node, shift = first_child[node] + (x >> half & 1) + 2 * (y >> half & 1) + 4 * (z >> half & 1), shift - 1
        nodes[point] = node
    return nodes


def _integers(records: np.ndarray) -> np.ndarray:
    return np.array([records[axis] for axis in "XYZ"])


class Octree:
    """A point lies at X * scale + offset, and so on. `scratch` is an empty file, which takes every record once."""

    def __init__(self, scratch: BinaryIO, dtype: np.dtype, scales: ArrayLike = 1.0, offsets: ArrayLike = 0.0) -> None:
        self._scratch, self._dtype = scratch, np.dtype(dtype)
        self._scales, self._offsets = np.broadcast_to(scales, 3), np.broadcast_to(offsets, 3)
        self._runs: list[int] = []
        self._extremes: list[np.ndarray] = []
        self._samples: list[np.ndarray] = []
        self._random = np.random.default_rng(0)

    def add(self, records: np.ndarray) -> None:
        if count := len(records):
            xyz = _integers(records)
            self._runs.append(count)
            self._extremes += [xyz.min(1), xyz.max(1)]
            self._samples.append(xyz[:, self._random.integers(0, count, self._random.binomial(count, 1 / _SAMPLING))])
            self._scratch.write(np.ascontiguousarray(records).view(np.uint8).data)

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and the highest coordinates of the points so far."""
        extremes = np.array(self._extremes or [np.zeros(3)]) * self._scales + self._offsets
        return np.array([extremes.min(0), extremes.max(0)])

    @property
    def cube(self) -> tuple[np.ndarray, float]:
        """The root's lowest corner and its side. No point lies on its faces."""
        (low, high), margin = self.bounds, np.abs(self._scales) / 2
        return low - margin, float((high - low + 2 * margin).max())

    def nodes(self) -> Iterator[tuple[Key, np.ndarray]]:
        """The nodes that hold points, level by level. The parent of each is among them. Call it once, after `add`.

        A node of more than PIECE_BYTES, as with millions of points in one spot, comes as several in a row with one key.
        """
        if not self._runs:
            return
        keys, first_child = self._shape()
        segments = np.concatenate(list(self._sort_runs(first_child)))
        segments = segments[np.argsort(segments[:, 0], kind="stable")]
        for of_node in np.split(segments, np.flatnonzero(np.diff(segments[:, 0])) + 1):
            pieces = of_node[:, 2].cumsum() * self._dtype.itemsize // PIECE_BYTES
            for piece in np.split(of_node, np.flatnonzero(np.diff(pieces)) + 1):
                yield keys[piece[0, 0]], self._read(piece[:, 1].tolist(), piece[:, 2].tolist())

    def _places(self, xyz: np.ndarray) -> np.ndarray:
        """(3, N) coordinates in the cells of the deepest level."""
        corner, side = self.cube
        cells = 2**_PLACE_BITS / side
        places = xyz * (self._scales * cells)[:, None]
        places += ((self._offsets - corner) * cells)[:, None]
        return places.astype(np.int64)

    def _shape(self) -> tuple[list[Key], np.ndarray]:
        """Each node's key, and the index of the first of its eight children or 0."""
        keys: list[Key] = [(0, 0, 0, 0)]
        samples, first_child = {0: self._places(np.hstack(self._samples))}, []
        for node, (level, x, y, z) in enumerate(keys):  # which grows
            inside = samples.pop(node)
            is_leaf = inside.shape[1] * _SAMPLING <= LEAF_POINTS or level == _DEEPEST or not np.ptp(inside, 1).any()
            first_child.append(0 if is_leaf else len(keys))
            if not is_leaf:
                octants = [1, 2, 4] @ (inside >> _PLACE_BITS - level - 1 & 1)
                for octant in range(8):
                    samples[len(keys)] = inside[:, octants == octant]
                    keys.append((level + 1, 2 * x + (octant & 1), 2 * y + (octant >> 1 & 1), 2 * z + (octant >> 2)))
        return keys, np.array(first_child)

    def _sort_runs(self, first_child: np.ndarray) -> Iterator[np.ndarray]:
        """Sort what each `add` stored by node, in place, and give rows of node, first record and count."""
        taken, start = np.zeros((len(first_child) // 8, _LAYERS * GRID * GRID // 8), np.uint8), 0
        for count in self._runs:
            records = self._read([start], [count])
            nodes = _descend(self._places(_integers(records)), first_child, taken)
            order = np.argsort(nodes.astype(np.min_scalar_type(len(first_child))), kind="stable")
            self._scratch.seek(start * self._dtype.itemsize)
            self._scratch.write(records.view(f"V{self._dtype.itemsize}").take(order).view(np.uint8).data)
            present = np.flatnonzero(counts := np.bincount(nodes))
            yield np.column_stack([present, start + (counts.cumsum() - counts)[present], counts[present]])
            start += count

    def _read(self, starts: list[int], counts: list[int]) -> np.ndarray:
        size, at = self._dtype.itemsize, 0
        data = np.empty(sum(counts) * size, np.uint8)
        for start, count in zip(starts, counts, strict=True):
            self._scratch.seek(start * size)
            at += self._scratch.readinto(data[at : at + count * size])  # type: ignore[attr-defined]
        return data.view(self._dtype)
