"""Blocks put together from their pieces, each with its wide context."""

import io
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.subsampling import Subsample, choose_subsample, subsample_rows
from tilelabel.blocks.tiling import BlockKey, block_sizes, split_into_blocks
from tilelabel.geometry.cell_rasters import LOWEST, CellRasterBuilder
from tilelabel.geometry.low_noise import LowNoiseFilter
from tilelabel.geometry.sight_lines import REACH
from tilelabel.geometry.voxels import MM_PER_METRE
from tilelabel.geometry.wide_context import CELLS_PER_BLOCK, WideContext, describe_wide_context
from tilelabel.runtime.scratch import Reader

MAX_BLOCK_POINTS = 6_000_000  # halo included: 113 per m² for the default model. A block with more is subsampled
STREAMED_POINTS = 250_000
CACHED_RASTERS = 2048  # 52 MB: three rows of blocks in a tile 130 km long
TILE_SHIFT = 32  # bits of a point's index that hold its place in its file

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # xyz, indices, which rise, and readings


@dataclass
class Block:
    """The points of one grid square and its halo, in file order."""

    key: BlockKey
    point_count: int
    xyz: np.ndarray  # (N, 3) int32 mm; x and y from the square's south-west corner
    indices: np.ndarray  # (N,) int64: the tile's number << TILE_SHIFT | the place in its file
    readings: np.ndarray  # (N,) as `pack_readings` makes them
    wide_context: WideContext
    dense: np.ndarray  # (3, 3) bool: whether this block and those around it exceed MAX_BLOCK_POINTS
    # If it is dense, the points above are a subsample, and this gives all indices of the square with their rows in it.
    all_points: Iterator[tuple[np.ndarray, np.ndarray]] | None = None


class _Square(NamedTuple):
    """What a block's neighbours need to know of its square."""

    rasters: np.ndarray  # a stack of cell rasters
    noise: np.ndarray  # the indices that the low noise filter took out


_EMPTY_SQUARE = _Square(CellRasterBuilder(1, CELLS_PER_BLOCK, CELLS_PER_BLOCK).rasters(), np.empty(0, np.int64))


def in_square(xyz: np.ndarray, size: int) -> np.ndarray:
    """Mask of a block's points that are not its halo."""
    return (np.minimum(xyz[:, 0], xyz[:, 1]) >= 0) & (np.maximum(xyz[:, 0], xyz[:, 1]) < size)


def with_neighbours(keys: Iterable[BlockKey]) -> set[BlockKey]:
    return {(x + east, y + north) for x, y in keys for east in (-1, 0, 1) for north in (-1, 0, 1)}


def rows_of_tile(indices: np.ndarray, tile: int) -> slice:
    """The part of rising indices that belongs to one tile."""
    start, stop = np.searchsorted(indices, [tile << TILE_SHIFT, (tile + 1) << TILE_SHIFT])
    return slice(start, stop)


def _without(unwanted: np.ndarray, rows: Rows) -> Rows:
    xyz, indices, readings = rows
    places = np.searchsorted(indices, unwanted)
    places = places[indices.take(places, mode="clip") == unwanted]
    if not len(places):
        return rows
    kept = np.delete(np.arange(len(indices)), places)
    return xyz.take(kept, axis=0), indices.take(kept), readings.take(kept)


