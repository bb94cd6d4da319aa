"""`tilelabel ready`: check the service's database, file store and broker."""

from tilelabel.errors import TilelabelError
from tilelabel_cli.options import DataDir, read_settings


def ready(data_dir: DataDir = None) -> None:
    """Check that the database, the file store and the broker answer."""
    from jobstore.store import JobStore
    from worker.broker import create_celery
    from worker.readiness import unready_parts

    settings = read_settings(data_dir)
    unready = unready_parts(JobStore(settings), create_celery(settings))
    if unready:
        raise TilelabelError(f"no answer from the {', the '.join(unready)}")
