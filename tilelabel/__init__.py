"""Label LiDAR tiles with ASPRS classes.

Heavy modules load on first use, so that the service and `--help` start without numba and ONNX Runtime.
"""

from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from api_schemas.metrics import Evaluation
from api_schemas.options import DEFAULT_MODEL, LabelOptions
from api_schemas.problem import describe_invalid
from api_schemas.report import Report
from tilelabel.errors import BadOptionError, CrashError, TilelabelError

if TYPE_CHECKING:
    from tilelabel.client import Client
    from tilelabel.progress import OnProgress

__all__ = ["Client", "Evaluation", "Report", "TilelabelError", "evaluate", "label"]

AnyPath = str | PathLike[str]


def __getattr__(name: str) -> "type[Client]":
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tilelabel.client import Client

    return Client


def label(
    source: AnyPath,
    destination: AnyPath,
    *,
    model: AnyPath = DEFAULT_MODEL,
    reference: AnyPath | None = None,
    on_progress: "OnProgress | None" = None,
    **options: object,
) -> Report:
    """Label a LAS, LAZ or PLY file in this process, and write it in the format that `destination`'s suffix names.

    `model` is a built-in model's name or a bundle's folder, or several with commas between them.
    `reference` is a file of the same points to score against.
    `options` are the fields of `api_schemas.options.LabelOptions`. Bad input raises a `TilelabelError`.
    """
    from tilelabel.bundle import find_ensemble
    from tilelabel.formats import open_cloud
    from tilelabel.pipeline import label_cloud
    from tilelabel.resources import Resources

    try:
        checked = LabelOptions.model_validate({"model": fspath(model), **options})
    except ValidationError as error:
        raise BadOptionError(f"bad option {describe_invalid(error.errors())}") from None
    resources = Resources.from_environment()
    try:
        return label_cloud(
            open_cloud(Path(source), ply_names=checked.ply_names),
            Path(destination),
            find_ensemble(checked.model, resources.models_dir),
            checked,
            reference=None if reference is None else open_cloud(Path(reference)),
            on_progress=on_progress,
            resources=resources,
        )
    except MemoryError:
        raise CrashError(f"memory ran out while labelling {source}: TILELABEL_MEMORY_MB lowers the need") from None


def evaluate(
    predicted: AnyPath,
    reference: AnyPath,
    *,
    merge_vegetation: bool = False,
    on_progress: Callable[[float], None] = lambda percent: None,
) -> Evaluation:
    """Score one file's classes against those of another that holds the same points in the same order."""
    from tilelabel.formats import open_cloud
    from tilelabel.metrics import compare

    return compare(open_cloud(Path(predicted)), open_cloud(Path(reference)), merge_vegetation, on_progress)
