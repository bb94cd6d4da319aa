"""All that a run writes: the labelled cloud, and the products that its options ask for."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyproj

from api_schemas.options import PRODUCT_SUFFIXES, LabelOptions, Product
from api_schemas.report import Report
from tilelabel.class_rules import ClassRules
from tilelabel.formats import Cloud
from tilelabel.formats.cloud import Advance, Verdicts
from tilelabel.formats.output import atomic_output, check_destination, choose_writer, stem_of
from tilelabel.formats.units import MetricFrame
from tilelabel.products.view import point_facts, write_view


def product_paths(destination: Path, options: LabelOptions) -> dict[Product, Path]:
    """Beside `a.laz` or `a.copc.laz` lie `a.dtm.tif` and the like."""
    return {key: destination.with_name(stem_of(destination) + PRODUCT_SUFFIXES[key]) for key in options.product_keys}


def check_outputs(destination: Path, options: LabelOptions, inputs: list[Path]) -> None:
    """Raise unless the result and every product can be written, and none of them is an input."""
    for path in (destination, *product_paths(destination, options).values()):
        check_destination(path, inputs)


class Outputs:
    """Whatever would stop the writing is raised on construction, before any work."""

    def __init__(
        self,
        cloud: Cloud,
        destination: Path,
        options: LabelOptions,
        rules: ClassRules,
        frame: MetricFrame,
        crs: pyproj.CRS | None,
    ) -> None:
        self._destination, self._options = destination, options
        self._cloud, self._rules, self._frame = cloud, rules, frame
        self._write = choose_writer(cloud, destination, rules.highest_code, options.confidence, crs)

    def write(
        self, verdicts: Verdicts, reference: np.ndarray | None, report: Report, advance: Advance
    ) -> dict[str, str]:
        """Write every file, or none, and return what belongs in `Report.products`.

        `reference` is each point's class as it was scored, 0 where it was not. `advance` is told of every point once.
        The cloud's warnings may grow.
        """
        options, paths = self._options, product_paths(self._destination, self._options)
        share = 1 / (1 + ("view" in paths))
        with ExitStack() as files:
            written = Verdicts(verdicts.classes, verdicts.confidence if options.confidence else None)
            self._write(files.enter_context(atomic_output(self._destination)), written, lambda n: advance(share * n))
            if "view" in paths:
                out = files.enter_context(atomic_output(paths["view"]))
                facts = point_facts(verdicts, reference, self._rules, options.merge_vegetation)
                write_view(out, self._cloud, self._frame, facts, lambda n: advance(share * n))
        return {key: path.name for key, path in paths.items() if key == "view"}
