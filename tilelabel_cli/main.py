"""The entry point. Any error that the user can act on is one line and a non-zero exit."""

import os
import signal
import sys
import threading
from typing import NoReturn

import typer

from tilelabel.errors import TilelabelError
from tilelabel_cli import display, evaluate, export, keys, label, models, ready, serve, simulate, train, worker

_EXTRAS = dict.fromkeys(("matplotlib", "onnx", "onnxscript", "safetensors", "torch"), "train")
_EXTRAS |= dict.fromkeys(("obstore", "psycopg"), "production")

app = typer.Typer(help="Label LiDAR tiles with ASPRS classes.", add_completion=False, rich_markup_mode=None)
for command in (
    label.label,
    evaluate.evaluate,
    serve.serve,
    worker.worker,
    ready.ready,
    train.train,
    export.export,
    models.models,
    simulate.simulate,
):
    app.command()(command)
app.add_typer(keys.app, name="keys")


def unwind_on_sigterm() -> None:
    """So that no partial file stays. Finalizers and Cython callbacks swallow the exit, which is then tried again."""

    def repeat_lost_exit(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is SystemExit:
            retry = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM))
            retry.daemon = True
            retry.start()
        else:
            sys.__unraisablehook__(lost)

    def stop(number: int, _: object) -> None:
        sys.excepthook = lambda *_: None  # an import that is cut short may turn the exit into another error
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, stop)
    sys.unraisablehook = repeat_lost_exit


def main() -> None:
    unwind_on_sigterm()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="tilelabel", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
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
