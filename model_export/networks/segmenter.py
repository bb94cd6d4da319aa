"""The whole network: either backbone, and the head."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from api_schemas.model_card import Preprocessing
from api_schemas.problem import describe_invalid
from model_export.networks.layers import Backbone, Head, Unit
from model_export.networks.pointnest import PointNest, PointNestConfig
from model_export.networks.pyramid_point import PyramidPoint, PyramidPointConfig
from tilelabel.errors import ModelError
from tilelabel.inference.bundle import WEIGHTS_FILE, Bundle

NetworkConfig = Annotated[PointNestConfig | PyramidPointConfig, Field(discriminator="architecture")]

# Peak memory as measured in ONNX Runtime, in multiples of the finest level's (V, K, C) tensor.
_PYRAMID_POINT_MEMORY = 5.0
_POINTNEST_MEMORY = {"max": 1.6, "edge": 10.0, "randla": 10.0}  # by convolution
_CROP_SHARE = 0.4  # a crop holds at most about this share of a block's voxels
_FLOAT32_BYTES = 4


class Segmenter(nn.Module):
    """A backbone and a head. They run separately, so that a block's points can pass the head in small batches."""

    def __init__(self, config: NetworkConfig, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__()
        self.backbone: Backbone
        if isinstance(config, PointNestConfig):
            self.backbone = PointNest(config, preprocessing, classes)
        else:
            self.backbone = PyramidPoint(config, preprocessing)
        self.head = Head(config, preprocessing, classes)

    @classmethod
    def load(cls, bundle: Bundle) -> "Segmenter":
        """The bundle's network with its weights."""
        network = cls(config_of(bundle), bundle.card.preprocessing, len(bundle.card.classes))
        try:
            network.load_state_dict(load_file(bundle.folder / WEIGHTS_FILE))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise ModelError(f"the {WEIGHTS_FILE} of model {bundle.card.name!r} is missing or damaged") from error
        return network

    def fold_norms(self) -> None:
        """Merge each `Unit`'s batch norm into its linear layer, for inference."""
        units = [module for module in self.modules() if isinstance(module, Unit)]
        for unit in units:
            unit.fold_norm()


def voxel_bytes(config: NetworkConfig, preprocessing: Preprocessing) -> int:
    """The memory that inference needs for each voxel of a block."""
    multiple = _POINTNEST_MEMORY[config.convolution] if isinstance(config, PointNestConfig) else _PYRAMID_POINT_MEMORY
    if preprocessing.crops_only:
        multiple *= _CROP_SHARE
    return round(multiple * _FLOAT32_BYTES * preprocessing.neighbours * config.widths[0])


def config_of(bundle: Bundle) -> NetworkConfig:
    """The network settings on a bundle's card, validated."""
    card = bundle.card
    try:
        return TypeAdapter(NetworkConfig).validate_python(card.network | {"architecture": card.architecture})
    except ValidationError as error:
        cause = describe_invalid(error.errors())
        raise ModelError(f"the network of model {card.name!r} is invalid: {cause}") from None
