"""All that a run writes: the labelled cloud, and the products that its options ask for."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyproj

from api_schemas.options import RASTERS, LabelOptions, Product
from api_schemas.report import Report
from tilelabel.errors import naming_write_errors, require_products_extra
from tilelabel.formats.cloud import PointCloud, PointLabels, chunk_spans
from tilelabel.formats.crs.file_crs import file_crs
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.formats.extra_dimensions import CONFIDENCE, HEIGHT
from tilelabel.formats.format import Writer
from tilelabel.formats.opening import open_cloud
from tilelabel.formats.output import atomic_output, format_of, product_paths, sync
from tilelabel.formats.writing import choose_writer, has_octree
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.copc_writer import CopcWriter
from tilelabel.products.extent import check_extent
from tilelabel.products.terrain import GROUND, Grid, Terrain, roles_by_code
from tilelabel.products.view import point_facts, write_view
from tilelabel.runtime.progress import Advance

if TYPE_CHECKING:
    from tilelabel.products.rasters import Rasters

HEIGHT_RESOLUTION = 1.0  # metres: of the terrain that heights are measured from


class Outputs:
    """Whatever would stop the writing is raised on construction, before any work."""

    def __init__(
        self,
        cloud: PointCloud,
        destination: Path,
        options: LabelOptions,
        rules: ClassRules,
        frame: MetricFrame,
        crs: pyproj.CRS | None,
    ) -> None:
        self._destination, self._options, self._paths = destination, options, product_paths(destination, options)
        self._cloud, self._rules, self._frame = cloud, rules, frame
        self._rasters = [key for key in self._paths if key in RASTERS]
        self._roles = roles_by_code(rules) if options.needs_terrain else np.empty(0)
        if placed := [key for key in self._paths if key != "view"]:
            require_products_extra(f"the product {placed[0]}")
        keeps_octree = has_octree(cloud) and not crs
        needs_octree = format_of(destination) == "copc" and not keeps_octree
        self._crs = file_crs(cloud, crs, frame) if placed or needs_octree else None
        if placed and not self._crs:
            cloud.warnings.add("the file has no usable CRS, so its products have none: the crs option gives one")
        extras = [CONFIDENCE] if options.confidence else []
        extras += [HEIGHT._replace(unit=frame.vertical.name)] if options.height_above_ground else []
        self._write: Writer = (
            CopcWriter(cloud, extras, self._crs).write
            if needs_octree
            else choose_writer(cloud, destination, rules.highest_code, extras, crs)
        )
        if self._rasters:
            check_extent(cloud, Grid(frame, options.resolution))

    def write(
        self, point_labels: PointLabels, reference: np.ndarray | None, report: Report, advance: Advance
    ) -> dict[str, str]:
        """Write every file, or none, and return what belongs in `Report.products`.

        `reference` is each point's class as it was scored, 0 where it was not. `advance` is told of every point once.
        The cloud's warnings may grow.
        """
        options, paths, rasters = self._options, self._paths, None
        passes = 1 + options.needs_terrain + len(self._rasters) + ("view" in paths)

        def step(points: float) -> None:
            advance(points / passes)

        with ExitStack() as stack:
            # The result takes its place last, so where it exists its products do.
            result = stack.enter_context(atomic_output(self._destination))
            files = {key: stack.enter_context(atomic_output(path)) for key, path in paths.items()}
            stack.enter_context(
                naming_write_errors("the result, a product or a scratch file in TMPDIR") if paths else nullcontext()
            )
            scratch = stack.enter_context(tempfile.TemporaryFile())
            terrains = {}
            if options.needs_terrain:
                terrains = build_terrains(self._cloud, self._frame, options, self._roles, scratch, point_labels, step)
            heights = terrains[HEIGHT_RESOLUTION].heights if options.height_above_ground else None
            self._write(result, replace(point_labels, heights=heights), step)
            sync(result)
            if self._rasters:
                rasters = self._write_rasters(terrains[options.resolution], files, step)
            if "view" in paths:
                facts = point_facts(point_labels, reference, self._rules, options.merge_vegetation)
                write_view(files["view"], self._cloud, self._frame, facts, step)
            if "stac" in paths:
                from tilelabel.products.stac import stac_item

                written = open_cloud(Path(result.name), ply_names=options.ply_names)
                files["stac"].write(
                    stac_item(self._cloud, written, self._destination, paths, self._crs, rasters, report)
                )
            for file in files.values():
                sync(file)
        return {key: path.name for key, path in paths.items()}

    def _write_rasters(self, terrain: Terrain, files: Mapping[Product, BinaryIO], advance: Advance) -> "Rasters":
        from tilelabel.products.rasters import Rasters

        rasters = Rasters(terrain, self._crs, self._frame.vertical.name)
        if rasters.strays:
            self._cloud.warnings.add(f"the rasters leave out points that lie far from all others: {rasters.strays:,}")
        for key in self._rasters:
            rasters.write(files[key], key)
            advance(self._cloud.point_count)
        return rasters


def build_terrains(
    cloud: PointCloud,
    frame: MetricFrame,
    options: LabelOptions,
    roles_of_codes: np.ndarray,
    scratch: BinaryIO,
    point_labels: PointLabels,
    advance: Advance,
) -> dict[float, Terrain]:
    """A terrain for each resolution that is needed."""
    rasters = [key for key in options.product_keys if key in RASTERS]
    wanted = [options.resolution] * bool(rasters) + [HEIGHT_RESOLUTION] * options.height_above_ground
    terrains = {resolution: Terrain(scratch, Grid(frame, resolution)) for resolution in wanted}
    classes = point_labels.classes if point_labels.standard is None else point_labels.standard
    has_ground = False
    for span, chunk in zip(chunk_spans(cloud.point_count), cloud.chunks(), strict=True):
        roles = roles_of_codes.take(classes[span]) * ~chunk.withheld
        has_ground |= bool((is_ground := roles == GROUND).any())
        for resolution, terrain in terrains.items():
            terrain.add(chunk.xyz, roles if rasters and resolution == options.resolution else roles * is_ground)
        advance(len(roles))
    if cloud.point_count and not has_ground and (options.height_above_ground or rasters != ["dsm"]):
        cloud.warnings.add("no point is ground, so the terrain and all heights above it are unknown")
    return terrains
