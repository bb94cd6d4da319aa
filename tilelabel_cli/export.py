"""`tilelabel export`: turn a training run into a model bundle."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tilelabel_cli import display


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder of `tilelabel train`, finished or not.")],
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="The folder to write. It names the model.")],
    description: Annotated[str, Option(help="For the model card.")] = "",
) -> None:
    """Make a bundle of a training run, without its checkpoint."""
    from model_export.export import export_bundle
    from model_export.training.checkpoint import Checkpoint

    with display.messages.status("exporting"):
        checkpoint = Checkpoint.load(run)
        card = export_bundle(checkpoint, bundle, description).card
    message = f"Wrote {bundle}: {card.parameters:,} parameters, {card.training.steps:,} steps"
    display.output.print(message, soft_wrap=True)
