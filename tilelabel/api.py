"""The functions that `import tilelabel` offers.

Heavy modules load on first use, so that the service and `--help` start without numba and ONNX Runtime.
"""

from collections.abc import Callable
from os import environ, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from api_schemas.job import JobOptions
from api_schemas.metrics import Evaluation
from api_schemas.options import DEFAULT_MODEL, LabelOptions
from api_schemas.report import Report
from api_schemas.summary import Summary, TileOutcome
from tilelabel.errors import BadOptionError, checked, explaining_memory_errors
from tilelabel.runtime.paths import AnyPath

if TYPE_CHECKING:
    from tilelabel.formats.cloud import PointCloud
    from tilelabel.pipeline.arrays import Labelled
    from tilelabel.products.array_outputs import LabelArrays
    from tilelabel.runtime.progress import OnProgress


environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime keeps a device id and reports to its makers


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
    from tilelabel.formats.opening import open_cloud

    label_options = checked(LabelOptions, {"model": fspath(model), **options})
    cloud = open_cloud(Path(source), ply_names=label_options.ply_names)
    reference_cloud = None if reference is None else open_cloud(Path(reference))
    return _label_cloud(cloud, Path(destination), label_options, on_progress, reference_cloud)


def label_folder(
    source: AnyPath,
    destination: AnyPath,
    *,
    model: AnyPath = DEFAULT_MODEL,
    reference: AnyPath | None = None,
    separately: bool = False,
    on_progress: "OnProgress | None" = None,
    on_tile: Callable[[TileOutcome], None] | None = None,
    **options: object,
) -> Summary:
    """Label a folder's tiles as one scene, unless `separately`. Results that are up to date are left as they are.

    A tile that fails raises no error, and is listed in `Summary.failed`.
    `reference` is a folder. `options` are those of `label`, and `output_format`.
    """
    from tilelabel.pipeline.folders import label_tiles

    job_options = checked(JobOptions, {"model": fspath(model), **options})
    reference_folder = None if reference is None else Path(reference)
    with explaining_memory_errors(fspath(source)):
        return label_tiles(
            Path(source), Path(destination), job_options, reference_folder, separately, on_progress, on_tile
        )


def label_points(
    points: object, *, model: AnyPath = DEFAULT_MODEL, on_progress: "OnProgress | None" = None, **options: Any
) -> "Labelled":
    """Label an (N, 3) array of coordinates, or laspy's `LasData` or point record. The points are not changed.

    With an array, `options` also takes arrays named `return_number`, `number_of_returns`, `classification`,
    `withheld`, `intensity`, `red`, `green` and `blue`.
    """
    from tilelabel.formats.memory.opening import FIELD_NAMES, cloud_in_memory
    from tilelabel.pipeline.arrays import Labelled
    from tilelabel.products.array_outputs import LabelArrays

    fields = {}
    for name in FIELD_NAMES:
        values = options.pop(name, None)
        if values is not None:
            fields[name] = values
    label_options = checked(LabelOptions, {"model": fspath(model), **options})
    if label_options.products:
        raise BadOptionError("bad option products: they are files, so they come only from labelling a file")
    cloud = cloud_in_memory(points, fields)
    arrays = LabelArrays()
    report = _label_cloud(cloud, arrays, label_options, on_progress)
    assert arrays.classes is not None
    return Labelled(report, arrays.classes, arrays.confidence, arrays.height_above_ground)


def evaluate(
    predicted: AnyPath,
    reference: AnyPath,
    *,
    merge_vegetation: bool = False,
    on_progress: Callable[[float], None] = lambda percent: None,
) -> Evaluation:
    """Score one file's classes against those of another that holds the same points in the same order.

    Two folders are scored as one, each reference with the file of its name.
    """
    from tilelabel.survey.comparing import compare

    return compare(Path(predicted), Path(reference), merge_vegetation, on_progress)


def _label_cloud(
    cloud: "PointCloud",
    destination: "Path | LabelArrays",
    options: LabelOptions,
    on_progress: "OnProgress | None",
    reference: "PointCloud | None" = None,
) -> Report:
    from tilelabel.inference.bundle import find_ensemble
    from tilelabel.pipeline.local import label_cloud
    from tilelabel.runtime.resources import Resources

    bundles = find_ensemble(options.model, Resources.from_environment().models_dir)
    with explaining_memory_errors(cloud.name):
        return label_cloud(cloud, destination, bundles, options, reference=reference, on_progress=on_progress)
