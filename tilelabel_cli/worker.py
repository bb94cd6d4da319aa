"""`tilelabel worker`: run a worker for a service."""

from tilelabel_cli.options import DataDir, read_settings


def worker(data_dir: DataDir = None) -> None:
    """Run the jobs of a service that has the same database, file store and broker."""
    from worker.process import run_worker

    run_worker(read_settings(data_dir))
