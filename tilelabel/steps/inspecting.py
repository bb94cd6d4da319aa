"""The first step: a tile's header, units and place."""

import numpy as np

from tilelabel.formats import Cloud
from tilelabel.formats.cloud import require_attributes
from tilelabel.formats.declared_units import declared_units
from tilelabel.formats.las_reader import LasCloud
from tilelabel.formats.units import MetricFrame, resolve_frame
from tilelabel.metrics import check_point_counts
from tilelabel.products import check_outputs
from tilelabel.progress import OnShare
from tilelabel.steps.bench import Bench
from tilelabel.steps.orders import Box, Footprint, Inspect, Inspected
from tilelabel.tiling import in_range

_SAMPLED_POINTS, _STRAY_SHARE = 100_000, 0.002


def inspect(order: Inspect, bench: Bench, on_share: OnShare) -> Inspected:
    tile, options = bench.tile(order.tile), bench.options
    cloud, clouds = tile.cloud, [each for each in (tile.cloud, tile.reference) if each]
    check_outputs(tile.destination, options, [each.path for each in clouds])
    require_attributes(cloud, bench.card.preprocessing.attributes)
    if tile.reference:
        check_point_counts(cloud, tile.reference)
    frame, footprint = resolve_frame(cloud, options.units, options.z_units, bench.crs), None
    if order.locate_by and cloud.point_count:
        stated = _stated_box(cloud, frame) if order.locate_by == "header" else None
        if boxes := (stated, stated) if stated else _measured_boxes(cloud, frame, on_share):
            system = getattr(declared_units(cloud, bench.crs).projection, "name", "").partition(" + ")[0] or None
            footprint = Footprint(system=system, reach=boxes[0], bulk=boxes[1], is_stated=bool(stated))
    bench.outputs(tile, frame)
    return Inspected(
        name=cloud.name,
        points=cloud.point_count,
        frame=frame,
        footprint=footprint,
        can_seek=all(each.can_seek for each in clouds),
        notes_coding=isinstance(cloud, LasCloud) and cloud.coding_bits is not None,
        provider=bench.panel.networks[0].provider,
        warnings=sorted(cloud.warnings),
    )


def _stated_box(cloud: Cloud, frame: MetricFrame) -> Box | None:
    if not isinstance(cloud, LasCloud):
        return None
    (west, south, _), (east, north, _) = cloud.stated_bounds
    frame.to_metres(corners := np.array([[west, west, east, east], [south, north, south, north], np.zeros(4)]))
    return _box(corners, 0) if west < east and south < north and in_range(corners).all() else None


def _measured_boxes(cloud: Cloud, frame: MetricFrame, on_share: OnShare) -> tuple[Box, Box] | None:
    """Of all the points, and of all but strays."""
    corners, sample = [], []
    for chunk in cloud.chunks():
        frame.to_metres(chunk.xyz)
        if (xyz := chunk.xyz[:, in_range(chunk.xyz)]).size:
            corners += [xyz.min(1), xyz.max(1)]
            sample.append(xyz[:, :: 1 + cloud.point_count // _SAMPLED_POINTS].copy())
        on_share(0)
    return (_box(np.transpose(corners), 0), _box(np.hstack(sample), _STRAY_SHARE)) if corners else None


def _box(xyz: np.ndarray, outside: float) -> Box:
    (west, south), (east, north) = np.quantile(xyz[:2], [outside, 1 - outside], axis=1, method="nearest").tolist()
    return west, south, east, north
