"""Tables on standard output, and progress bars on standard error."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from api_schemas.metrics import ConfusionMatrix, Evaluation
from api_schemas.report import Report
from api_schemas.summary import Summary, TileOutcome

_MIN_MATRIX_COLUMN_WIDTH = 3  # characters, for a class code

# Without markup, brackets in a file's name stay text.
output = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that takes a caption and a percentage. The bar shows only on a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as progress:
        task = progress.add_task("starting", total=100)

        def show(caption: str, percent: float) -> None:
            progress.update(task, description=caption, completed=percent)

        yield show


def warn(text: str) -> None:
    messages.print(f"warning: {text}")


def print_table(headings: list[str], rows: Iterable[list[str]]) -> None:
    """Print a table with its first column aligned left, and the others right."""
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    output.print(table)


def print_report(report: Report) -> None:
    rows = []
    for entry in report.classes:
        confidence = f"{entry.mean_confidence:.1%}" if entry.mean_confidence else "-"
        rows.append([f"{entry.code} {entry.name}", f"{entry.points:,}", confidence])
    print_table(["Class", "Points", "Mean confidence"], rows)

    seconds = sum(report.seconds.values())
    output.print(f"{report.points:,} points in {seconds:.1f} s, by {report.model} on {report.provider}")
    for axes, unit in (("X and Y", report.horizontal_unit), ("Z", report.vertical_unit)):
        output.print(f"Unit of {axes}: {unit.name} ({unit.source})")
    if report.products:
        output.print("Products:", ", ".join(report.products.values()))
    if report.evaluation:
        print_evaluation(report.evaluation)


def print_tile(tile: TileOutcome) -> None:
    cause = f": {tile.error}" if tile.error else ""
    messages.print(f"{tile.name}: {tile.status}{cause}")
    if tile.report and tile.status == "labelled":
        for warning in tile.report.warnings:
            warn(f"{tile.name}: {warning}")


def print_summary(summary: Summary) -> None:
    if summary.total:
        print_report(summary.total)
    counts = Counter(tile.status for tile in summary.tiles)
    output.print("Tiles:", ", ".join(f"{count:,} {status}" for status, count in counts.most_common()))
    for tile in summary.failed:
        output.print(f"Failed: {tile.name}: {tile.error}", soft_wrap=True)


def print_evaluation(evaluation: Evaluation) -> None:
    rows = []
    for entry in evaluation.classes:
        scores = [f"{score:.1%}" for score in (entry.iou, entry.precision, entry.recall, entry.f1)]
        rows.append([f"{entry.code} {entry.name}", f"{entry.reference_points:,}", *scores])
    print_table(["Class", "Reference points", "IoU", "Precision", "Recall", "F1"], rows)
    output.print(f"Overall accuracy {evaluation.overall_accuracy:.1%}, mean IoU {evaluation.mean_iou:.1%}")
    _print_confusion_matrix(evaluation.confusion_matrix)


def _print_confusion_matrix(matrix: ConfusionMatrix) -> None:
    """Print it as plain lines, since a table would clip digits to fit the terminal."""
    rows = [["", *map(str, matrix.codes)]]
    for code, counts in zip(matrix.codes, matrix.counts, strict=True):
        if any(counts):
            rows.append([str(code), *map(str, counts)])
    width = _MIN_MATRIX_COLUMN_WIDTH
    for row in rows:
        width = max(width, *map(len, row))
    output.print("\nConfusion matrix: a row for each reference class, a column for each label")
    for row in rows:
        output.print(" ".join(cell.rjust(width) for cell in row), soft_wrap=True)
