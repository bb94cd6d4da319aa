"""`tilelabel label`: label a file or a folder, locally or on a service."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import tilelabel
from api_schemas.options import LabelOptions
from tilelabel.errors import BadOptionError, TilelabelError
from tilelabel_cli import display
from tilelabel_cli.isolation import continue_in_child
from tilelabel_cli.options import DEFAULTS, AsJson, label_option


def label(
    context: Context,
    source: Annotated[
        Path, Argument(metavar="IN", help="A LAS, LAZ or PLY file, or a folder of them. It is never modified.")
    ],
    destination: Annotated[
        Path,
        Argument(
            metavar="OUT", help="A folder, or a file whose suffix picks the format: .las, .laz, .copc.laz or .ply."
        ),
    ],
    model: Annotated[str, label_option("model", "NAME|DIR", "A bundle's folder serves as a name.")] = DEFAULTS.model,
    votes: Annotated[int, label_option("votes", "N")] = DEFAULTS.votes,
    voting: Annotated[str, label_option("voting", "blocks|potential")] = DEFAULTS.voting,
    device: Annotated[str, label_option("device", "auto|cpu|cuda")] = DEFAULTS.device,
    units: Annotated[str | None, label_option("units", "m|ft|us-ft")] = None,
    z_units: Annotated[str | None, label_option("z_units", "m|ft|us-ft")] = None,
    crs: Annotated[str | None, label_option("crs", "CRS")] = None,
    ply_fields: Annotated[str | None, label_option("ply_fields", "ROLE:NAME,...")] = None,
    keep_classes: Annotated[str | None, label_option("keep_classes", "CODE,...")] = None,
    only_classes: Annotated[str | None, label_option("only_classes", "CODE,...")] = None,
    map_classes: Annotated[str | None, label_option("map_classes", "FROM:TO,...")] = None,
    vegetation_heights: Annotated[str, label_option("vegetation_heights", "LOW,HIGH")] = DEFAULTS.vegetation_heights,
    confidence: Annotated[bool, label_option("confidence")] = False,
    min_confidence: Annotated[float, label_option("min_confidence", "0..1")] = DEFAULTS.min_confidence,
    evaluate: Annotated[bool, label_option("evaluate")] = False,
    reference: Annotated[Path | None, Option(help="Score against this file of the same points, or folder.")] = None,
    merge_vegetation: Annotated[bool, label_option("merge_vegetation")] = False,
    height_above_ground: Annotated[bool, label_option("height_above_ground")] = False,
    products: Annotated[str | None, label_option("products", "NAME,...")] = None,
    resolution: Annotated[float, label_option("resolution", "METRES")] = DEFAULTS.resolution,
    output_format: Annotated[
        str | None, Option(metavar="las|laz|copc|ply", help="For a folder. By default each tile keeps its name.")
    ] = None,
    separately: Annotated[bool, Option("--separately", help="For a folder: take no context from other tiles.")] = False,
    server: Annotated[
        str | None, Option(metavar="URL", help="Label on this service, with the key in TILELABEL_API_KEY.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a copy of a point cloud, or of a folder of tiles, with ASPRS classes."""
    # Every field of LabelOptions has a parameter of the same name above.
    options = {name: context.params[name] for name in LabelOptions.model_fields}
    options["reference"] = reference
    is_folder = source.is_dir()
    if not is_folder and (output_format or separately):
        raise BadOptionError(f"--output-format and --separately are for folders, and {source} is not one")

    def clean_up_after_crash(process_id: int) -> None:
        from tilelabel.formats.output import remove_partial_outputs

        output_folder = destination if is_folder else destination.parent
        remove_partial_outputs(output_folder, process_id)

    continue_in_child(f"labelling {source}", clean_up_after_crash)
    # The module and the client both have `label` and `label_folder`, with the same arguments.
    labeller = tilelabel if server is None else tilelabel.Client(server, os.environ.get("TILELABEL_API_KEY"))
    if is_folder:
        options |= {"output_format": output_format, "separately": separately}
        _label_folder(labeller, source, destination, options, as_json)
    else:
        _label_file(labeller, source, destination, options, as_json)


def _label_file(labeller: Any, source: Path, destination: Path, options: dict[str, Any], as_json: bool) -> None:
    with display.progress_bar() as show:
        report = labeller.label(source, destination, on_progress=show, **options)
    for warning in report.warnings:
        display.warn(warning)
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        display.print_report(report)


def _label_folder(labeller: Any, source: Path, destination: Path, options: dict[str, Any], as_json: bool) -> None:
    with display.progress_bar() as show:
        summary = labeller.label_folder(source, destination, on_progress=show, on_tile=display.print_tile, **options)
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        display.print_summary(summary)
    if summary.failed:
        raise TilelabelError(f"{len(summary.failed):,} of {len(summary.tiles):,} tiles failed")
