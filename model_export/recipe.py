"""A recipe: a network, its preprocessing and its training schedule."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from api_schemas.model_card import Preprocessing
from api_schemas.problem import describe_invalid
from model_export.networks.segmenter import NetworkConfig
from tilelabel.errors import BadOptionError

_LENGTHS = ("voxel_width", "voxel_height", "block_size", "halo", "blend", "crop_radius")  # of `Preprocessing`
_LENGTH_DECIMALS = 4  # of a metre


class Variety(BaseModel):
    """Simulation and augmentation that prepare an airborne model for unfamiliar surveys.

    It needs the nine classes of a corpus manifest.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    simulated: float = Field(0, ge=0, le=1, description="The share of crops that are simulated.")
    faults: float = Field(0, ge=0, le=1, description="The share of crops that get noise, offset strips or gaps.")
    thin_floors: float = Field(0, ge=0, le=1, description="The share of forest crops that lose most of their floor.")
    scrub: float = Field(0, ge=0, le=1, description="The share whose ground is nearly hidden under shrubs.")
    normalised: float = Field(0, ge=0, le=1, description="The share of crops whose z is the height above ground.")
    bent: float = Field(0, ge=0, le=1, description="The share of real crops that are laid over hills.")
    closed_crowns: float = Field(0, ge=0, le=1, description="The share of real crops whose crowns are made opaque.")
    hedges: float = Field(0, ge=0, le=1, description="The share of real crops that get artificial hedges.")
    landscapes: dict[str, PositiveFloat] = Field(
        {
            "village": 5,
            "city": 3,
            "industry": 2,
            "hill-town": 8,
            "polder": 1.3,
            "hills": 2.5,
            "alpine": 1.2,
            "downtown": 3.5,
            "old-town": 1.5,
            "logistics": 1.3,
            "plain": 4,
            "coast": 3,
            "forest": 4,
        },
        min_length=1,
        description="The relative frequency of each landscape among the simulated scenes.",
    )
    streams: int = Field(
        1,
        ge=1,
        le=64,
        description="Independent sequences of simulated scenes, which the steps use in turn. "
        "Each belongs to one loader process, so that no scene is simulated twice.",
    )

    @model_validator(mode="before")
    @classmethod
    def _without_pasted(cls, fields: object) -> object:
        """Ignore the setting `pasted`, which recipes and checkpoints of 0.1.0 hold."""
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if name != "pasted"}
        return fields


class Recipe(BaseModel):
    """Everything but the data that decides the weights."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    network: NetworkConfig
    preprocessing: Preprocessing
    steps: int = Field(ge=1, le=10**9)
    seed: int = Field(0, ge=0, le=2**32)
    crops_per_step: int = Field(
        ge=2, le=1024, description="Batch norm needs two, since a crop may hold a single voxel."
    )
    crop_columns: PositiveInt | None = Field(
        description="Occupied voxel columns in a typical square crop. Without it, crops are those of potential voting."
    )
    crop_voxel_limit: PositiveInt | None = Field(
        None, description="A square crop with more voxels, as in a tall forest, is cut smaller."
    )
    variety: Variety | None = None
    optimizer: Literal["muon", "adam", "sgd"] = "muon"
    learning_rate: PositiveFloat
    epochs: PositiveInt = Field(100, description="The number of equal parts of the run, for `decay`.")
    decay: float | None = Field(
        None, gt=0, le=1, description="The learning rate's factor per epoch. Without it, the rate follows a cosine."
    )
    class_weights: bool = Field(False, description="Weigh each class by 1 / (its share of the points + 0.02).")
    overlap_weight: NonNegativeFloat = Field(0.5, description="The weight of the soft IoU in the loss.")
    floor_share: float = Field(
        0, ge=0, lt=1, description="The least share of a crop's loss that falls on the points near its floor."
    )
    frozen_from: float = Field(0.6, ge=0, le=1, description="From this share of the run, batch norms are frozen.")
    averaged_from: float = Field(1, ge=0, le=1, description="The result is the mean of the weights from this share on.")

    @model_validator(mode="after")
    def _one_width_per_level(self) -> Self:
        if len(self.network.widths) != self.preprocessing.levels:
            raise ValueError("network.widths must hold one width for each of preprocessing.levels")
        return self

    @property
    def simulated_share(self) -> float:
        """The share of crops that are simulated."""
        return self.variety.simulated if self.variety else 0

    def changed(self, changes: Mapping[str, object]) -> "Recipe":
        """A validated copy with `changes`, which are by dotted name, such as network.nested.

        A change to network.widths also sets preprocessing.levels, and fewer levels drop the last widths.
        """
        fields = self.model_dump()
        for name, value in changes.items():
            _set_by_dotted_name(fields, name, value)

        widths = changes.get("network.widths")
        levels = changes.get("preprocessing.levels")
        if isinstance(widths, list | tuple):
            if "preprocessing.levels" not in changes:
                fields["preprocessing"]["levels"] = len(widths)
        elif isinstance(levels, int):
            fields["network"]["widths"] = fields["network"]["widths"][:levels]
        try:
            return Recipe.model_validate(fields)
        except ValidationError as error:
            raise BadOptionError(f"bad setting {describe_invalid(error.errors())}") from None

    def with_voxels(self, width: float) -> "Recipe":
        """A copy with voxels of this width in metres. Voxel heights, blocks and crops keep their proportions."""
        scale = width / self.preprocessing.voxel_width
        changes = {}
        for name in _LENGTHS:
            length = getattr(self.preprocessing, name)
            if length is not None:
                changes[f"preprocessing.{name}"] = round(length * scale, _LENGTH_DECIMALS)
        return self.changed(changes)


def _set_by_dotted_name(fields: dict[str, Any], name: str, value: object) -> None:
    *section_names, field_name = name.split(".")
    section: Any = fields
    for section_name in section_names:
        section = section.get(section_name)
        if not isinstance(section, dict):
            raise BadOptionError(f"the recipe has no setting {name!r}")
    section[field_name] = value


def parse_settings(texts: list[str]) -> dict[str, object]:
    """Changes for `Recipe.changed`, from texts of the form NAME=VALUE, where a value is JSON or a bare word."""
    settings: dict[str, object] = {}
    for text in texts:
        if "=" not in text:
            raise BadOptionError(f"a setting is NAME=VALUE, such as network.nested=false, and {text!r} is not")
        name, value = (part.strip().lower() for part in text.split("=", maxsplit=1))
        try:
            settings[name] = json.loads(value)
        except ValueError:
            settings[name] = value
    return settings
