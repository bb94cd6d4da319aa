"""Labelling a folder of tiles in this process."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from api_schemas.job import JobOptions
from api_schemas.summary import Summary, TileOutcome
from tilelabel.errors import BadFileError, TilelabelError
from tilelabel.evaluation.pooling import summarize
from tilelabel.formats.opening import open_cloud
from tilelabel.formats.output import output_paths
from tilelabel.inference.bundle import BACKBONE_FILE, CARD_FILE, HEAD_FILE, Bundle, find_ensemble
from tilelabel.pipeline.context import Tile
from tilelabel.pipeline.local import local_executor
from tilelabel.pipeline.run import Run
from tilelabel.runtime.paths import shown
from tilelabel.runtime.progress import OnProgress
from tilelabel.runtime.resources import Resources
from tilelabel.survey.resume_notes import basis, stamp, up_to_date_report, write_resume_note
from tilelabel.survey.tile_files import destinations, partners, tiles_in


def label_tiles(
    source: Path,
    destination: Path,
    options: JobOptions,
    reference: Path | None,
    separately: bool,
    on_progress: OnProgress | None,
    on_tile: Callable[[TileOutcome], None] | None,
) -> Summary:
    resources, tiles = Resources.from_environment(), tiles_in(source)
    bundles = find_ensemble(options.model, resources.models_dir)
    references = partners(tiles, reference) if reference else [None] * len(tiles)
    if reference and not any(references):
        raise BadFileError(f"no file in {shown(reference)} has the name of a tile, so nothing could be scored")
    inputs = [*tiles, *(tiles_in(reference) if reference else ())]
    results, stamps = destinations(tiles, destination, options.output_format, options, inputs), list(map(stamp, tiles))

    def open_tile(number: int) -> Tile:
        path, truth = tiles[number], references[number]
        if stamp(path) != stamps[number]:
            raise BadFileError(f"{shown(path)} changed during the run")
        return Tile(
            open_cloud(path, ply_names=options.ply_names), results[number], open_cloud(truth) if truth else None
        )

    def outcomes(run: Run) -> Iterator[TileOutcome]:
        settings, made_from, up_to_date = [options.model_dump_json(exclude={"device"}), _digest(bundles)], {}, set()
        for number in run.layout.order:
            around, truth = [stamps[other] for other in run.layout.neighbours(number)], references[number]
            made_from[number] = basis([*settings, stamps[number], *around, stamp(truth) if truth else ""])
            if report := up_to_date_report(output_paths(results[number], options), made_from[number]):
                up_to_date.add(number)
                yield TileOutcome(name=shown(tiles[number].name), status="up to date", report=report)
        for number, outcome in run.label(skipped=up_to_date):
            if isinstance(outcome, TilelabelError):
                yield TileOutcome(name=shown(tiles[number].name), status="failed", error=str(outcome))
            else:
                if reference and not references[number]:
                    outcome.report.warnings.append(f"nothing was scored: {shown(reference)} has no file of its name")
                if run.errors.keys().isdisjoint(run.layout.neighbours(number)):  # or else it lacked context
                    write_resume_note(output_paths(results[number], options), made_from[number], outcome.report)
                yield TileOutcome(name=shown(tiles[number].name), status="labelled", report=outcome.report)

    with local_executor(open_tile, bundles, options, on_progress, resources) as executor:
        return summarize(outcomes(Run(executor, len(tiles), separately)), on_tile)


def _digest(bundles: Iterable[Bundle]) -> str:
    files = (bundle.folder / name for bundle in bundles for name in (CARD_FILE, BACKBONE_FILE, HEAD_FILE))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
