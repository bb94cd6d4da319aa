"""Either backbone with the head."""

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


class Segmenter(nn.Module):
    """The two halves run apart in serving, so that a block's points pass through the head in small batches."""

    def __init__(self, config: NetworkConfig, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__()
        self.backbone: Backbone = (
            PointNest(config, preprocessing, classes)
            if isinstance(config, PointNestConfig)
            else PyramidPoint(config, preprocessing)
        )
        self.head = Head(config, preprocessing, classes)

    @classmethod
    def load(cls, bundle: Bundle) -> "Segmenter":
        network = cls(config_of(bundle), bundle.card.preprocessing, len(bundle.card.classes))
        try:
            network.load_state_dict(load_file(bundle.folder / WEIGHTS_FILE))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise ModelError(f"the {WEIGHTS_FILE} of model {bundle.card.name!r} is missing or damaged") from error
        return network

    def fold_norms(self) -> None:
        for unit in [module for module in self.modules() if isinstance(module, Unit)]:
            unit.fold_norm()


def voxel_bytes(config: NetworkConfig, preprocessing: Preprocessing) -> int:
    """As measured in ONNX Runtime, in multiples of the finest level's float32 features of all neighbours."""
    multiple = 5.0 if isinstance(config, PyramidPointConfig) else 1.6 if config.convolution == "max" else 10
    if preprocessing.crops_only:
        multiple *= 0.4  # a crop is at most about this share of a block
    return round(multiple * 4 * preprocessing.neighbours * config.widths[0])


def config_of(bundle: Bundle) -> NetworkConfig:
    try:
        return TypeAdapter(NetworkConfig).validate_python(
            bundle.card.network | {"architecture": bundle.card.architecture}
        )
    except ValidationError as error:
        raise ModelError(
            f"the network of model {bundle.card.name!r} is invalid: {describe_invalid(error.errors())}"
        ) from None
