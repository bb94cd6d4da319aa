"""`tilelabel keys`: manage the service's API keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from tilelabel_cli import display
from tilelabel_cli.options import DataDir, read_settings

if TYPE_CHECKING:
    from jobstore.database.keys import KeyTable

app = typer.Typer(help="Manage the service's API keys.", rich_markup_mode=None)


@contextmanager
def _key_table(data_dir: Path | None) -> Iterator["KeyTable"]:
    from jobstore.store import migrated_store

    with migrated_store(read_settings(data_dir)) as store:
        yield store.keys


@app.command()
def create(name: str, data_dir: DataDir = None) -> None:
    """Print a new key, which cannot be shown again. From the first one on, every request needs a key."""
    with _key_table(data_dir) as keys:
        print(keys.create(name))


@app.command()
def rotate(name: str, data_dir: DataDir = None) -> None:
    """Print a new secret for a key, revoked or not. It keeps its jobs, and the old secret stops working."""
    with _key_table(data_dir) as keys:
        print(keys.rotate(name))


@app.command()
def revoke(name: str, data_dir: DataDir = None) -> None:
    """Refuse a key from now on. Its jobs stay."""
    with _key_table(data_dir) as keys:
        keys.revoke(name)


@app.command("list")
def list_keys(data_dir: DataDir = None) -> None:
    """Show the keys' names."""
    rows = []
    with _key_table(data_dir) as keys:
        for key in keys.all():
            created = datetime.fromtimestamp(key.created, UTC)
            state = "active" if key.digest else "revoked"
            rows.append([key.name, f"{created:%Y-%m-%d}", state])
    display.print_table(["Name", "Created", "State"], rows)
