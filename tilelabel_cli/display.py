"""Tables on standard output, and progress bars on standard error."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from api_schemas.metrics import Evaluation
from api_schemas.report import Report
from api_schemas.summary import Summary, TileOutcome

# Without markup, brackets in a file's name stay text.
output = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes a caption and a percentage. The bar shows only on a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as progress:
        task = progress.add_task("starting", total=100)
        yield lambda caption, percent: progress.update(task, description=caption, completed=percent)


def warn(text: str) -> None:
    messages.print(f"warning: {text}")


def print_table(headings: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    output.print(table)


def print_report(report: Report) -> None:
    print_table(
        ["Class", "Points", "Mean confidence"],
        (
            [f"{row.code} {row.name}", f"{row.points:,}", f"{row.mean_confidence:.1%}" if row.mean_confidence else "-"]
            for row in report.classes
        ),
    )
    seconds = sum(report.seconds.values())
    output.print(f"{report.points:,} points in {seconds:.1f} s, by {report.model} on {report.provider}")
    for axes, unit in (("X and Y", report.horizontal_unit), ("Z", report.vertical_unit)):
        output.print(f"Unit of {axes}: {unit.name} ({unit.source})")
    if report.products:
        output.print("Products:", ", ".join(report.products.values()))
    if report.evaluation:
        print_evaluation(report.evaluation)


def print_tile(tile: TileOutcome) -> None:
    messages.print(f"{tile.name}: {tile.status}" + (f": {tile.error}" if tile.error else ""))
    for warning in tile.report.warnings if tile.report and tile.status == "labelled" else ():
        warn(f"{tile.name}: {warning}")


def print_summary(summary: Summary) -> None:
    if summary.total:
        print_report(summary.total)
    counts = Counter(tile.status for tile in summary.tiles)
    output.print("Tiles:", ", ".join(f"{count:,} {status}" for status, count in counts.most_common()))
    for tile in summary.failed:
        output.print(f"Failed: {tile.name}: {tile.error}", soft_wrap=True)


def print_evaluation(evaluation: Evaluation) -> None:
    print_table(
        ["Class", "Reference points", "IoU", "Precision", "Recall", "F1"],
        (
            [f"{row.code} {row.name}", f"{row.reference_points:,}"]
            + [f"{score:.1%}" for score in (row.iou, row.precision, row.recall, row.f1)]
            for row in evaluation.classes
        ),
    )
    output.print(f"Overall accuracy {evaluation.overall_accuracy:.1%}, mean IoU {evaluation.mean_iou:.1%}")
    codes, counts = evaluation.confusion_matrix.codes, evaluation.confusion_matrix.counts
    rows = [[str(code), *map(str, row)] for code, row in zip(codes, counts, strict=True) if any(row)]
    width = max(len(cell) for row in rows for cell in row)
    output.print("\nConfusion matrix: a row for each reference class, a column for each label")
    for row in (["", *map(str, codes)], *rows):  # unwrapped, since a table would clip digits to fit the terminal
        output.print(" ".join(cell.rjust(max(width, 3)) for cell in row), soft_wrap=True)
