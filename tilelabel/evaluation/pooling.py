"""The figures of several tiles as one. Counts are added, so each point weighs the same."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from api_schemas.metrics import ClassCount
from api_schemas.report import Report, Stage
from api_schemas.summary import Summary, TileOutcome
from tilelabel.evaluation.metrics import Confusion


def summarize(outcomes: Iterable[TileOutcome], on_tile: Callable[[TileOutcome], None] | None) -> Summary:
    tiles = []
    for outcome in outcomes:
        tiles.append(outcome)
        if on_tile:
            on_tile(outcome)
    tiles.sort(key=lambda tile: tile.name)
    reports = [tile.report for tile in tiles if tile.report]
    return Summary(tiles=tiles, total=pool_reports(reports) if reports else None)


def pool_reports(reports: list[Report]) -> Report:
    """Units are the first tile's. Warnings and products stay with their tiles."""
    rows, seconds = defaultdict[int, list[ClassCount]](list), defaultdict[Stage, float](float)
    for report in reports:
        for row in report.classes:
            rows[row.code].append(row)
        for stage, spent in report.seconds.items():
            seconds[stage] = round(seconds[stage] + spent, 3)
    warned, providers = sum(bool(each.warnings) for each in reports), {each.provider for each in reports}
    pooled = {
        "points": sum(report.points for report in reports),
        "classes": [_pool_class(rows[code]) for code in sorted(rows)],
        "evaluation": Confusion.pooled(filter(None, (report.evaluation for report in reports))),
        "provider": ",".join(sorted(providers)),
        "products": {},
        "warnings": [f"tiles with warnings of their own: {warned:,}"] if warned else [],
        "seconds": dict(seconds),
    }
    return reports[0].model_copy(update=pooled)


def _pool_class(rows: list[ClassCount]) -> ClassCount:
    judged = [(row.points, row.mean_confidence) for row in rows if row.mean_confidence is not None]
    weight = sum(points for points, _ in judged)
    mean = round(sum(points * confidence for points, confidence in judged) / weight, 4) if judged else None
    return rows[0].model_copy(update={"points": sum(row.points for row in rows), "mean_confidence": mean})
