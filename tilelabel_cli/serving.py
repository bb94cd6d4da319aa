"""The commands `serve` and `worker`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import ValidationError
from typer import Option

from api_schemas.problem import describe_invalid
from tilelabel.errors import BadOptionError

if TYPE_CHECKING:
    from jobstore.settings import Settings

DataDir = Annotated[
    Path | None, Option(metavar="DIR", help="Where jobs are kept. By default TILELABEL_DATA_DIR, or ./tilelabel-data.")
]


def _settings(data_dir: Path | None) -> "Settings":
    from jobstore.settings import ENVIRONMENT_PREFIX, Settings

    try:
        return Settings(data_dir=data_dir) if data_dir else Settings()
    except ValidationError as error:
        named = ({**entry, "loc": [f"{ENVIRONMENT_PREFIX}{entry['loc'][0]}".upper()]} for entry in error.errors())
        raise BadOptionError(f"bad setting {describe_invalid(named)}") from None


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    data_dir: DataDir = None,
    with_worker: Annotated[bool, Option("--worker/--no-worker", help="Also run a worker process.")] = True,
) -> None:
    """Serve the HTTP API."""
    from service import server

    server.serve(_settings(data_dir), host, port, with_worker)


def worker(data_dir: DataDir = None) -> None:
    """Run the jobs of a service that has the same data folder and broker."""
    from worker.process import run_worker

    run_worker(_settings(data_dir))
