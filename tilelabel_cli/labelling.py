"""The commands `label`, `evaluate` and `models`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import tilelabel
from api_schemas.options import LabelOptions
from tilelabel.errors import BadOptionError, TilelabelError
from tilelabel_cli import display
from tilelabel_cli.isolation import continue_in_child

_DEFAULTS = LabelOptions()
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _option(field: str, metavar: str | None = None, more: str = "") -> Any:
    """The flag for a field of LabelOptions, which also checks its value."""
    description = f"{LabelOptions.model_fields[field].description} {more}".strip()
    return Option("--" + field.replace("_", "-"), metavar=metavar, help=description)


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
    model: Annotated[str, _option("model", "NAME|DIR", "A bundle's folder serves as a name.")] = _DEFAULTS.model,
    votes: Annotated[int, _option("votes", "N")] = _DEFAULTS.votes,
    voting: Annotated[str, _option("voting", "blocks|potential")] = _DEFAULTS.voting,
    device: Annotated[str, _option("device", "auto|cpu|cuda")] = _DEFAULTS.device,
    units: Annotated[str | None, _option("units", "m|ft|us-ft")] = None,
    z_units: Annotated[str | None, _option("z_units", "m|ft|us-ft")] = None,
    crs: Annotated[str | None, _option("crs", "CRS")] = None,
    ply_fields: Annotated[str | None, _option("ply_fields", "ROLE:NAME,...")] = None,
    keep_classes: Annotated[str | None, _option("keep_classes", "CODE,...")] = None,
    only_classes: Annotated[str | None, _option("only_classes", "CODE,...")] = None,
    map_classes: Annotated[str | None, _option("map_classes", "FROM:TO,...")] = None,
    vegetation_heights: Annotated[str, _option("vegetation_heights", "LOW,HIGH")] = _DEFAULTS.vegetation_heights,
    confidence: Annotated[bool, _option("confidence")] = False,
    min_confidence: Annotated[float, _option("min_confidence", "0..1")] = _DEFAULTS.min_confidence,
    evaluate: Annotated[bool, _option("evaluate")] = False,
    reference: Annotated[Path | None, Option(help="Score against this file of the same points, or folder.")] = None,
    merge_vegetation: Annotated[bool, _option("merge_vegetation")] = False,
    height_above_ground: Annotated[bool, _option("height_above_ground")] = False,
    products: Annotated[str | None, _option("products", "NAME,...")] = None,
    resolution: Annotated[float, _option("resolution", "METRES")] = _DEFAULTS.resolution,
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
    options = {name: context.params[name] for name in LabelOptions.model_fields} | {"reference": reference}
    if not (is_folder := source.is_dir()) and (output_format or separately):
        raise BadOptionError(f"--output-format and --separately are for folders, and {source} is not one")

    def tidy_up(process_id: int) -> None:
        from tilelabel.formats.output import remove_partial_outputs

        remove_partial_outputs(destination if is_folder else destination.parent, process_id)

    continue_in_child(f"labelling {source}", tidy_up)
    labeller: Any = tilelabel if server is None else tilelabel.Client(server, os.environ.get("TILELABEL_API_KEY"))
    if is_folder:
        options |= {"output_format": output_format, "separately": separately, "on_tile": display.print_tile}
        with display.progress_bar() as show:
            summary = labeller.label_folder(source, destination, on_progress=show, **options)
        print(summary.model_dump_json(indent=2)) if as_json else display.print_summary(summary)
        if summary.failed:
            raise TilelabelError(f"{len(summary.failed):,} of {len(summary.tiles):,} tiles failed")
        return
    with display.progress_bar() as show:
        report = labeller.label(source, destination, on_progress=show, **options)
    for warning in report.warnings:
        display.warn(warning)
    print(report.model_dump_json(indent=2)) if as_json else display.print_report(report)


def evaluate(
    predicted: Annotated[Path, Argument(metavar="PREDICTED", help="A labelled file, or a folder of them.")],
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="The same points in the same order.")],
    merge_vegetation: Annotated[bool, _option("merge_vegetation")] = False,
    as_json: AsJson = False,
) -> None:
    """Score one file's classes against another's."""
    continue_in_child(f"comparing {predicted} with {reference}")
    with display.progress_bar() as show:
        evaluation = tilelabel.evaluate(
            predicted, reference, merge_vegetation=merge_vegetation, on_progress=lambda done: show("comparing", done)
        )
    if as_json:
        print(evaluation.model_dump_json(indent=2))
    else:
        display.print_evaluation(evaluation)


def models(as_json: AsJson = False) -> None:
    """List the built-in models, and those in TILELABEL_MODELS_DIR."""
    from tilelabel.bundle import Bundle, bundle_folders
    from tilelabel.resources import Resources

    cards = [Bundle.load(folder).card for folder in bundle_folders(Resources.from_environment().models_dir).values()]
    if as_json:
        print(json.dumps([card.model_dump(mode="json") for card in cards], indent=2))
        return
    for card in cards:
        default = " (default)" if card.name == _DEFAULTS.model else ""
        display.output.print(f"{card.name}{default}: {card.architecture}, {card.parameters:,} parameters")
        display.output.print(card.description)
        display.output.print("Classes:", ", ".join(entry.name for entry in card.classes))
