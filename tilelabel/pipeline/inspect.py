"""The inspect stage: check a tile's header, and find its units and where it lies."""

import numpy as np
import pyproj

from tilelabel.blocks.tiling import in_range
from tilelabel.formats.cloud import PointCloud
from tilelabel.formats.crs.area_of_use import horizontal_part
from tilelabel.formats.crs.declared_units import declared_units
from tilelabel.formats.crs.units import MetricFrame, resolve_frame
from tilelabel.pipeline.context import RunContext
from tilelabel.pipeline.preflight import check_inputs
from tilelabel.pipeline.tasks import InspectResult, InspectTask
from tilelabel.runtime.progress import OnShare
from tilelabel.survey.layout import Box, Footprint

_SAMPLE_POINTS = 100_000
_STRAY_SHARE = 0.002  # of the points, on each side of a tile's core bounds
_MAX_STRAY_METRES = 400  # past the core bounds; points that lie further do not widen the tile


def run_inspect(task: InspectTask, context: RunContext, on_share: OnShare) -> InspectResult:
    """The writer is chosen and the network is loaded too, so that their failures come before any work."""
    tile = context.tile(task.tile)
    cloud = tile.cloud
    options = context.options
    tile.check_destination(options)
    check_inputs(cloud, tile.reference, context.card)
    frame = resolve_frame(cloud, options.units, options.z_units, context.crs)
    footprint = None
    if task.locate_by and cloud.point_count:
        footprint = _locate(cloud, frame, context.crs, task.locate_by == "header", on_share)
    context.outputs(tile, frame)
    return InspectResult(
        name=cloud.name,
        points=cloud.point_count,
        frame=frame,
        footprint=footprint,
        can_seek=all(source.can_seek for source in tile.clouds),
        needs_coding_bits=cloud.coding_bits is not None,
        provider=context.provider,
        warnings=sorted(cloud.warnings),
    )


def _locate(
    cloud: PointCloud, frame: MetricFrame, crs: pyproj.CRS | None, trusts_header: bool, on_share: OnShare
) -> Footprint | None:
    """By the header if it has usable bounds, and else by the points. None if no point has a usable position."""
    stated = _stated_box(cloud, frame) if trusts_header else None
    boxes = (stated, stated) if stated else _measured_boxes(cloud, frame, on_share)
    if not boxes:
        return None
    bounds, core_bounds = boxes
    system = _projection_key(declared_units(cloud, crs).projection)
    return Footprint(system=system, bounds=bounds, core_bounds=core_bounds, is_stated=bool(stated))


def _projection_key(crs: pyproj.CRS | None) -> str | None:
    """The projection's parameters as text, since writers name one projection in many ways but agree on those."""
    operation = horizontal_part(crs).coordinate_operation if crs else None
    if not operation:
        return None
    values = {"0"}  # writers may leave out parameters that are zero
    for parameter in operation.params:
        values.add(f"{float(parameter.value) * parameter.unit_conversion_factor:.5g}")
    return " ".join(sorted(values))


def _stated_box(cloud: PointCloud, frame: MetricFrame) -> Box | None:
    if cloud.stated_bounds is None:
        return None
    (west, south, _), (east, north, _) = cloud.stated_bounds
    corners = np.array([[west, west, east, east], [south, north, south, north], np.zeros(4)])
    frame.to_metres(corners)
    is_usable = west < east and south < north and in_range(corners).all()
    return _box_around(corners) if is_usable else None


def _measured_boxes(cloud: PointCloud, frame: MetricFrame, on_share: OnShare) -> tuple[Box, Box] | None:
    """The bounds of all points but far strays, and the core bounds, which leave out any strays."""
    stride = 1 + cloud.point_count // _SAMPLE_POINTS
    corners = []
    samples = []
    for chunk in cloud.chunks():
        frame.to_metres(chunk.xyz)
        xyz = chunk.xyz[:, in_range(chunk.xyz)]
        if xyz.size:
            corners += [xyz.min(1), xyz.max(1)]
            samples.append(xyz[:, ::stride].copy())
        on_share(0)  # lets the caller cancel
    if not corners:
        return None
    core_bounds = _box_around(np.hstack(samples), _STRAY_SHARE)
    lowest_allowed = np.subtract(core_bounds[:2], _MAX_STRAY_METRES)
    highest_allowed = np.add(core_bounds[2:], _MAX_STRAY_METRES)
    near_corners = np.array(corners)[:, :2].clip(lowest_allowed, highest_allowed)
    return _box_around(near_corners.T), core_bounds


def _box_around(points: np.ndarray, share_outside: float = 0) -> Box:
    """The box of (2 or 3, N) points, with `share_outside` of them beyond each side."""
    quantiles = [share_outside, 1 - share_outside]
    (west, south), (east, north) = np.quantile(points[:2], quantiles, axis=1, method="nearest").tolist()
    return west, south, east, north
