"""The first step: a tile's header, units and place."""

import numpy as np
import pyproj

from tilelabel.blocks.tiling import in_range
from tilelabel.evaluation.metrics import check_point_counts
from tilelabel.formats.cloud import PointCloud, require_attributes
from tilelabel.formats.crs.declared_units import declared_units
from tilelabel.formats.crs.units import MetricFrame, resolve_frame
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.tasks import InspectResult, InspectTask
from tilelabel.runtime.progress import OnShare
from tilelabel.survey.layout import Box, Footprint

_SAMPLED_POINTS, _STRAY_SHARE = 100_000, 0.002
_FAR = 400  # metres past the bulk of a tile


def run_inspect(task: InspectTask, context: RunContext, on_share: OnShare) -> InspectResult:
    tile, options = context.tile(task.tile), context.options
    cloud, clouds = tile.cloud, [each for each in (tile.cloud, tile.reference) if each]
    tile.check_destination(options)
    require_attributes(cloud, context.card.preprocessing.attributes)
    if tile.reference:
        check_point_counts(cloud, tile.reference)
    frame, footprint = resolve_frame(cloud, options.units, options.z_units, context.crs), None
    if task.locate_by and cloud.point_count:
        stated = _stated_box(cloud, frame) if task.locate_by == "header" else None
        if boxes := (stated, stated) if stated else _measured_boxes(cloud, frame, on_share):
            system = _grid_of(declared_units(cloud, context.crs).projection)
            footprint = Footprint(system=system, reach=boxes[0], bulk=boxes[1], is_stated=bool(stated))
    context.outputs(tile, frame)
    return InspectResult(
        name=cloud.name,
        points=cloud.point_count,
        frame=frame,
        footprint=footprint,
        can_seek=all(each.can_seek for each in clouds),
        notes_coding=cloud.coding_bits is not None,
        provider=context.ensemble.networks[0].provider,
        warnings=sorted(cloud.warnings),
    )


def _grid_of(crs: pyproj.CRS | None) -> str | None:
    """Writers name one projection in many ways, but agree on its numbers."""
    if crs and (crs.is_compound or crs.is_bound):
        return _grid_of(crs.sub_crs_list[0] if crs.is_compound else crs.source_crs)
    if not (crs and crs.coordinate_operation):
        return None
    values = {f"{float(each.value) * each.unit_conversion_factor:.5g}" for each in crs.coordinate_operation.params}
    return " ".join(sorted(values | {"0"}))


def _stated_box(cloud: PointCloud, frame: MetricFrame) -> Box | None:
    if cloud.stated_bounds is None:
        return None
    (west, south, _), (east, north, _) = cloud.stated_bounds
    frame.to_metres(corners := np.array([[west, west, east, east], [south, north, south, north], np.zeros(4)]))
    return _box(corners, 0) if west < east and south < north and in_range(corners).all() else None


def _measured_boxes(cloud: PointCloud, frame: MetricFrame, on_share: OnShare) -> tuple[Box, Box] | None:
    """Of all but far strays, and of all but any."""
    corners, sample = [], []
    for chunk in cloud.chunks():
        frame.to_metres(chunk.xyz)
        if (xyz := chunk.xyz[:, in_range(chunk.xyz)]).size:
            corners += [xyz.min(1), xyz.max(1)]
            sample.append(xyz[:, :: 1 + cloud.point_count // _SAMPLED_POINTS].copy())
        on_share(0)
    if not corners:
        return None
    bulk = _box(np.hstack(sample), _STRAY_SHARE)
    near = np.array(corners)[:, :2].clip(np.subtract(bulk[:2], _FAR), np.add(bulk[2:], _FAR))
    return _box(near.T, 0), bulk


def _box(xyz: np.ndarray, outside: float) -> Box:
    (west, south), (east, north) = np.quantile(xyz[:2], [outside, 1 - outside], axis=1, method="nearest").tolist()
    return west, south, east, north
