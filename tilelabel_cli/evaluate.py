"""`tilelabel evaluate`: score labelled files against reference classes."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

import tilelabel
from tilelabel_cli import display
from tilelabel_cli.isolation import continue_in_child
from tilelabel_cli.options import AsJson, label_option


def evaluate(
    predicted: Annotated[Path, Argument(metavar="PREDICTED", help="A labelled file, or a folder of them.")],
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="The same points in the same order.")],
    merge_vegetation: Annotated[bool, label_option("merge_vegetation")] = False,
    as_json: AsJson = False,
) -> None:
    """Score one file's classes against another's."""
    continue_in_child(f"comparing {predicted} with {reference}")
    with display.progress_bar() as show:
        evaluation = tilelabel.evaluate(
            predicted, reference, merge_vegetation=merge_vegetation, on_progress=partial(show, "comparing")
        )
    if as_json:
        print(evaluation.model_dump_json(indent=2))
    else:
        display.print_evaluation(evaluation)
