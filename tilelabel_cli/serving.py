"""The commands `serve`, `worker` and `ready`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import ValidationError
from typer import Option

from api_schemas.problem import describe_invalid
from tilelabel.errors import BadOptionError, TilelabelError

if TYPE_CHECKING:
    from jobstore.settings import Settings

DataDir = Annotated[
    Path | None, Option(metavar="DIR", help="Where jobs are kept. By default TILELABEL_DATA_DIR, or ./tilelabel-data.")
]


def read_settings(data_dir: Path | None) -> "Settings":
    from jobstore.settings import ENVIRONMENT_PREFIX, Settings

    try:
        return Settings(data_dir=data_dir) if data_dir else Settings()
    except ValidationError as error:
        named = ({**entry, "loc": [f"{ENVIRONMENT_PREFIX}{entry['loc'][0]}".upper()]} for entry in error.errors())
        raise BadOptionError(f"bad setting {describe_invalid(named)}") from None


def serve(
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    data_dir: DataDir = None,
    with_worker: Annotated[bool, Option("--worker/--no-worker", help="Also run a worker process.")] = True,
) -> None:
    """Serve the HTTP API."""
    from service import server

    server.serve(read_settings(data_dir), host, port, with_worker)


def worker(data_dir: DataDir = None) -> None:
    """Run the jobs of a service that has the same database, file store and broker."""
    from worker.process import run_worker

    run_worker(read_settings(data_dir))


def ready(data_dir: DataDir = None) -> None:
    """Check that the database, the file store and the broker answer."""
    from jobstore.store import JobStore
    from worker.broker import create_celery
    from worker.readiness import unready_parts

    settings = read_settings(data_dir)
    if unready := unready_parts(JobStore(settings), create_celery(settings)):
        raise TilelabelError(f"no answer from the {', the '.join(unready)}")
