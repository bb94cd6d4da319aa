"""One job's files and models on this worker, kept from step to step."""

import shutil
from pathlib import Path

from api_schemas.job import JobOptions
from api_schemas.job_files import RESULT
from api_schemas.options import SUFFIXES
from api_schemas.report import Report
from jobstore.database.rows import JobRow, StepRow
from jobstore.database.steps import steps_folder
from jobstore.files.file_store import REFERENCE, UPLOAD, StorageError
from jobstore.store import JobStore
from tilelabel.formats.opening import open_cloud
from tilelabel.inference.bundle import find_ensemble
from tilelabel.pipeline.context import RunContext, Tile
from tilelabel.pipeline.executor import execute
from tilelabel.pipeline.tasks import Result, StitchResult, StitchTask, Task, read_task
from tilelabel.runtime.progress import OnProgress
from tilelabel.runtime.resources import Resources
from worker.inputs import remote_input, stored_input
from worker.lease import JobLostError
from worker.scratch import SharedScratchStore


class JobWorkspace:
    def __init__(self, store: JobStore, job_id: str, scratch: Path) -> None:
        self.job_id, self.tiles = job_id, store.steps.tiles(job_id)
        if not self.tiles:
            raise JobLostError
        self._store, self._folder = store, scratch / "tile"
        self._scratch = SharedScratchStore(store.files, job_id, scratch)
        self._on_progress: OnProgress = lambda stage, percent: None
        self._options = JobOptions.model_validate(self.tiles[0].options)
        bundles = find_ensemble(self._options.model, store.settings.models_dir, by_name_only=True)
        self.context = RunContext(self._open, self._scratch, bundles, self._options, Resources.from_environment())

    def whole_tile(self, on_progress: OnProgress) -> Tile | None:
        """The job's tile, unless the job is to be split."""
        self._on_progress = on_progress
        return None if self.tiles[0].set_id or self._is_large(tile := self.context.tile(0)) else tile

    def perform(self, step: StepRow, on_progress: OnProgress) -> Result:
        task: Task[Result] = read_task(step.order)  # type: ignore[assignment]
        self._on_progress = lambda stage, percent: on_progress(task.stage, percent)
        try:
            result = execute(task, self.context, lambda share: on_progress(task.stage, 100 * share))
        finally:
            self._scratch.drop_copies()
        if isinstance(task, StitchTask) and isinstance(result, StitchResult):
            self.keep(task.tile, result.report)
        return result

    def keep(self, number: int, report: Report) -> None:
        """Move a tile's outputs to the file store."""
        for key, name in report.products.items():
            self._store.files.put(self.tiles[number].id, key, self._folder / name)
        result = self.context.tile(number).destination
        assert isinstance(result, Path)
        self._store.files.put(self.tiles[number].id, RESULT, result)

    def _is_large(self, tile: Tile) -> bool:
        return tile.cloud.point_count * self.context.passes > self._store.settings.region_points

    def _open(self, number: int) -> Tile:
        row, reference, downloads = self.tiles[number], None, list[Path]()
        self.context.tile.cache_clear()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        source = self._fetch(row, row.url, row.parts, f"{UPLOAD}-{number}", downloads)
        cloud = open_cloud(source, row.filename, self._options.ply_names)
        if row.reference_filename:
            truth = self._fetch(row, row.reference_url, row.reference_parts, f"{REFERENCE}-{number}", downloads)
            reference = open_cloud(truth, row.reference_filename)
        tile = Tile(cloud, self._folder / (RESULT + SUFFIXES[self._options.format_for(cloud.format)]), reference)
        for path in downloads if row.set_id or self._is_large(tile) else ():
            # Every step must see the same bytes, and a signed URL expires.
            (link := path.with_suffix(".link")).hardlink_to(path)
            self._store.files.put(steps_folder(self.job_id), path.name, link)
        return tile

    def _fetch(self, row: JobRow, url: str | None, parts: list[str], name: str, downloads: list[Path]) -> Path:
        copy = self._folder / name
        if not url:
            return stored_input(self._store, row.id, parts, copy, self._on_progress)
        try:
            return stored_input(self._store, steps_folder(self.job_id), [name], copy, self._on_progress)
        except StorageError as error:
            if not error.is_missing:
                raise
        downloads.append(copy)
        return remote_input(url, self._store.settings, copy, self._on_progress)
