"""A folder for each job. No path holds any text of the user's."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from api_schemas.options import FileFormat
from jobstore.settings import Settings


@dataclass(frozen=True)
class JobFiles:
    folder: Path

    @classmethod
    def of(cls, settings: Settings, job_id: str) -> "JobFiles":
        return cls(settings.data_dir / "jobs" / job_id)

    @property
    def upload(self) -> Path:
        return self.folder / "upload"

    @property
    def reference(self) -> Path:
        return self.folder / "reference"

    def result(self, file_format: FileFormat) -> Path:
        return self.folder / f"result.{file_format}"

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
