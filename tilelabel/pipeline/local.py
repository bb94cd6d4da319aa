"""Runs that this process does alone."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from api_schemas.options import LabelOptions
from api_schemas.report import Report
from tilelabel.formats.cloud import PointCloud
from tilelabel.inference.bundle import Bundle
from tilelabel.pipeline.context import RunContext, Tile
from tilelabel.pipeline.executor import LocalExecutor
from tilelabel.pipeline.run import Run
from tilelabel.products.array_outputs import LabelArrays
from tilelabel.runtime.progress import OnProgress
from tilelabel.runtime.resources import Resources
from tilelabel.runtime.scratch import LocalScratchStore


@contextmanager
def local_executor(
    open_tile: Callable[[int], Tile],
    bundles: list[Bundle],
    options: LabelOptions,
    on_progress: OnProgress | None = None,
    resources: Resources | None = None,
) -> Iterator[LocalExecutor]:
    """An executor whose scratch files last until the block ends."""
    with closing(LocalScratchStore()) as scratch:
        context = RunContext(open_tile, scratch, bundles, options, resources or Resources.from_environment())
        yield LocalExecutor(context, on_progress)


def label_cloud(
    cloud: PointCloud,
    destination: Path | LabelArrays,
    bundles: list[Bundle],
    options: LabelOptions,
    *,
    reference: PointCloud | None = None,
    on_progress: OnProgress | None = None,
    resources: Resources | None = None,
) -> Report:
    """Label one cloud, and write the result to `destination`."""
    tile = Tile(cloud, destination, reference)
    with local_executor(lambda number: tile, bundles, options, on_progress, resources) as executor:
        return Run(executor, tile_count=1).label_one().report
