"""Pooling the reports of several tiles into one. Counts are added, so each point weighs the same."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from api_schemas.metrics import ClassCount
from api_schemas.report import Report, Stage
from api_schemas.summary import Summary, TileOutcome
from tilelabel.evaluation.metrics import Confusion


def summarize(outcomes: Iterable[TileOutcome], on_tile: Callable[[TileOutcome], None] | None) -> Summary:
    """All outcomes by name, and their pooled report. `on_tile` is called with each as it arrives."""
    tiles = []
    for outcome in outcomes:
        tiles.append(outcome)
        if on_tile:
            on_tile(outcome)
    tiles.sort(key=lambda tile: tile.name)
    reports = [tile.report for tile in tiles if tile.report]
    return Summary(tiles=tiles, total=pool_reports(reports) if reports else None)


def pool_reports(reports: list[Report]) -> Report:
    """One report for all. Units are the first tile's. Warnings and products stay with their tiles."""
    counts_by_code = defaultdict[int, list[ClassCount]](list)
    seconds = defaultdict[Stage, float](float)
    for report in reports:
        for count in report.classes:
            counts_by_code[count.code].append(count)
        for stage, spent in report.seconds.items():
            seconds[stage] = round(seconds[stage] + spent, 3)
    warned = sum(bool(report.warnings) for report in reports)
    providers = {report.provider for report in reports}
    pooled = {
        "points": sum(report.points for report in reports),
        "classes": [_pool_class(counts_by_code[code]) for code in sorted(counts_by_code)],
        "evaluation": Confusion.pooled(report.evaluation for report in reports if report.evaluation),
        "provider": ",".join(sorted(providers)),
        "products": {},
        "warnings": [f"tiles with warnings of their own: {warned:,}"] if warned else [],
        "seconds": dict(seconds),
    }
    return reports[0].model_copy(update=pooled)


def _pool_class(counts: list[ClassCount]) -> ClassCount:
    """One class's count over several tiles. Tiles without a confidence are left out of its mean."""
    rated = [(count.points, count.mean_confidence) for count in counts if count.mean_confidence is not None]
    mean_confidence = None
    if rated:
        rated_points = sum(points for points, _ in rated)
        confidence_sum = sum(points * confidence for points, confidence in rated)
        mean_confidence = round(confidence_sum / rated_points, 4)
    total = sum(count.points for count in counts)
    return counts[0].model_copy(update={"points": total, "mean_confidence": mean_confidence})
