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
PIECE_BYTES = 64 << 20  # about the most that `nodes` gives at once
_GRID_BITS = 7  # log2(GRID)
_DEEPEST_LEVEL = 30
_POSITION_BITS = _DEEPEST_LEVEL + _GRID_BITS  # of a position: a coordinate in the cells of the deepest level
_SAMPLING = 256  # one point in so many decides the tree's shape

# A node's bitmap of taken cells has only this many layers. Surfaces fill few cells, so its four slabs can share them.
_BITMAP_LAYERS = 32
_BITMAP_BYTES = _BITMAP_LAYERS * GRID * GRID // 8
# Each slab is shifted by so many cells, or the slabs of a wall would collide.
_SLAB_SHIFT_X, _SLAB_SHIFT_Y = 29, 43

Key = tuple[int, int, int, int]  # level, and x, y and z in that level's nodes from the cube's corner


class Octree:
    """A point lies at X * scale + offset, and so on. `scratch` is an empty file, which takes every record once."""

    def __init__(self, scratch: BinaryIO, dtype: np.dtype, scales: ArrayLike = 1.0, offsets: ArrayLike = 0.0) -> None:
        self._scratch = scratch
        self._dtype = np.dtype(dtype)
        self._scales = np.broadcast_to(scales, 3)
        self._offsets = np.broadcast_to(offsets, 3)
        self._run_lengths: list[int] = []  # a run is the records of one `add`
        self._extremes: list[np.ndarray] = []  # each run's lowest and highest X, Y and Z
        self._samples: list[np.ndarray] = []  # (3, N) of each run
        self._random = np.random.default_rng(0)

    def add(self, records: np.ndarray) -> None:
        count = len(records)
        if not count:
            return
        xyz = _integer_xyz(records)
        self._run_lengths.append(count)
        self._extremes += [xyz.min(axis=1), xyz.max(axis=1)]
        sample_size = self._random.binomial(count, 1 / _SAMPLING)
        self._samples.append(xyz[:, self._random.integers(0, count, sample_size)])
        self._scratch.write(np.ascontiguousarray(records).view(np.uint8).data)

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and the highest coordinates of the points so far."""
        extremes = np.array(self._extremes or [np.zeros(3)]) * self._scales + self._offsets
        return np.array([extremes.min(axis=0), extremes.max(axis=0)])

    @property
    def cube(self) -> tuple[np.ndarray, float]:
        """The root's lowest corner and its side. No point lies on its faces."""
        low, high = self.bounds
        margin = np.abs(self._scales) / 2
        return low - margin, float((high - low + 2 * margin).max())

    def nodes(self) -> Iterator[tuple[Key, np.ndarray]]:
        """The nodes that hold points, level by level. The parent of each is among them. Call it once, after `add`.

        A node of more than PIECE_BYTES, as with millions of points in one spot, comes as several in a row with one key.
        """
        if not self._run_lengths:
            return
        keys, first_child = self._plan_nodes()
        segments = np.concatenate(list(self._sort_runs(first_child)))
        segments = segments[np.argsort(segments[:, 0], kind="stable")]
        for node_segments in _split_at_changes(segments, segments[:, 0]):
            piece_numbers = node_segments[:, 2].cumsum() * self._dtype.itemsize // PIECE_BYTES
            for piece in _split_at_changes(node_segments, piece_numbers):
                nodes, starts, counts = piece.T.tolist()
                yield keys[nodes[0]], self._read(starts, counts)

    def _positions(self, xyz: np.ndarray) -> np.ndarray:
        """(3, N) integer coordinates of records, as int64 cells of the deepest level."""
        corner, side = self.cube
        cells_per_unit = 2**_POSITION_BITS / side
        positions = xyz * (self._scales * cells_per_unit)[:, None]
        positions += ((self._offsets - corner) * cells_per_unit)[:, None]
        return positions.astype(np.int64)

    def _plan_nodes(self) -> tuple[list[Key], np.ndarray]:
        """The tree's shape, from the sample: each node's key, and the index of the first of its eight children or 0."""
        keys: list[Key] = [(0, 0, 0, 0)]
        samples = {0: self._positions(np.hstack(self._samples))}  # by node
        first_child = []
        for node, (level, x, y, z) in enumerate(keys):  # breadth first: the list grows in the loop
            inside = samples.pop(node)
            is_small = inside.shape[1] * _SAMPLING <= LEAF_POINTS
            if is_small or level == _DEEPEST_LEVEL or not np.ptp(inside, axis=1).any():
                first_child.append(0)
                continue
            first_child.append(len(keys))
            halves = (inside >> (_POSITION_BITS - level - 1)) & 1
            octants = [1, 2, 4] @ halves
            for octant in range(8):
                east, north, up = octant & 1, (octant >> 1) & 1, octant >> 2
                samples[len(keys)] = inside[:, octants == octant]
                keys.append((level + 1, 2 * x + east, 2 * y + north, 2 * z + up))
        return keys, np.array(first_child)

    def _sort_runs(self, first_child: np.ndarray) -> Iterator[np.ndarray]:
        """Sort each run by node, in the scratch file, and yield its segments: rows of node, first record and count."""
        record_bytes = self._dtype.itemsize
        taken = np.zeros((len(first_child) // 8, _BITMAP_BYTES), np.uint8)
        start = 0
        for length in self._run_lengths:
            records = self._read([start], [length])
            nodes = _assign_nodes(self._positions(_integer_xyz(records)), first_child, taken)
            narrow_nodes = nodes.astype(np.min_scalar_type(len(first_child)))  # numpy sorts narrow types faster
            order = np.argsort(narrow_nodes, kind="stable")
            sorted_records = records.view(f"V{record_bytes}").take(order)
            self._scratch.seek(start * record_bytes)
            self._scratch.write(sorted_records.view(np.uint8).data)

            counts = np.bincount(nodes)
            firsts = start + counts.cumsum() - counts
            present = np.flatnonzero(counts)
            yield np.column_stack([present, firsts[present], counts[present]])
            start += length

    def _read(self, starts: list[int], counts: list[int]) -> np.ndarray:
        """The records of these segments of the scratch file, as one array."""
        record_bytes = self._dtype.itemsize
        data = np.empty(sum(counts) * record_bytes, np.uint8)
        filled = 0
        for start, count in zip(starts, counts, strict=True):
            self._scratch.seek(start * record_bytes)
            filled += self._scratch.readinto(data[filled : filled + count * record_bytes])  # type: ignore[attr-defined]
        return data.view(self._dtype)


def _integer_xyz(records: np.ndarray) -> np.ndarray:
    return np.array([records[axis] for axis in "XYZ"])


def _split_at_changes(rows: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The runs of rows that have the same value in `groups`."""
    return np.split(rows, np.flatnonzero(np.diff(groups)) + 1)


@kernel
def _assign_nodes(positions: np.ndarray, first_child: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The node of each of (3, N) positions: the first on the way down that has its cell free, or else the leaf.

    `taken` holds a bitmap of cells for each node that has children, and is updated.
    """
    nodes = np.empty(positions.shape[1], np.int32)
    half_bit = _GRID_BITS - 1  # of a cell's coordinate: in which half of its node it lies
    for point in range(len(nodes)):
        node = 0
        shift = _DEEPEST_LEVEL
        while first_child[node]:
            x, y, z = positions[0, point] >> shift, positions[1, point] >> shift, positions[2, point] >> shift
            slab = z % GRID // _BITMAP_LAYERS
            layer = z % _BITMAP_LAYERS
            row = (y + _SLAB_SHIFT_Y * slab) % GRID
            column = (x + _SLAB_SHIFT_X * slab) % GRID
            cell = (layer * GRID + row) * GRID + column

            bitmap = first_child[node] // 8
            bit = np.uint8(1 << (cell % 8))
            if not taken[bitmap, cell // 8] & bit:
                taken[bitmap, cell // 8] |= bit
                break
            east, north, up = (x >> half_bit) & 1, (y >> half_bit) & 1, (z >> half_bit) & 1
            node = first_child[node] + east + 2 * north + 4 * up
            shift -= 1
        nodes[point] = node
    return nodes
