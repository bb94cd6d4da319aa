"""`tilelabel serve`: run the HTTP API."""

from typing import Annotated

from typer import Option

from tilelabel_cli.options import DataDir, read_settings


def serve(
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    data_dir: DataDir = None,
    with_worker: Annotated[bool, Option("--worker/--no-worker", help="Also run a worker process.")] = True,
) -> None:
    """Serve the HTTP API."""
    from service import server

    server.serve(read_settings(data_dir), host, port, with_worker)
