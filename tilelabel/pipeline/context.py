"""What the tasks of one run share within a process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from api_schemas.options import LabelOptions, OutputFormat
from tilelabel.formats.cloud import CloudFile, PointCloud
from tilelabel.formats.crs.declared_units import parse_crs
from tilelabel.formats.crs.units import MetricFrame
from tilelabel.formats.output import check_outputs, format_of
from tilelabel.inference.bundle import Bundle
from tilelabel.inference.network import load_network
from tilelabel.inference.voting import Ensemble
from tilelabel.labels.class_rules import ClassRules
from tilelabel.labels.tile_labels import Labels
from tilelabel.products.array_outputs import ArrayOutputs, LabelArrays
from tilelabel.products.outputs import Outputs
from tilelabel.runtime.resources import Resources
from tilelabel.runtime.scratch import ScratchStore


@dataclass
class Tile:
    """A cloud to label, and where its result goes."""

    cloud: PointCloud
    destination: Path | LabelArrays
    reference: PointCloud | None = None  # the same points, with classes to score against
    outputs: Outputs | ArrayOutputs | None = field(default=None, init=False)  # see `RunContext.outputs`

    @property
    def clouds(self) -> list[PointCloud]:
        return [self.cloud, self.reference] if self.reference else [self.cloud]

    @property
    def output_format(self) -> OutputFormat | None:
        return format_of(self.destination) if isinstance(self.destination, Path) else None

    def check_destination(self, options: LabelOptions) -> None:
        """Raise unless every output file can be written, and none of them is an input."""
        if isinstance(self.destination, Path):
            inputs = [cloud.path for cloud in self.clouds if isinstance(cloud, CloudFile)]
            check_outputs(self.destination, options, inputs)


class RunContext:
    """The options, the models, the scratch store, and a way to open each tile by its number."""

    def __init__(
        self,
        open_tile: Callable[[int], Tile],
        scratch: ScratchStore,
        bundles: list[Bundle],
        options: LabelOptions,
        resources: Resources,
    ) -> None:
        self.tile = lru_cache(maxsize=1)(open_tile)  # the last one used stays open
        self.scratch = scratch
        self.bundles = bundles  # several vote as an ensemble
        self.options = options
        self.resources = resources
        self.card = bundles[0].card
        self.rules = ClassRules(self.card.classes, options)
        self.crs = parse_crs(options.crs)
        self.passes = options.votes * len(bundles)  # of a network over each block

    @cached_property
    def ensemble(self) -> Ensemble:
        networks = [load_network(bundle, self.options.device, self.resources.backend) for bundle in self.bundles]
        return Ensemble(networks, self.options.votes, self.options.voting)

    @property
    def provider(self) -> str:
        """The device or back end that runs the networks. Asking loads them."""
        return self.ensemble.networks[0].provider

    def outputs(self, tile: Tile, frame: MetricFrame) -> Outputs | ArrayOutputs:
        """What writes the tile's result. It is made once, and raises then whatever would stop the writing."""
        if tile.outputs is None:
            if isinstance(tile.destination, Path):
                tile.outputs = Outputs(tile.cloud, tile.destination, self.options, self.rules, frame, self.crs)
            else:
                tile.outputs = ArrayOutputs(tile.cloud, tile.destination, self.options, self.rules, frame)
        return tile.outputs

    def new_labels(self, tile: Tile, point_count: int) -> Labels:
        """Empty label columns for some or all of a tile's points."""
        is_scored = tile.reference is not None or self.options.evaluate
        return Labels(point_count, tile.cloud.has_class_field, self.rules, self.options, is_scored)
