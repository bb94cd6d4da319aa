"""What the steps of one run share within a process."""

from collections.abc import Callable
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


class Tile:
    def __init__(self, cloud: PointCloud, destination: Path | LabelArrays, reference: PointCloud | None = None) -> None:
        self.cloud, self.destination, self.reference = cloud, destination, reference
        self.outputs: Outputs | ArrayOutputs | None = None

    @property
    def output_format(self) -> OutputFormat | None:
        return format_of(self.destination) if isinstance(self.destination, Path) else None

    def check_destination(self, options: LabelOptions) -> None:
        if isinstance(self.destination, Path):
            inputs = [cloud.path for cloud in (self.cloud, self.reference) if isinstance(cloud, CloudFile)]
            check_outputs(self.destination, options, inputs)


class RunContext:
    """Several `bundles` vote as an ensemble. The tile that was last used stays open."""

    def __init__(
        self,
        open_tile: Callable[[int], Tile],
        scratch: ScratchStore,
        bundles: list[Bundle],
        options: LabelOptions,
        resources: Resources,
    ) -> None:
        self.tile, self.scratch, self.bundles = lru_cache(1)(open_tile), scratch, bundles
        self.options, self.resources, self.card = options, resources, bundles[0].card
        self.rules, self.crs = ClassRules(self.card.classes, options), parse_crs(options.crs)
        self.passes = options.votes * len(bundles)

    @cached_property
    def ensemble(self) -> Ensemble:
        networks = [load_network(bundle, self.options.device, self.resources.backend) for bundle in self.bundles]
        return Ensemble(networks, self.options.votes, self.options.voting)

    def outputs(self, tile: Tile, frame: MetricFrame) -> Outputs | ArrayOutputs:
        if tile.outputs is None:
            if isinstance(tile.destination, Path):
                tile.outputs = Outputs(tile.cloud, tile.destination, self.options, self.rules, frame, self.crs)
            else:
                tile.outputs = ArrayOutputs(tile.cloud, tile.destination, self.options, self.rules, frame)
        return tile.outputs

    def labels(self, tile: Tile, points: int) -> Labels:
        is_scored = tile.reference is not None or self.options.evaluate
        return Labels(points, tile.cloud.has_class_field, self.rules, self.options, is_scored)
