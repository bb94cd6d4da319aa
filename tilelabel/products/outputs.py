"""All that a run writes: the labelled cloud, and the products that its options ask for."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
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
from tilelabel.formats.extra_dimensions import CONFIDENCE, HEIGHT, ExtraDimension
from tilelabel.formats.format import Writer
from tilelabel.formats.opening import open_cloud
from tilelabel.formats.output import atomic_output, format_of, product_paths, sync
from tilelabel.formats.writing import choose_writer, has_octree
from tilelabel.geometry.terrain import HEIGHT_CELL
from tilelabel.geometry.voxels import MM_PER_METRE
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.copc_writer import CopcWriter
from tilelabel.products.extent import check_extent
from tilelabel.products.terrain import GROUND, Grid, Terrain, roles_by_code
from tilelabel.products.view import point_facts, write_view
from tilelabel.runtime.progress import Advance

if TYPE_CHECKING:
    from tilelabel.products.rasters import Rasters

HEIGHT_RESOLUTION = HEIGHT_CELL / MM_PER_METRE  # metres: of the terrain that heights are measured from
_RASTERS_WITHOUT_GROUND = ("dsm",)  # these are complete even if no point is ground


class Outputs:
    """The files of one tile. Whatever would stop their writing is raised on construction, before any labelling."""

    def __init__(
        self,
        cloud: PointCloud,
        destination: Path,
        options: LabelOptions,
        rules: ClassRules,
        frame: MetricFrame,
        crs: pyproj.CRS | None,
    ) -> None:
        self._cloud = cloud
        self._destination = destination
        self._options = options
        self._rules = rules
        self._frame = frame
        self._paths = product_paths(destination, options)
        self._rasters = [product for product in self._paths if product in RASTERS]
        self._roles = roles_by_code(rules) if options.needs_terrain else np.empty(0)

        georeferenced = [product for product in self._paths if product != "view"]
        if georeferenced:
            require_products_extra(f"the product {georeferenced[0]}")
        keeps_octree = has_octree(cloud) and not crs
        needs_octree = format_of(destination) == "copc" and not keeps_octree
        self._crs = file_crs(cloud, crs, frame) if georeferenced or needs_octree else None
        if georeferenced and not self._crs:
            cloud.warnings.add("the file has no usable CRS, so its products have none: the crs option gives one")

        extras = _extra_dimensions(options, frame)
        self._write_cloud: Writer
        if needs_octree:
            self._write_cloud = CopcWriter(cloud, extras, self._crs).write
        else:
            self._write_cloud = choose_writer(cloud, destination, rules.highest_code, extras, crs)
        if self._rasters:
            check_extent(cloud, Grid(frame, options.resolution))

    def write(
        self, point_labels: PointLabels, reference: np.ndarray | None, report: Report, advance: Advance
    ) -> dict[str, str]:
        """Write every file, or none, and return what belongs in `Report.products`.

        `reference` is each point's class as it was scored, 0 where it was not. `advance` is told of every point once.
        The cloud's warnings may grow.
        """
        options = self._options
        passes = 1 + options.needs_terrain + len(self._rasters) + ("view" in self._paths)

        def advance_pass(points: float) -> None:
            advance(points / passes)

        with ExitStack() as stack:
            # The result is renamed into place last, so where it exists its products do.
            result = stack.enter_context(atomic_output(self._destination))
            files = {product: stack.enter_context(atomic_output(path)) for product, path in self._paths.items()}
            if files:
                stack.enter_context(naming_write_errors("the result, a product or a scratch file in TMPDIR"))
            scratch = stack.enter_context(tempfile.TemporaryFile())

            terrains = {}
            if options.needs_terrain:
                terrains = build_terrains(
                    self._cloud, self._frame, options, self._roles, scratch, point_labels, advance_pass
                )
            heights = terrains[HEIGHT_RESOLUTION].heights if options.height_above_ground else None
            self._write_cloud(result, replace(point_labels, heights=heights), advance_pass)
            sync(result)

            rasters = None
            if self._rasters:
                rasters = self._write_rasters(terrains[options.resolution], files, advance_pass)
            if "view" in files:
                facts = point_facts(point_labels, reference, self._rules, options.merge_vegetation)
                write_view(files["view"], self._cloud, self._frame, facts, advance_pass)
            if "stac" in files:
                self._write_stac(files["stac"], Path(result.name), rasters, report)
            for file in files.values():
                sync(file)
        return {product: path.name for product, path in self._paths.items()}

    def _write_rasters(self, terrain: Terrain, files: Mapping[Product, BinaryIO], advance: Advance) -> "Rasters":
        from tilelabel.products.rasters import Rasters  # rasterio is optional

        rasters = Rasters(terrain, self._crs, self._frame.vertical.name)
        if rasters.strays:
            self._cloud.warnings.add(f"the rasters leave out points that lie far from all others: {rasters.strays:,}")
        for product in self._rasters:
            rasters.write(files[product], product)
            advance(self._cloud.point_count)
        return rasters

    def _write_stac(self, out: BinaryIO, result_path: Path, rasters: "Rasters | None", report: Report) -> None:
        from tilelabel.products.stac import stac_item  # pystac is optional

        result = open_cloud(result_path, ply_names=self._options.ply_names)
        out.write(stac_item(self._cloud, result, self._destination, self._paths, self._crs, rasters, report))


def _extra_dimensions(options: LabelOptions, frame: MetricFrame) -> list[ExtraDimension]:
    """The dimensions that the options add to each point."""
    extras = []
    if options.confidence:
        extras.append(CONFIDENCE)
    if options.height_above_ground:
        extras.append(HEIGHT._replace(unit=frame.vertical.name))
    return extras


def build_terrains(
    cloud: PointCloud,
    frame: MetricFrame,
    options: LabelOptions,
    roles_of_codes: np.ndarray,
    scratch: BinaryIO,
    point_labels: PointLabels,
    advance: Advance,
) -> dict[float, Terrain]:
    """The labelled cloud's terrains by resolution: one for the rasters and one for heights, as the options need."""
    rasters = [product for product in options.product_keys if product in RASTERS]
    terrains = {}
    if rasters:
        terrains[options.resolution] = Terrain(scratch, Grid(frame, options.resolution))
    if options.height_above_ground and HEIGHT_RESOLUTION not in terrains:
        terrains[HEIGHT_RESOLUTION] = Terrain(scratch, Grid(frame, HEIGHT_RESOLUTION))

    classes = point_labels.classes if point_labels.standard is None else point_labels.standard
    has_ground = False
    for span, chunk in zip(chunk_spans(cloud.point_count), cloud.chunks(), strict=True):
        roles = roles_of_codes.take(classes[span]) * ~chunk.withheld  # the role 0 leaves a point out
        is_ground = roles == GROUND
        has_ground |= bool(is_ground.any())
        for resolution, terrain in terrains.items():
            is_for_rasters = rasters and resolution == options.resolution
            terrain.add(chunk.xyz, roles if is_for_rasters else roles * is_ground)  # heights need only the ground
        advance(len(roles))

    needs_ground = options.height_above_ground or any(raster not in _RASTERS_WITHOUT_GROUND for raster in rasters)
    if cloud.point_count and needs_ground and not has_ground:
        cloud.warnings.add("no point is ground, so the terrain and all heights above it are unknown")
    return terrains
