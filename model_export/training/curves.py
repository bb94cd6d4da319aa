"""A run's history, as data and as a picture."""

from pathlib import Path

from matplotlib.figure import Figure
from pydantic import TypeAdapter

from model_export.training.checkpoint import Milestone

HISTORY_FILE, CURVES_FILE = "history.json", "curves.png"


def write_curves(history: list[Milestone], run: Path) -> None:
    (run / HISTORY_FILE).write_bytes(TypeAdapter(list[Milestone]).dump_json(history, indent=2))
    scored = {each.step: each.validation for each in history if each.validation}
    figure = Figure((11 if scored else 5, 4), layout="constrained")
    loss = figure.add_subplot(1, 2 if scored else 1, 1, title="Training loss", xlabel="Step")
    loss.plot([each.step for each in history], [each.loss for each in history], marker=".")
    if scored:
        axes = figure.add_subplot(1, 2, 2, title="Validation IoU, %", xlabel="Step", ylim=(0, 100))
        curves: dict[str, dict[int, float]] = {}
        for step, scores in scored.items():
            for row in (row for row in scores.classes if row.reference_points):
                curves.setdefault(row.name, {})[step] = 100 * row.iou
        lines = [axes.plot(list(curve), list(curve.values()), marker=".")[0] for curve in curves.values()]
        lines += axes.plot(list(scored), [100 * scores.mean_iou for scores in scored.values()], "k--")
        legend = figure.legend(lines, [*curves, "mean"], loc="outside right center", ncols=1 + len(curves) // 17)
        for text in legend.get_texts():
            text.set_parse_math(False)
    figure.savefig(run / CURVES_FILE, dpi=110)
