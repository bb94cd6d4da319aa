"""The entry point. Any error that the user can act on is one line and a non-zero exit."""

import os
import signal
import sys
import threading
from typing import Annotated, NoReturn

import typer

from tilelabel.errors import TilelabelError
from tilelabel_cli import display, evaluate, export, keys, label, models, ready, serve, simulate, train, worker
from tilelabel_cli.isolation import exit_for_signal

# The extra that installs each optional package.
_EXTRAS = {
    "matplotlib": "train",
    "onnx": "train",
    "onnxscript": "train",
    "safetensors": "train",
    "torch": "train",
    "obstore": "production",
    "psycopg": "production",
}
_USAGE_ERROR_STATUS = 2
_SIGTERM_RETRY_SECONDS = 0.05

app = typer.Typer(help="Label LiDAR tiles with ASPRS classes.", add_completion=False, rich_markup_mode=None)
app.command()(label.label)
app.command()(evaluate.evaluate)
app.command()(serve.serve)
app.command()(worker.worker)
app.command()(ready.ready)
app.command()(train.train)
app.command()(export.export)
app.command()(models.models)
app.command()(simulate.simulate)
app.add_typer(keys.app, name="keys")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"tilelabel {version('tilelabel')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a subcommand."""


def unwind_on_sigterm() -> None:
    """Turn SIGTERM into SystemExit, so that `finally` blocks run and no partial file stays."""

    def stop(number: int, _frame: object) -> None:
        sys.excepthook = lambda *_: None  # an interrupted import may turn the exit into another error
        exit_for_signal(number)

    def repeat_swallowed_exit(unraisable: "sys.UnraisableHookArgs") -> None:
        """Finalizers and Cython callbacks swallow a SystemExit, so the signal is sent again."""
        if unraisable.exc_type is SystemExit:
            retry = threading.Timer(_SIGTERM_RETRY_SECONDS, os.kill, (os.getpid(), signal.SIGTERM))
            retry.daemon = True
            retry.start()
        else:
            sys.__unraisablehook__(unraisable)

    signal.signal(signal.SIGTERM, stop)
    sys.unraisablehook = repeat_swallowed_exit


def main() -> None:
    unwind_on_sigterm()
    arguments = sys.argv[1:] or ["--help"]
    try:
        status = app(arguments, prog_name="tilelabel", standalone_mode=False)
        sys.exit(status)
    except typer.TyperException as error:
        _fail(error.format_message(), _USAGE_ERROR_STATUS)
    except TilelabelError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        _fail(f"this command needs {error.name}: install the project with its [{_EXTRAS[error.name]}] extra")


def _fail(message: str, status: int = 1) -> NoReturn:
    display.messages.print(f"error: {message}")
    sys.exit(status)
