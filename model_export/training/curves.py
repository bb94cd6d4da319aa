"""A run's history, as JSON and as a plot of its loss and validation scores."""

from pathlib import Path

from matplotlib.figure import Figure
from pydantic import TypeAdapter

from api_schemas.metrics import Evaluation
from model_export.training.checkpoint import HistoryEntry

HISTORY_FILE = "history.json"
CURVES_FILE = "curves.png"

_ONE_PLOT_INCHES = (5, 4)
_TWO_PLOTS_INCHES = (11, 4)
_DOTS_PER_INCH = 110
_LEGEND_ROWS = 17


def write_curves(history: list[HistoryEntry], run: Path) -> None:
    """Write both files into the folder `run`."""
    (run / HISTORY_FILE).write_bytes(TypeAdapter(list[HistoryEntry]).dump_json(history, indent=2))

    scores_by_step = {entry.step: entry.validation for entry in history if entry.validation}
    figure = Figure(_TWO_PLOTS_INCHES if scores_by_step else _ONE_PLOT_INCHES, layout="constrained")
    plots = 2 if scores_by_step else 1
    loss_axes = figure.add_subplot(1, plots, 1, title="Training loss", xlabel="Step")
    loss_axes.plot([entry.step for entry in history], [entry.loss for entry in history], marker=".")
    if scores_by_step:
        _plot_iou(figure, scores_by_step)
    figure.savefig(run / CURVES_FILE, dpi=_DOTS_PER_INCH)


def _plot_iou(figure: Figure, scores_by_step: dict[int, Evaluation]) -> None:
    """Draw each class's IoU and their mean in the figure's right half."""
    curves: dict[str, dict[int, float]] = {}  # percent, by class and step
    for step, scores in scores_by_step.items():
        for row in scores.classes:
            if row.reference_points:
                curves.setdefault(row.name, {})[step] = 100 * row.iou

    axes = figure.add_subplot(1, 2, 2, title="Validation IoU, %", xlabel="Step", ylim=(0, 100))
    lines = []
    for curve in curves.values():
        lines += axes.plot(list(curve), list(curve.values()), marker=".")
    means = [100 * scores.mean_iou for scores in scores_by_step.values()]
    lines += axes.plot(list(scores_by_step), means, color="black", linestyle="--")

    legend_columns = 1 + len(curves) // _LEGEND_ROWS
    legend = figure.legend(lines, [*curves, "mean"], loc="outside right center", ncols=legend_columns)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a class's name may hold dollar signs