class BlockStore:
    """Blocks in scratch files, so that memory follows the size of a block and not of the input.

    With the low noise filter, blocks come without the points that it finds, which `low_noise` gives instead.
    """

    def __init__(self, settings: Preprocessing, has_noise_class: bool = False) -> None:
        self._size = round(settings.block_size * MM_PER_METRE)
        self._files: list[tuple[Reader, int]] = []  # each with its tile
        # File, rows and three offsets, packed: a shuffled file has a piece for every block in every chunk.
        self._pieces: dict[BlockKey, array[int]] = defaultdict(lambda: array("q"))
        self._sizes: Counter[BlockKey] = Counter()
        self._readings = np.dtype(np.int64 if settings.channels else np.uint8)
        self._filters_noise = has_noise_class and settings.low_noise_filter
        self._square = lru_cache(CACHED_RASTERS)(self._read_square)

    @classmethod
    def of(
        cls, metres: np.ndarray, readings: np.ndarray, settings: Preprocessing, has_noise_class: bool = False
    ) -> "BlockStore":
        """The blocks of (3, N) points, in memory."""

        def read(offset: int, array: np.ndarray) -> None:
            array.data.cast("B")[:] = scratch.getbuffer()[offset : offset + array.nbytes]

        scratch = io.BytesIO()
        pieces = split_into_blocks(scratch, settings, metres, readings, np.ones(len(readings), bool), 0)
        store = cls(settings, has_noise_class)
        store.add(pieces, read, 0)
        return store

    def add(self, pieces: np.ndarray, read: Reader, tile: int) -> None:
        """Tiles must come in the order of their numbers, and a tile's files in that of its points."""
        columns = [pieces[field].tolist() for field in ("block", "rows", "offsets")]
        for (x, y), rows, offsets in zip(*columns, strict=True):
            self._pieces[x, y].extend((len(self._files), rows, *offsets))
        self._sizes.update(block_sizes(pieces))
        self._files.append((read, tile))

    def sizes(self) -> dict[BlockKey, int]:
        """Points in each block, sorted by x and then y: an order that keeps few overlaps waiting for votes."""
        return dict(sorted(self._sizes.items()))

    def load(self, key: BlockKey) -> Block:
        x, y = key
        around = [(x + east, y + north) for east in (-1, 0, 1) for north in (-1, 0, 1)]
        squares = [self._square(each) for each in around]
        wide_context = self._wide_context(squares)
        dense = np.reshape([self._sizes[each] > MAX_BLOCK_POINTS for each in around], (3, 3))
        # Each square filters its own points, so that blocks agree where they overlap.
        noise = np.concatenate([square.noise for square in squares])

        def read(at_once: int) -> Iterator[Rows]:
            return (_without(noise, rows) for rows in self._read(key, at_once))

        if not dense[1, 1]:
            xyz, indices, readings = next(read(MAX_BLOCK_POINTS))
            return Block(key, self._sizes[key], xyz, indices, readings, wide_context, dense)

        def read_points() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return ((xyz, readings) for xyz, _, readings in read(STREAMED_POINTS))

        chosen = choose_subsample(read_points, MAX_BLOCK_POINTS, self._readings)
        indices = np.arange(len(chosen.xyz))
        all_points = self._all_points(read(STREAMED_POINTS), chosen)
        return Block(key, self._sizes[key], chosen.xyz, indices, chosen.readings, wide_context, dense, all_points)

    def low_noise(self, key: BlockKey) -> np.ndarray:
        """Indices of the points that the filter took out of the block's square."""
        return self._square(key).noise

    def _wide_context(self, squares: list[_Square]) -> WideContext:
        """Of the block in the middle of 3 x 3 squares."""
        rasters = [square.rasters for square in squares]
        cell = self._size / CELLS_PER_BLOCK
        corner = (REACH - CELLS_PER_BLOCK) * cell
        return describe_wide_context(np.block([rasters[:3], rasters[3:6], rasters[6:]]), cell, (corner, corner))

    def _all_points(self, parts: Iterator[Rows], chosen: Subsample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for xyz, indices, _ in parts:
            own = np.flatnonzero(in_square(xyz, self._size))
            yield indices[own], subsample_rows(chosen, xyz.take(own, axis=0))

    def _read_square(self, key: BlockKey) -> _Square:
        if key not in self._sizes:
            return _EMPTY_SQUARE
        builder = CellRasterBuilder(self._size / CELLS_PER_BLOCK, CELLS_PER_BLOCK, CELLS_PER_BLOCK)
        noise_filter = LowNoiseFilter(self._size, CELLS_PER_BLOCK) if self._filters_noise else None
        for xyz, indices, _ in self._read(key, STREAMED_POINTS):
            builder.add(xyz)
            if noise_filter:
                noise_filter.add(xyz, indices)
        rasters = builder.rasters()
        noise = _EMPTY_SQUARE.noise
        if noise_filter:
            noise, rasters[LOWEST] = noise_filter.find()
        return _Square(rasters, noise)

    def _read(self, key: BlockKey, at_once: int) -> Iterator[Rows]:
        """The block's points, in parts of about `at_once` points."""
        pieces = np.array(self._pieces.get(key, ()), np.int64).reshape(-1, 5)
        part_of_piece = (pieces[:, 1].cumsum() - 1) // at_once
        for part in np.unique(part_of_piece):
            yield self._read_pieces(pieces[part_of_piece == part])

    def _read_pieces(self, pieces: np.ndarray) -> Rows:
        total = pieces[:, 1].sum()
        xyz = np.empty((total, 3), np.int32)
        indices = np.empty(total, np.int64)
        readings = np.empty(total, self._readings)
        start = 0
        for file, count, xyz_offset, places_offset, readings_offset in pieces.tolist():
            read, tile = self._files[file]
            rows = slice(start, start + count)
            places = np.empty(count, np.uint32)
            read(xyz_offset, xyz[rows])
            read(places_offset, places)
            read(readings_offset, readings[rows])
            np.add(places, np.int64(tile << TILE_SHIFT), out=indices[rows])
            start += count
        return xyz, indices, readings
