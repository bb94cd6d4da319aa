"""The result of a run as arrays in memory, in place of files."""

import tempfile
from dataclasses import dataclass

import numpy as np

from api_schemas.options import LabelOptions
from api_schemas.report import Report
from tilelabel.errors import naming_write_errors
from tilelabel.formats.cloud import PointCloud, PointLabels, chunk_spans
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.formats.extra_dimensions import CONFIDENCE
from tilelabel.labels.class_rules import ClassRules
from tilelabel.products.outputs import HEIGHT_RESOLUTION, build_terrains
from tilelabel.products.terrain import roles_by_code
from tilelabel.runtime.progress import Advance


@dataclass
class LabelArrays:
    """A destination in memory, which a run fills with (N,) arrays. What no option asks for stays None."""

    classes: np.ndarray | None = None  # uint8
    confidence: np.ndarray | None = None  # float32, from 0 to 1
    height_above_ground: np.ndarray | None = None  # float32, in the unit of Z


class ArrayOutputs:
    """The counterpart of `Outputs` for a destination in memory. It makes no products."""

    def __init__(
        self, cloud: PointCloud, destination: LabelArrays, options: LabelOptions, rules: ClassRules, frame: MetricFrame
    ) -> None:
        self._cloud = cloud
        self._destination = destination
        self._options = options
        self._frame = frame
        self._roles = roles_by_code(rules) if options.height_above_ground else np.empty(0)

    def write(
        self, point_labels: PointLabels, reference: np.ndarray | None, report: Report, advance: Advance
    ) -> dict[str, str]:
        """Fill the destination, and return an empty `Report.products`."""
        self._destination.classes = point_labels.classes
        if self._options.confidence and point_labels.confidence is not None:
            self._destination.confidence = CONFIDENCE.as_floats(point_labels.confidence)
        if self._options.height_above_ground:
            self._destination.height_above_ground = self._heights(point_labels, advance)
        else:
            advance(self._cloud.point_count)
        return {}

    def _heights(self, point_labels: PointLabels, advance: Advance) -> np.ndarray:
        cloud = self._cloud
        heights = np.empty(cloud.point_count, np.float32)
        with naming_write_errors("the scratch file in TMPDIR"), tempfile.TemporaryFile() as scratch:
            terrains = build_terrains(cloud, self._frame, self._options, self._roles, scratch, point_labels, advance)
            for span, chunk in zip(chunk_spans(cloud.point_count), cloud.chunks(), strict=True):
                heights[span] = terrains[HEIGHT_RESOLUTION].heights(chunk.xyz)
        return heights
