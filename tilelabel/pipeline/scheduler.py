"""Which tasks a run needs next: its waves, its open tiles, each task's share of the progress, and its scratch files.

The tasks depend only on the results of earlier ones. So an executor that stores results can resume a run by starting
it again, as long as the tasks come out the same to the last digit.

- A *wave* is a few tiles that lie together, and go through the stages together.
- A tile is *open* while its points are in scratch files, sorted into blocks: from when it or a neighbour is due, until
  it and all its neighbours are written.
- A *part* is a run of a tile's points, in file order, that one task sorts into one scratch file.
- A *piece* is a run of one block's points in such a file.
- A *region* is the set of blocks that one task runs the network on.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from api_schemas.report import Stage
from tilelabel.blocks.block_store import with_neighbours
from tilelabel.blocks.tiling import BlockKey
from tilelabel.errors import BadFileError, TilelabelError
from tilelabel.formats.cloud import chunk_spans
from tilelabel.pipeline.executor import Executor
from tilelabel.pipeline.tasks import (
    InferResult,
    InferTask,
    InspectResult,
    InspectTask,
    StitchResult,
    StitchTask,
    TileResult,
    TileTask,
    TileVotes,
)
from tilelabel.runtime.progress import stage_shares
from tilelabel.runtime.scratch import Span
from tilelabel.survey.layout import Layout, halvings, regions

Outcome = StitchResult | TilelabelError  # of a tile
_SECONDS_DECIMALS = 3  # in a report


@dataclass
class _OpenTile:
    """A tile whose points are in scratch files."""

    parts: list[TileResult]
    block_sizes: Counter[BlockKey]  # its points in each block, with the halo
    pending_blocks: set[BlockKey]  # those whose votes it still needs
    votes: list[TileVotes] = field(default_factory=list)
    infer_seconds: float = 0


class Scheduler:
    """The state of a run. For each stage, one method makes the tasks and another takes in their results."""

    layout: Layout  # once the tiles are inspected

    def __init__(self, executor: Executor, tile_count: int, separately: bool) -> None:
        self._context = executor.context
        self._region_points = executor.region_points
        self._wave_points = executor.wave_points
        self._tile_count = tile_count
        self._separately = separately
        self._stage_shares = stage_shares(self._context.passes, has_products=bool(self._context.options.products))
        self._headers: dict[int, InspectResult] = {}
        self._open: dict[int, _OpenTile] = {}
        self._unwritten: set[int] = set()
        self._total_points = 0  # of the tiles to write
        self._scratch_files: set[str] = set()
        self.errors: dict[int, TilelabelError] = {}
        # Tiles with a neighbour that their bounds do not show, since one of the two has points outside its bounds.
        self.with_hidden_neighbours: set[int] = set()

    # Inspect

    def inspect_tasks(self) -> list[InspectTask]:
        needs_positions = self._tile_count > 1 and not self._separately
        share = self._stage_shares["inspect"] / self._tile_count
        return [
            InspectTask(tile=tile, locate_by="header" if needs_positions else None, share=share)
            for tile in range(self._tile_count)
        ]

    def inspect_tasks_for_doubtful_bounds(self) -> list[InspectTask]:
        """Tiles that cover others by their headers are located again, by their points.

        Some writers leave the bounds of the file that they cut up, and a stray point stretches them.
        """
        tasks = []
        for tile in self.layout.covering:
            footprint = self._headers[tile].footprint
            if footprint and footprint.is_stated:
                tasks.append(InspectTask(tile=tile, locate_by="points"))
        return tasks

    def record_headers(self, tasks: list[InspectTask], results: list[InspectResult | TilelabelError]) -> None:
        for task, result in zip(tasks, results, strict=True):
            if isinstance(result, TilelabelError):
                self.errors[task.tile] = result
                self._headers.pop(task.tile, None)
            else:
                self._headers[task.tile] = result
        if tasks:
            self.layout = Layout(self._headers, self._context.card.preprocessing)

    # Waves

    def choose_tiles(self, earlier_result: Callable[[int], StitchResult | None]) -> Iterator[tuple[int, Outcome]]:
        """Settle which tiles are to be written, and yield the outcomes of the others: up to date, or failed."""
        for tile, other in self.layout.set_apart.items():
            warning = f"it overlaps {self._headers[other].name} too much to be a neighbour, so it was labelled alone"
            self._headers[tile].warnings.append(warning)
        for tile in self.layout.order:
            result = earlier_result(tile)
            if result:
                yield tile, result
            else:
                self._unwritten.add(tile)
                self._total_points += self._headers[tile].points
        yield from self.errors.items()

    def waves(self) -> list[list[int]]:
        """The tiles to write, in the layout's order, in groups of about the executor's `wave_points`."""
        waves = []
        wave = []
        points = 0
        for tile in self.layout.order:
            if tile not in self._unwritten:
                continue
            wave.append(tile)
            points += self._headers[tile].points
            if points >= self._wave_points:
                waves.append(wave)
                wave = []
                points = 0
        if wave:
            waves.append(wave)
        return waves

    def free_scratch(self, wave: list[int]) -> None:
        """After a wave, close the tiles and delete the files that no unwritten tile needs."""
        self._unwritten.difference_update(wave)
        for tile in self._open_tiles_of(wave):
            self._open[tile].votes = []
            self._open[tile].pending_blocks = set()
        for tile in list(self._open):
            if self._unwritten.isdisjoint(self.layout.neighbours(tile)):
                del self._open[tile]
        needed: set[str] = set()
        for open_tile in self._open.values():
            needed.update(part.file for part in open_tile.parts)
            needed.update(votes.file for votes in open_tile.votes)
        self._context.scratch.discard(sorted(self._scratch_files - needed))
        self._scratch_files = needed

    def _open_tiles_of(self, wave: list[int]) -> list[int]:
        return [tile for tile in wave if tile in self._open]

    def _progress_share(self, stage: Stage, tile: int, fraction: float = 1) -> float:
        """The percentage of the run for one stage of a `fraction` of a tile. A tile that is only context has none."""
        points = self._headers[tile].points * fraction if tile in self._unwritten else 0
        return self._stage_shares[stage] * points / max(self._total_points, 1)

    # Tile

    def tile_tasks(self, wave: list[int]) -> list[TileTask]:
        """For the wave's tiles, and those that are their neighbours by their bounds."""
        tiles: set[int] = set()
        for tile in wave:
            tiles.update(self.layout.neighbours(tile))
        return self._tasks_to_open(tiles)

    def tile_tasks_for_missed_neighbours(self, wave: list[int]) -> list[TileTask]:
        """For neighbours that show only from a tile's blocks, as when it has points outside its bounds."""
        tiles: set[int] = set()
        for tile in self._open_tiles_of(wave):
            tiles.update(self.layout.neighbours(tile, self._open[tile].pending_blocks))
        return self._tasks_to_open(tiles)

    def record_blocks(self, tasks: list[TileTask], results: list[TileResult | TilelabelError]) -> None:
        parts_by_tile: dict[int, list[TileResult]] = defaultdict(list)
        for task, result in zip(tasks, results, strict=True):
            if isinstance(result, TilelabelError):
                self.errors.setdefault(task.tile, result)
            else:
                parts_by_tile[task.tile].append(result)
                self._scratch_files.add(result.file)
        for tile, parts in parts_by_tile.items():
            if tile not in self.errors:
                self._open_tile(tile, parts)

    def _tasks_to_open(self, tiles: set[int]) -> list[TileTask]:
        tasks: list[TileTask] = []
        for tile in sorted(tiles - self._open.keys() - self.errors.keys()):
            tasks += self._split_tile(tile)
        return tasks

    def _split_tile(self, tile: int) -> Iterator[TileTask]:
        """A task for each part of a tile. The parts are whole chunks, of at most about `region_points`."""
        header = self._headers[tile]
        chunk_starts = [span.start for span in chunk_spans(header.points)] or [0]
        chunk_count = len(chunk_starts)
        part_count = 1
        if header.can_seek:
            wanted_parts = 2 ** halvings(header.points, self._region_points)
            part_count = min(wanted_parts, chunk_count)
        first_chunks = [chunk_count * part // part_count for part in range(part_count)]  # evenly spaced
        part_starts = [chunk_starts[chunk] for chunk in first_chunks]

        # Coding bits let a LAZ writer encode the classes without decoding the points again. A tile that only gives
        # its neighbours context is not written, and needs none.
        needs_coding_bits = header.needs_coding_bits and tile in self._unwritten
        for start, stop in pairwise([*part_starts, header.points]):
            yield TileTask(
                tile=tile,
                start=start,
                stop=stop,
                frame=header.frame,
                needs_coding_bits=needs_coding_bits,
                share=self._progress_share("tile", tile, 1 / part_count),
            )

    def _open_tile(self, tile: int, parts: list[TileResult]) -> None:
        header = self._headers[tile]
        all_zero_attributes = set(parts[0].blank)  # colour or intensity, if it is zero in every part
        block_sizes = Counter[BlockKey]()
        for part in parts:
            all_zero_attributes.intersection_update(part.blank)
            block_sizes += Counter(dict(part.sizes))
        if header.points and all_zero_attributes:
            cause = f"the {min(all_zero_attributes)} of {header.name} is zero at every point, and the model reads it"
            self.errors[tile] = BadFileError(cause)
            return
        pending_blocks = set(block_sizes) if tile in self._unwritten else set()
        self._open[tile] = _OpenTile(parts, block_sizes, pending_blocks)
        hidden_neighbours = set(self.layout.neighbours(tile, block_sizes)) - set(self.layout.neighbours(tile))
        if hidden_neighbours:
            self.with_hidden_neighbours |= {tile, *hidden_neighbours}

    # Infer

    def infer_tasks(self, wave: list[int]) -> list[InferTask]:
        """For the blocks that the wave still needs. A block is inferred once, for all the tiles with points in it."""
        groups: dict[int, dict[int, _OpenTile]] = defaultdict(dict)
        for tile in sorted(self._open):
            groups[self.layout.group(tile)][tile] = self._open[tile]
        tasks: list[InferTask] = []
        for group in groups.values():
            tasks += self._split_into_regions(group, wave)
        return tasks

    def record_votes(
        self, wave: list[int], tasks: list[InferTask], results: list[InferResult | TilelabelError]
    ) -> None:
        for task, result in zip(tasks, results, strict=True):
            points_by_tile = Counter[int]()
            for block, tiles in task.blocks:
                for tile in tiles:
                    points_by_tile[tile] += self._open[tile].block_sizes[block]
            if isinstance(result, TilelabelError):
                self.errors |= {tile: result for tile in points_by_tile if tile in wave}
                continue
            self._scratch_files.add(task.name)
            for tile in sorted(result.votes):
                open_tile = self._open[tile]
                open_tile.votes.append(result.votes[tile])
                open_tile.pending_blocks.difference_update(block for block, _ in task.blocks)
                open_tile.infer_seconds += result.seconds * points_by_tile[tile] / points_by_tile.total()

    def _split_into_regions(self, group: dict[int, _OpenTile], wave: list[int]) -> Iterator[InferTask]:
        """A task for each region: a compact set of blocks. The tiles of a `group` share one grid of blocks."""
        due_blocks: set[BlockKey] = set()
        for tile in wave:
            if tile in group:
                due_blocks |= group[tile].pending_blocks
        if not due_blocks:
            return

        work = Counter[BlockKey]()  # points times passes
        waiting_tiles: dict[BlockKey, list[int]] = defaultdict(list)
        shares: dict[BlockKey, float] = defaultdict(float)
        for tile, open_tile in group.items():
            sizes = open_tile.block_sizes
            total_size = sizes.total()
            for block in sorted(due_blocks.intersection(sizes)):
                work[block] += sizes[block] * self._context.passes
                if block in open_tile.pending_blocks:
                    waiting_tiles[block].append(tile)
                    shares[block] += self._progress_share("infer", tile, sizes[block] / total_size)

        settings = self._context.card.preprocessing
        growth_by_halo = (1 + 2 * settings.halo / settings.block_size) ** 2
        for region in regions(work, self._region_points * growth_by_halo):
            yield InferTask(
                blocks=[(block, waiting_tiles[block]) for block in region],
                parts_around=_parts_around(region, group),
                share=sum(shares[block] for block in region),
            )

    # Stitch

    def stitch_tasks(self, wave: list[int]) -> list[StitchTask]:
        return [self._stitch_task(tile) for tile in wave if tile not in self.errors]

    def outcomes(self, wave: list[int], tasks: list[StitchTask], results: list[Outcome]) -> list[tuple[int, Outcome]]:
        """The outcome of each tile of the wave, with every stage's seconds in its report."""
        outcomes: dict[int, Outcome] = dict(self.errors)
        for task, result in zip(tasks, results, strict=True):
            outcomes[task.tile] = result
            if isinstance(result, StitchResult):
                seconds = result.report.seconds
                seconds["stitch"] = result.seconds
                result.report.seconds = {stage: round(spent, _SECONDS_DECIMALS) for stage, spent in seconds.items()}
        return [(tile, outcomes[tile]) for tile in wave]

    def _stitch_task(self, tile: int) -> StitchTask:
        header = self._headers[tile]
        open_tile = self._open[tile]
        return StitchTask(
            tile=tile,
            header=header,
            tiled=open_tile.parts,
            votes=open_tile.votes,
            seconds={
                "inspect": header.seconds,
                "tile": sum(part.seconds for part in open_tile.parts),
                "infer": open_tile.infer_seconds,
            },
            share=self._progress_share("stitch", tile),
        )


def _parts_around(region: list[BlockKey], group: dict[int, _OpenTile]) -> list[tuple[int, str, Span]]:
    """The tile, scratch file and table of pieces of each part that has points in or next to the region."""
    blocks = with_neighbours(region)
    parts = []
    for tile, open_tile in group.items():
        for part in open_tile.parts:
            if any(block in blocks for block, _ in part.sizes):
                parts.append((tile, part.file, part.pieces))
    return parts
