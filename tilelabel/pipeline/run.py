"""The one pipeline behind the command line, the Python API and the worker, for one tile or many.

The orders that it gives depend only on the answers that it gets. A crew that remembers those can resume a run by
starting it again.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from api_schemas.report import Stage
from tilelabel.blocks.block_store import with_neighbours
from tilelabel.blocks.tiling import BlockKey
from tilelabel.errors import BadFileError, TilelabelError
from tilelabel.formats.cloud import chunk_spans
from tilelabel.pipeline.executor import Executor
from tilelabel.pipeline.tasks import (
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
from tilelabel.survey.layout import Layout, halvings, regions


@dataclass
class _Open:
    """A tile whose points are on the shelf."""

    tiled: list[TileResult]
    sizes: Counter[BlockKey]
    unvoted: set[BlockKey]
    votes: list[TileVotes] = field(default_factory=list)
    infer_seconds: float = 0


class Run:
    """Inspects the tiles on construction. Unless `separately`, each takes its context from its neighbours."""

    def __init__(self, executor: Executor, tile_count: int, separately: bool = False) -> None:
        self._executor, self._shares = (
            executor,
            stage_shares(executor.context.passes, bool(executor.context.options.products)),
        )
        self._headers: dict[int, InspectResult] = {}
        self._open: dict[int, _Open] = {}
        self._files: set[str] = set()
        self.errors: dict[int, TilelabelError] = {}
        locate_by, share = None if separately or tile_count == 1 else "header", self._shares["inspect"] / tile_count
        self.layout = self._inspect([InspectTask(tile=n, locate_by=locate_by, share=share) for n in range(tile_count)])
        # Some writers leave the bounds of the file that they cut up, and a stray point stretches them.
        if doubtful := [n for n in self.layout.covering if getattr(self._headers[n].footprint, "is_stated", False)]:
            self.layout = self._inspect([InspectTask(tile=n, locate_by="points") for n in doubtful])
        for tile, other in self.layout.set_apart.items():
            note = f"it overlaps {self._headers[other].name} too much to be a neighbour, so it was labelled alone"
            self._headers[tile].warnings.append(note)

    def label(self, skipped: Collection[int] = ()) -> Iterator[tuple[int, StitchResult | TilelabelError]]:
        """Each tile's outcome, as it is written. `skipped` tiles serve only as context."""
        yield from list(self.errors.items())
        sequence = [tile for tile in self.layout.order if tile not in skipped]
        self._unwritten, self._total = set(sequence), sum(self._headers[tile].points for tile in sequence)
        for wave in self._waves(sequence):
            self._tile(near for tile in wave for near in self.layout.neighbours(tile))
            opened = [tile for tile in wave if tile in self._open]
            self._tile(near for tile in opened for near in self.layout.neighbours(tile, self._open[tile].unvoted))
            self._infer(opened)
            outcomes = self._stitch([tile for tile in wave if tile not in self.errors]) | self.errors
            yield from ((tile, outcomes[tile]) for tile in wave)
            self._close(wave)

    def label_one(self) -> StitchResult:
        ((_, outcome),) = self.label()
        if isinstance(outcome, TilelabelError):
            raise outcome
        return outcome

    def _inspect(self, tasks: list[InspectTask]) -> Layout:
        for task, result in zip(tasks, self._executor.run(tasks), strict=True):
            if isinstance(result, TilelabelError):
                self.errors[task.tile] = result
                self._headers.pop(task.tile, None)
            else:
                self._headers[task.tile] = result
        return Layout(self._headers, self._executor.context.card.preprocessing)

    def _waves(self, sequence: list[int]) -> Iterator[list[int]]:
        wave, points = [], 0
        for tile in sequence:
            wave.append(tile)
            if (points := points + self._headers[tile].points) >= self._executor.wave_points or tile == sequence[-1]:
                yield wave
                wave, points = [], 0

    def _share(self, stage: Stage, tile: int, part: float = 1) -> float:
        points = self._headers[tile].points * part if tile in self._unwritten else 0
        return self._shares[stage] * points / max(self._total, 1)

    def _tile(self, tiles: Iterable[int]) -> None:
        tasks = [
            each for tile in sorted(set(tiles) - self._open.keys() - self.errors.keys()) for each in self._runs(tile)
        ]
        tiled: dict[int, list[TileResult]] = defaultdict(list)
        for task, result in zip(tasks, self._executor.run(tasks), strict=True):
            if isinstance(result, TilelabelError):
                self.errors.setdefault(task.tile, result)
            else:
                tiled[task.tile].append(result)
                self._files.add(result.file)
        for tile, parts in tiled.items():
            header, sizes = self._headers[tile], sum((Counter(dict(part.sizes)) for part in parts), Counter[BlockKey]())
            if header.points and (blank := set(parts[0].blank).intersection(*(part.blank for part in parts))):
                cause = f"the {min(blank)} of {header.name} is zero at every point, and the model reads it"
                self.errors.setdefault(tile, BadFileError(cause))
            if tile not in self.errors:
                self._open[tile] = _Open(parts, sizes, set(sizes) if tile in self._unwritten else set())

    def _runs(self, tile: int) -> Iterator[TileTask]:
        """Of whole chunks."""
        header = self._headers[tile]
        starts = [span.start for span in chunk_spans(header.points)] or [0]
        count = min(2 ** halvings(header.points, self._executor.region_points), len(starts)) if header.can_seek else 1
        cuts = [*(starts[len(starts) * part // count] for part in range(count)), header.points]
        notes_coding, share = header.notes_coding and tile in self._unwritten, self._share("tile", tile, 1 / count)
        for start, stop in pairwise(cuts):
            yield TileTask(
                tile=tile, start=start, stop=stop, frame=header.frame, notes_coding=notes_coding, share=share
            )

    def _infer(self, wave: list[int]) -> None:
        """A block votes once, for all the tiles that reach into it."""
        groups: dict[int, dict[int, _Open]] = defaultdict(dict)
        for tile, state in sorted(self._open.items()):
            groups[self.layout.group(tile)][tile] = state
        tasks = [task for tiles in groups.values() for task in self._regions(tiles, wave)]
        for task, result in zip(tasks, self._executor.run(tasks), strict=True):
            loads = Counter[int]()
            for key, tiles in task.blocks:
                loads.update({tile: self._open[tile].sizes[key] for tile in tiles})
            if isinstance(result, TilelabelError):
                self.errors |= {tile: result for tile in loads if tile in wave}
                continue
            self._files.add(task.name)
            for tile, votes in sorted(result.votes.items()):
                self._open[tile].votes.append(votes)
                self._open[tile].unvoted.difference_update(key for key, _ in task.blocks)
                self._open[tile].infer_seconds += result.seconds * loads[tile] / loads.total()

    def _regions(self, tiles: dict[int, _Open], wave: list[int]) -> Iterator[InferTask]:
        due = {key for tile in wave if tile in tiles for key in tiles[tile].unvoted}
        waiting, work, shares = defaultdict(list), Counter[BlockKey](), defaultdict[BlockKey, float](float)
        for tile, state in tiles.items():
            for key in sorted(due.intersection(state.sizes)):
                work[key] += state.sizes[key] * self._executor.context.passes
            total = state.sizes.total()
            for key in due & state.unvoted:
                waiting[key].append(tile)
                shares[key] += self._share("infer", tile, state.sizes[key] / total)
        settings = self._executor.context.card.preprocessing
        with_halos = self._executor.region_points * (1 + 2 * settings.halo / settings.block_size) ** 2
        for keys in regions(work, with_halos) if due else ():
            around = with_neighbours(keys)
            context = [
                (tile, part.file, part.pieces)
                for tile, state in tiles.items()
                for part in state.tiled
                if any(key in around for key, _ in part.sizes)
            ]
            yield InferTask(
                blocks=[(key, waiting[key]) for key in keys], context=context, share=sum(map(shares.__getitem__, keys))
            )

    def _stitch(self, tiles: list[int]) -> dict[int, StitchResult | TilelabelError]:
        tasks = []
        for tile in tiles:
            header, state = self._headers[tile], self._open[tile]
            reading = sum(part.seconds for part in state.tiled)
            seconds: dict[Stage, float] = {"inspect": header.seconds, "tile": reading, "infer": state.infer_seconds}
            parts = {"header": header, "tiled": state.tiled, "votes": state.votes, "seconds": seconds}
            tasks.append(StitchTask.model_validate({"tile": tile, "share": self._share("stitch", tile), **parts}))
        outcomes = dict(zip(tiles, self._executor.run(tasks), strict=True))
        for outcome in outcomes.values():
            if isinstance(outcome, StitchResult):
                seconds = outcome.report.seconds | {"stitch": outcome.seconds}
                outcome.report.seconds = {stage: round(spent, 3) for stage, spent in seconds.items()}
        return outcomes

    def _close(self, wave: list[int]) -> None:
        """Free the shelf of all that no unwritten tile needs."""
        self._unwritten.difference_update(wave)
        for tile in set(wave) & self._open.keys():
            self._open[tile].votes, self._open[tile].unvoted = [], set()
        for tile in list(self._open):
            if self._unwritten.isdisjoint(self.layout.neighbours(tile)):
                del self._open[tile]
        needed = {part.file for state in self._open.values() for part in state.tiled}
        needed |= {votes.file for state in self._open.values() for votes in state.votes}
        self._executor.context.scratch.discard(sorted(self._files - needed))
        self._files = needed
