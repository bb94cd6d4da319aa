"""Blocks put together from their pieces, each with its surroundings."""

import io
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from api_schemas.model_card import Preprocessing
from tilelabel.blocks.subsampling import Subsample, choose_subsample, subsample_rows
from tilelabel.blocks.tiling import PIECE, BlockKey, block_sizes, split_into_blocks
from tilelabel.geometry.low_noise import Bottom, Survey
from tilelabel.geometry.voxels import MM_PER_METRE
from tilelabel.geometry.wide_context import CELLS_PER_BLOCK, REACH, WideContext, describe_wide_context
from tilelabel.runtime.scratch import Reader

MAX_BLOCK_POINTS = 6_000_000  # halo included: 113 per m² for the default model. A block with more is crowded
STREAMED_POINTS = 250_000
CACHED_RASTERS = 2048  # 13 MB: three rows of blocks in a tile 130 km long
TILE_SHIFT = 32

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
    dense: np.ndarray  # (3, 3) bool: this block and those around it
    # If it is crowded, the points above are stand-ins, and this gives the square's indices with their stand-ins' rows.
    all_points: Iterator[tuple[np.ndarray, np.ndarray]] | None = None


def in_square(xyz: np.ndarray, size: int) -> np.ndarray:
    """Mask of a block's points that are not its halo."""
    return (np.minimum(xyz[:, 0], xyz[:, 1]) >= 0) & (np.maximum(xyz[:, 0], xyz[:, 1]) < size)


def with_neighbours(keys: Iterable[BlockKey]) -> set[BlockKey]:
    return {(x + east, y + north) for x, y in keys for east in (-1, 0, 1) for north in (-1, 0, 1)}


def rows_of_tile(indices: np.ndarray, tile: int) -> slice:
    return slice(*np.searchsorted(indices, [tile << TILE_SHIFT, tile + 1 << TILE_SHIFT]))


def _without(unwanted: np.ndarray, rows: Rows) -> Rows:
    xyz, indices, readings = rows
    places = np.searchsorted(indices, unwanted)
    if not len(places := places[indices.take(places, mode="clip") == unwanted]):
        return rows
    kept = np.delete(np.arange(len(indices)), places)
    return xyz.take(kept, axis=0), indices.take(kept), readings.take(kept)


class BlockStore:
    """Blocks in scratch files, so that memory follows the size of a block and not of the input.

    If it `finds_noise`, blocks come without the echoes from below the ground, which `low_noise` gives instead.
    """

    def __init__(self, settings: Preprocessing, finds_noise: bool = False) -> None:
        self._size = round(settings.block_size * MM_PER_METRE)
        self._files: list[tuple[Reader, int]] = []  # each with its tile
        # File, rows and three offsets, packed: a shuffled file has a piece for every block in every chunk.
        self._pieces: dict[BlockKey, array[int]] = defaultdict(lambda: array("q"))
        self._sizes: Counter[BlockKey] = Counter()
        self._readings = np.dtype(np.int64 if settings.channels else np.uint8)
        self._finds_noise, self._survey = finds_noise, lru_cache(CACHED_RASTERS)(self._survey_square)

    @classmethod
    def of(
        cls, metres: np.ndarray, readings: np.ndarray, settings: Preprocessing, finds_noise: bool = False
    ) -> "BlockStore":
        """The blocks of (3, N) points, in memory."""

        def read(offset: int, array: np.ndarray) -> None:
            array.data.cast("B")[:] = scratch.getbuffer()[offset : offset + array.nbytes]

        store, scratch = cls(settings, finds_noise), io.BytesIO()
        store.add(split_into_blocks(scratch, settings, metres, readings, np.ones(len(readings), bool), 0), read, 0)
        return store

    def add(self, pieces: np.ndarray, read: Reader, tile: int) -> None:
        """Tiles must come in the order of their numbers, and a tile's files in that of its points."""
        for (x, y), rows, offsets in zip(*(pieces[field].tolist() for field in PIECE.names or ()), strict=True):
            self._pieces[x, y].extend((len(self._files), rows, *offsets))
        self._sizes.update(block_sizes(pieces))
        self._files.append((read, tile))

    def sizes(self) -> dict[BlockKey, int]:
        """Points in each block, sorted by x and then y: an order that keeps few seams open."""
        return dict(sorted(self._sizes.items()))

    def load(self, key: BlockKey) -> Block:
        (x, y), cell = key, self._size / CELLS_PER_BLOCK
        around = [[(x + east, y + north) for north in (-1, 0, 1)] for east in (-1, 0, 1)]
        corner = (REACH - CELLS_PER_BLOCK) * cell
        surveys = [list(map(self._survey, row)) for row in around]
        lowest = np.block([[survey.lowest for survey in row] for row in surveys])
        wide_context = describe_wide_context(lowest, cell, (corner, corner))
        # Each square judges its own points, so that blocks agree where they overlap.
        noise = np.concatenate([survey.noise for row in surveys for survey in row])
        dense = np.array([[self._sizes[each] > MAX_BLOCK_POINTS for each in row] for row in around])

        def read(at_once: int) -> Iterator[Rows]:
            return (_without(noise, rows) for rows in self._read(key, at_once))

        if not dense[1, 1]:
            return Block(key, self._sizes[key], *next(read(MAX_BLOCK_POINTS)), wide_context, dense)
        chosen = choose_subsample(
            lambda: (rows[::2] for rows in read(STREAMED_POINTS)), MAX_BLOCK_POINTS, self._readings
        )
        indices, all_points = np.arange(len(chosen.xyz)), self._all_points(read(STREAMED_POINTS), chosen)
        return Block(key, self._sizes[key], chosen.xyz, indices, chosen.readings, wide_context, dense, all_points)

    def low_noise(self, key: BlockKey) -> np.ndarray:
        """Indices of points in the block's square."""
        return self._survey(key).noise

    def _all_points(self, parts: Iterator[Rows], chosen: Subsample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for xyz, indices, _ in parts:
            own = np.flatnonzero(in_square(xyz, self._size))
            yield indices[own], subsample_rows(chosen, xyz.take(own, axis=0))

    def _survey_square(self, key: BlockKey) -> Survey:
        bottom = Bottom(self._size, CELLS_PER_BLOCK)
        for xyz, indices, _ in self._read(key, STREAMED_POINTS):
            bottom.add(xyz, indices)
        return bottom.survey(self._finds_noise and key in self._sizes)

    def _read(self, key: BlockKey, at_once: int) -> Iterator[Rows]:
        """The block's points, in parts of about `at_once` points."""
        pieces = np.array(self._pieces.get(key, ()), np.int64).reshape(-1, 5)
        part_of_piece = (pieces[:, 1].cumsum() - 1) // at_once
        for part in np.unique(part_of_piece):
            own = pieces[part_of_piece == part]
            total, row = own[:, 1].sum(), 0
            xyz, indices, readings = (
                np.empty((total, 3), np.int32),
                np.empty(total, int),
                np.empty(total, self._readings),
            )
            for file, count, *offsets in own.tolist():
                (read, tile), rows, places = self._files[file], slice(row, row + count), np.empty(count, np.uint32)
                for offset, column in zip(offsets, (xyz[rows], places, readings[rows]), strict=True):
                    read(offset, column)
                np.add(places, np.int64(tile << TILE_SHIFT), out=indices[rows])
                row += count
            yield xyz, indices, readings
