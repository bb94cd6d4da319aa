"""Labelling a folder of tiles in this process. Results that are up to date are left as they are."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from api_schemas.job import JobOptions
from api_schemas.report import Report
from api_schemas.summary import Summary, TileOutcome
from tilelabel.errors import BadFileError, TilelabelError
from tilelabel.evaluation.pooling import summarize
from tilelabel.formats.opening import open_cloud
from tilelabel.formats.output import format_of, output_paths
from tilelabel.inference.bundle import BACKBONE_FILE, CARD_FILE, HEAD_FILE, Bundle, find_ensemble
from tilelabel.pipeline.context import Tile
from tilelabel.pipeline.local import local_executor
from tilelabel.pipeline.run import Run
from tilelabel.pipeline.scheduler import Scheduler
from tilelabel.pipeline.tasks import StitchResult
from tilelabel.runtime.paths import shown
from tilelabel.runtime.progress import OnProgress
from tilelabel.runtime.resources import Resources
from tilelabel.survey.resume_notes import basis, stamp, up_to_date_report, write_resume_note
from tilelabel.survey.tile_files import destinations, partners, tiles_in

_OPTIONS_THAT_KEEP_RESULTS = {"device"}  # a change to any other option has every tile labelled again


def label_tiles(
    source: Path,
    destination: Path,
    options: JobOptions,
    reference: Path | None,
    separately: bool,
    on_progress: OnProgress | None,
    on_tile: Callable[[TileOutcome], None] | None,
) -> Summary:
    """See `tilelabel.label_folder`."""
    resources = Resources.from_environment()
    tiles = tiles_in(source)
    bundles = find_ensemble(options.model, resources.models_dir)
    folder = _Folder(tiles, destination, reference, options, bundles)
    with local_executor(folder.open_tile, bundles, options, on_progress, resources) as executor:
        run = Run(executor, len(tiles), separately)
        return summarize(folder.label(run), on_tile)


class _Folder:
    """The input, reference and result of each tile, by its number, and their resume notes."""

    def __init__(
        self,
        tiles: list[Path],
        destination: Path,
        reference_folder: Path | None,
        options: JobOptions,
        bundles: list[Bundle],
    ) -> None:
        self._tiles = tiles
        self._reference_folder = reference_folder
        self._options = options
        self._references = partners(tiles, reference_folder) if reference_folder else [None] * len(tiles)
        inputs = list(tiles)
        if reference_folder:
            if not any(self._references):
                folder_name = shown(reference_folder)
                raise BadFileError(f"no file in {folder_name} has the name of a tile, so nothing could be scored")
            inputs += tiles_in(reference_folder)
        self._results = destinations(tiles, destination, options.output_format, options, inputs)
        self._stamps = [stamp(path) for path in tiles]
        self._settings = [options.model_dump_json(exclude=_OPTIONS_THAT_KEEP_RESULTS), _digest_models(bundles)]
        self._digests: dict[int, str] = {}  # of all that each tile's result depends on
        self._up_to_date: set[int] = set()

    def open_tile(self, number: int) -> Tile:
        path = self._tiles[number]
        if stamp(path) != self._stamps[number]:
            raise BadFileError(f"{shown(path)} changed during the run")
        cloud = open_cloud(path, ply_names=self._options.ply_names)
        reference_path = self._references[number]
        reference = open_cloud(reference_path) if reference_path else None
        return Tile(cloud, self._results[number], reference)

    def label(self, run: Run) -> Iterator[TileOutcome]:
        for number, outcome in run.label(partial(self._earlier_result, run.scheduler)):
            name = shown(self._tiles[number].name)
            if isinstance(outcome, TilelabelError):
                yield TileOutcome(name=name, status="failed", error=str(outcome))
            elif number in self._up_to_date:
                yield TileOutcome(name=name, status="up to date", report=outcome.report)
            else:
                self._finish_tile(run.scheduler, number, outcome.report)
                yield TileOutcome(name=name, status="labelled", report=outcome.report)

    def _earlier_result(self, scheduler: Scheduler, number: int) -> StitchResult | None:
        """The result of an earlier run, if it had the same settings, tile, neighbours and reference."""
        neighbour_stamps = [self._stamps[other] for other in scheduler.layout.neighbours(number)]
        reference_path = self._references[number]
        reference_stamp = stamp(reference_path) if reference_path else ""
        self._digests[number] = basis([*self._settings, self._stamps[number], *neighbour_stamps, reference_stamp])
        report = up_to_date_report(self._output_paths(number), self._digests[number])
        if not report:
            return None
        self._up_to_date.add(number)
        return StitchResult(report=report, output_format=format_of(self._results[number]))

    def _finish_tile(self, scheduler: Scheduler, number: int, report: Report) -> None:
        if self._reference_folder and not self._references[number]:
            report.warnings.append(f"nothing was scored: {shown(self._reference_folder)} has no file of its name")
        # Next to a tile that failed it lacked context, so the next run must label it again.
        has_failed_neighbour = any(other in scheduler.errors for other in scheduler.layout.neighbours(number))
        # A later run finds neighbours by their bounds alone, so it would miss a change to a hidden one.
        has_hidden_neighbour = number in scheduler.with_hidden_neighbours
        if not has_failed_neighbour and not has_hidden_neighbour:
            write_resume_note(self._output_paths(number), self._digests[number], report)

    def _output_paths(self, number: int) -> list[Path]:
        return output_paths(self._results[number], self._options)


def _digest_models(bundles: Iterable[Bundle]) -> str:
    digest = hashlib.sha256()
    for bundle in bundles:
        for name in (CARD_FILE, BACKBONE_FILE, HEAD_FILE):
            digest.update((bundle.folder / name).read_bytes())
    return digest.hexdigest()
