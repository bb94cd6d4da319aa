"""The one pipeline behind the command line, the Python API and the worker, for one tile or many."""

from collections.abc import Callable, Iterator

from tilelabel.errors import TilelabelError
from tilelabel.pipeline.executor import Executor
from tilelabel.pipeline.scheduler import Outcome, Scheduler
from tilelabel.pipeline.tasks import StitchResult


class Run:
    """The labelling of tiles, which go by number. Unless `separately`, each takes context from its neighbours."""

    def __init__(self, executor: Executor, tile_count: int, separately: bool = False) -> None:
        self._executor = executor
        self.scheduler = Scheduler(executor, tile_count, separately)

    def label(
        self, earlier_result: Callable[[int], StitchResult | None] = lambda tile: None
    ) -> Iterator[tuple[int, Outcome]]:
        """Each tile's number and outcome, as soon as it is known.

        If `earlier_result` gives a result for a tile's number, that is its outcome, and it is not labelled again.
        Its points are still read if a neighbour needs them.
        """
        scheduler = self.scheduler
        execute = self._executor.run

        # 1. Inspect: check each tile's header, and find its units and where it lies.
        inspect_tasks = scheduler.inspect_tasks()
        scheduler.record_headers(inspect_tasks, execute(inspect_tasks))
        inspect_tasks = scheduler.inspect_tasks_for_doubtful_bounds()
        scheduler.record_headers(inspect_tasks, execute(inspect_tasks))
        yield from scheduler.choose_tiles(earlier_result)

        # A wave is a few tiles that lie together, so that scratch space does not grow with the survey.
        for wave in scheduler.waves():
            # 2. Tile: sort the points of the wave and its neighbours into blocks, in scratch files.
            tile_tasks = scheduler.tile_tasks(wave)
            scheduler.record_blocks(tile_tasks, execute(tile_tasks))
            tile_tasks = scheduler.tile_tasks_for_missed_neighbours(wave)
            scheduler.record_blocks(tile_tasks, execute(tile_tasks))

            # 3. Infer: run the network on the blocks, which gives votes for each point.
            infer_tasks = scheduler.infer_tasks(wave)
            scheduler.record_votes(wave, infer_tasks, execute(infer_tasks))

            # 4. Stitch: turn each tile's votes into classes, and write its result and products.
            stitch_tasks = scheduler.stitch_tasks(wave)
            yield from scheduler.outcomes(wave, stitch_tasks, execute(stitch_tasks))
            scheduler.free_scratch(wave)

    def label_one(self) -> StitchResult:
        """The result of a run with one tile. If that fails, its error is raised."""
        outcomes = dict(self.label())
        outcome = outcomes[0]  # the number of the only tile
        if isinstance(outcome, TilelabelError):
            raise outcome
        return outcome
