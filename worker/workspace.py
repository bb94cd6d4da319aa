"""One job's files and models on this worker, kept from task to task."""

import shutil
from pathlib import Path

from api_schemas.job import JobOptions
from api_schemas.job_files import RESULT
from api_schemas.options import SUFFIXES
from api_schemas.report import Report
from jobstore.database.rows import JobRow, TaskRow
from jobstore.database.tasks import tasks_folder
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
        self.job_id = job_id
        self.tiles = store.tasks.tiles(job_id)
        if not self.tiles:
            raise JobLostError
        self._store = store
        self._folder = scratch / "tile"
        self._scratch = SharedScratchStore(store.files, job_id, scratch)
        self._on_progress: OnProgress = lambda stage, percent: None
        self._options = JobOptions.model_validate(self.tiles[0].options)
        bundles = find_ensemble(self._options.model, store.settings.models_dir, by_name_only=True)
        self.context = RunContext(self._open, self._scratch, bundles, self._options, Resources.from_environment())

    def unsplit_tile(self, on_progress: OnProgress) -> Tile | None:
        """The job's tile, unless the job is to be split."""
        self._on_progress = on_progress
        if self.tiles[0].set_id:
            return None
        tile = self.context.tile(0)
        return None if self._is_large(tile) else tile

    def run_task(self, row: TaskRow, on_progress: OnProgress) -> Result:
        task: Task[Result] = read_task(row.task_json)  # type: ignore[assignment]
        self._on_progress = lambda stage, percent: on_progress(task.stage, percent)
        try:
            result = execute(task, self.context, lambda share: on_progress(task.stage, 100 * share))
        finally:
            self._scratch.drop_copies()
        if isinstance(task, StitchTask) and isinstance(result, StitchResult):
            self.store_outputs(task.tile, result.report)
        return result

    def store_outputs(self, number: int, report: Report) -> None:
        """Move a tile's outputs to the file store."""
        for key, name in report.products.items():
            self._store.files.put(self.tiles[number].id, key, self._folder / name)
        result = self.context.tile(number).destination
        assert isinstance(result, Path)
        self._store.files.put(self.tiles[number].id, RESULT, result)

    def _is_large(self, tile: Tile) -> bool:
        return tile.cloud.point_count * self.context.passes > self._store.settings.region_points

    def _open(self, number: int) -> Tile:
        row = self.tiles[number]
        reference = None
        downloads: list[Path] = []
        self.context.tile.cache_clear()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        source = self._fetch(row, row.url, row.parts, f"{UPLOAD}-{number}", downloads)
        cloud = open_cloud(source, row.filename, self._options.ply_names)
        if row.reference_filename:
            reference_path = self._fetch(
                row, row.reference_url, row.reference_parts, f"{REFERENCE}-{number}", downloads
            )
            reference = open_cloud(reference_path, row.reference_filename)
        tile = Tile(cloud, self._folder / (RESULT + SUFFIXES[self._options.format_for(cloud.format)]), reference)
        if row.set_id or self._is_large(tile):
            # Store the downloads, since every task must see the same bytes, and a signed URL expires.
            for path in downloads:
                link = path.with_suffix(".link")
                link.hardlink_to(path)
                self._store.files.put(tasks_folder(self.job_id), path.name, link)
        return tile

    def _fetch(self, row: JobRow, url: str | None, parts: list[str], name: str, downloads: list[Path]) -> Path:
        copy = self._folder / name
        if not url:
            return stored_input(self._store, row.id, parts, copy, self._on_progress)
        try:
            return stored_input(self._store, tasks_folder(self.job_id), [name], copy, self._on_progress)
        except StorageError as error:
            if not error.is_missing:
                raise
        downloads.append(copy)
        return remote_input(url, self._store.settings, copy, self._on_progress)
