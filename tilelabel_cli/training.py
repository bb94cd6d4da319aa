"""The commands `train`, `export` and `simulate`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from typer import Argument, Option

from tilelabel_cli import display

LOG_EVERY = 250  # steps


def train(
    corpus: Annotated[Path, Argument(metavar="CORPUS", help="A corpus.json. Only its train/ files are read.")],
    run: Annotated[Path, Argument(metavar="RUN", help="The run's folder. Repeat the command to resume.")],
    preset: Annotated[str, Option(metavar="NAME|FILE", help="A preset, or a recipe as JSON.")] = "airborne",
    steps: Annotated[int | None, Option(min=1, help="Overrides the preset's.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**32, help="Overrides the preset's.")] = None,
    learning_rate: Annotated[float | None, Option(min=1e-6, max=1, help="Overrides the preset's.")] = None,
    start_from: Annotated[str | None, Option(metavar="NAME|DIR", help="Go on from this model's weights.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="`auto` takes CUDA if torch has it.")] = "auto",
    threads: Annotated[int, Option(min=1, help="CPU threads for torch.")] = 1,
) -> None:
    """Train a PointNest."""
    from model_export.presets import find_recipe
    from model_export.training import trainer
    from model_export.training.corpus import Corpus
    from tilelabel.bundle import find_bundle

    overrides = {"steps": steps, "seed": seed, "learning_rate": learning_rate}
    recipe = find_recipe(preset).model_copy(update={name: x for name, x in overrides.items() if x is not None})
    parent = find_bundle(start_from) if start_from else None
    chosen_device = trainer.set_up_torch(device, threads)
    losses: list[float] = []
    with display.progress_bar() as show:

        def on_step(step: int, loss: float) -> None:
            losses.append(loss)
            show(f"step {step:,}", 100 * step / recipe.steps)
            if step % LOG_EVERY == 0 or step == recipe.steps:
                display.messages.print(f"step {step:,} of {recipe.steps:,}: loss {fmean(losses):.4f}")
                losses.clear()

        trainer.train(Corpus(corpus), recipe, run, start_from=parent, device=chosen_device, on_step=on_step)
    display.output.print(f"Training is complete. Make a bundle with: tilelabel export {run} BUNDLE", soft_wrap=True)


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder of `tilelabel train`, finished or not.")],
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="The folder to write. It names the model.")],
    description: Annotated[str, Option(help="For the model card.")] = "",
) -> None:
    """Turn a training run into a bundle for `--model`."""
    from model_export.export import export_bundle
    from model_export.training.checkpoint import Checkpoint

    with display.messages.status("exporting"):
        card = export_bundle(Checkpoint.load(run), bundle, description).card
    display.output.print(
        f"Wrote {bundle}: {card.parameters:,} parameters, {card.training.steps:,} steps", soft_wrap=True
    )


def simulate(
    destination: Annotated[Path, Argument(metavar="OUT", help="A .las or .laz file.")],
    size: Annotated[float, Option(help="The tile's side in metres.")] = 100,
    density: Annotated[float, Option(help="Pulses per m².")] = 10,
    seed: Annotated[int, Option(min=0)] = 0,
    landscape: Annotated[str, Option(help="village, city, industry, hill-town, polder, hills or alpine.")] = "village",
) -> None:
    """Write a simulated airborne scan, with its true classes."""
    from model_export import simulation as simulator

    simulator.check_name(destination)
    scan = simulator.simulate(size, density, seed, landscape)
    simulator.write_scan(scan, destination)
    display.output.print(f"Wrote {len(scan.xyz):,} simulated points to {destination}", soft_wrap=True)
