"""`tilelabel train`: train or fine-tune a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option

from api_schemas.options import Attribute, Device, LengthUnit
from tilelabel.errors import BadOptionError
from tilelabel_cli import display

if TYPE_CHECKING:
    from model_export.data.corpus import Corpus
    from model_export.recipe import Recipe
    from model_export.training.checkpoint import HistoryEntry


def train(
    data: Annotated[
        Path, Argument(metavar="DATA", help="A folder of labelled files, a 'quoted*.pattern', or a corpus manifest.")
    ],
    run: Annotated[
        Path, Argument(metavar="RUN", help="The folder that becomes the model. Repeat the command to resume.")
    ],
    classes: Annotated[Path | None, Option(metavar="FILE", help='A class map: {"ground": [2], ...}.')] = None,
    validate: Annotated[
        Path | None, Option(metavar="DATA", help="Files to score on. By default DATA/val, or a strip of each file.")
    ] = None,
    dataset: Annotated[str | None, Option(metavar="NAME|FILE", help="The public data set that DATA holds.")] = None,
    preset: Annotated[str | None, Option(metavar="NAME|FILE", help="A preset, or a recipe as JSON.")] = None,
    start_from: Annotated[str | None, Option(metavar="NAME|DIR", help="Fine-tune this model.")] = None,
    attributes: Annotated[
        str | None, Option(metavar="colour,intensity", help="What the model reads besides XYZ.")
    ] = None,
    voxel: Annotated[float | None, Option(min=0.01, max=100, help="Its width in metres. By default, fitted.")] = None,
    units: Annotated[str | None, Option(metavar="m|ft|us-ft", help="Overrides the files' unit.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Overrides the preset's.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**32, help="Overrides the preset's.")] = None,
    learning_rate: Annotated[float | None, Option(min=1e-6, max=1, help="Overrides the preset's.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any field of the recipe: network.nested=false.")
    ] = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="`auto` takes CUDA if torch has it.")] = "auto",
    threads: Annotated[int | None, Option(min=1, max=1024, help="Cores to use. By default, all.")] = None,
    description: Annotated[str, Option(help="For the model card.")] = "",
) -> None:
    """Train a model on labelled files, from scratch or from another model."""
    from model_export.data.class_map import read_class_map
    from model_export.data.datasets.catalog import find_dataset
    from model_export.export import export_bundle
    from model_export.recipe import parse_settings
    from model_export.training import trainer
    from model_export.training.curves import CURVES_FILE, write_curves
    from model_export.training.plan import Request, plan
    from tilelabel.inference.bundle import find_bundle
    from tilelabel.runtime.resources import Resources

    resources = Resources.from_environment()
    overrides = {"steps": steps, "seed": seed, "learning_rate": learning_rate}
    given_overrides = {name: value for name, value in overrides.items() if value is not None}
    request = Request(
        data,
        class_map=read_class_map(classes) if classes else None,
        validation=validate,
        dataset=find_dataset(dataset) if dataset else None,
        preset=preset,
        parent=find_bundle(start_from, resources.models_dir) if start_from else None,
        voxel=voxel,
        attributes=None if attributes is None else _parse_attributes(attributes),
        units=_one_of(LengthUnit, "units", units) if units else None,
        settings=parse_settings(settings or []) | given_overrides,
    )
    chosen_device = trainer.choose_device(_one_of(Device, "device", device))
    with display.progress_bar() as show:
        recipe, corpus = plan(request, display.warn, lambda percent: show("reading", percent))
        _print_plan(recipe, corpus, chosen_device)

        def on_milestone(history: "list[HistoryEntry]") -> None:
            write_curves(history, run)
            _print_milestone(history[-1], recipe.steps)

        result = trainer.train(
            corpus,
            recipe,
            run,
            start_from=request.parent,
            device=chosen_device,
            cores=threads or resources.threads,
            on_resume=lambda step: display.messages.print(f"{step:,} of {recipe.steps:,} steps are done already"),
            on_step=lambda step, _: show(f"step {step:,}", 100 * step / recipe.steps),
            on_milestone=on_milestone,
        )
        show("exporting", 100)
        export_bundle(result, run, description)

    final_scores = result.history[-1].validation
    if final_scores:
        display.print_evaluation(final_scores)
    message = f"\nThe model is ready for --model {run}. Its curves are in {run / CURVES_FILE}"
    display.output.print(message, soft_wrap=True)


def _parse_attributes(text: str) -> tuple[Attribute, ...]:
    names = text.lower().replace("color", "colour").replace(",", " ").split()
    return tuple(_one_of(Attribute, "attributes", name) for name in names)


def _one_of(literal_type: Any, option: str, text: str) -> Any:
    """`text` in lower case, checked to be one of the values of a Literal type."""
    choices = get_args(literal_type)
    choice = text.strip().lower()
    if choice not in choices:
        raise BadOptionError(f"--{option} takes {', '.join(choices)}, and not {text!r}")
    return choice


def _print_plan(recipe: "Recipe", corpus: "Corpus", device: str) -> None:
    rows = []
    for entry, point_count in zip(corpus.classes, corpus.class_points(), strict=True):
        rows.append([entry.name, str(entry.code), f"{point_count:,}"])
    display.print_table(["Class", "Written as", "Training points"], rows)

    message = (
        f"Training {recipe.network.architecture} on {device} for {recipe.steps:,} steps, "
        f"with voxels of {recipe.preprocessing.voxel_width:g} m, on {corpus.files:,} files"
    )
    validation_points = sum(len(tile.points.xyz) for tile in corpus.validation)
    if validation_points:
        validation_sites = {tile.site for tile in corpus.validation}
        training_sites = {tile.site for tile in corpus.tiles}
        source = "their ends" if validation_sites & training_sites else f"{len(validation_sites):,} others"
        message += f", and validating on {validation_points:,} points of {source}"
    display.output.print(message, soft_wrap=True)


def _print_milestone(milestone: "HistoryEntry", total_steps: int) -> None:
    message = f"step {milestone.step:,} of {total_steps:,}: loss {milestone.loss:.4f}"
    scores = milestone.validation
    if scores:
        message += f", overall accuracy {scores.overall_accuracy:.1%}, mean IoU {scores.mean_iou:.1%}"
    display.messages.print(message)
