"""Recipes: a network, its preprocessing and its training schedule."""

from pathlib import Path
from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from api_schemas.model_card import Preprocessing
from api_schemas.problem import describe_invalid
from model_export.networks.pointnest import PointNestConfig
from tilelabel.errors import BadOptionError


class Recipe(BaseModel):
    """Everything but the data that decides the weights."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    network: PointNestConfig
    preprocessing: Preprocessing
    steps: PositiveInt
    seed: NonNegativeInt = 0
    learning_rate: PositiveFloat
    crops_per_step: int = Field(ge=2, description="Batch norm needs two, since a crop may hold a single voxel.")
    crop_columns: PositiveInt = Field(description="Occupied voxel columns in a typical crop.")
    simulated: float = Field(0, ge=0, le=1, description="The share of crops that are simulated.")
    pasted: float = Field(0, ge=0, le=1, description="The share that receive patches of another, real tile.")
    bent: float = Field(0, ge=0, le=1, description="The share of real crops that are laid over hills.")
    closed_crowns: float = Field(0, ge=0, le=1, description="The share of real crops whose crowns are made opaque.")
    landscapes: dict[str, PositiveFloat] = Field(
        {"village": 5, "city": 4, "industry": 3, "hill-town": 4, "polder": 1.5, "hills": 4, "alpine": 1.5},
        min_length=1,
        description="The weight of each among the simulated scenes.",
    )
    averaged_from: float = Field(1, ge=0, le=1, description="The result is the mean of the weights from this share on.")
    hedges: float = Field(0, ge=0, le=1, description="The share of real crops that gain made-up hedges.")
    frozen_from: float = Field(
        0.6, ge=0, le=1, description="From this share of the run, batch norms work as in serving."
    )

    @model_validator(mode="after")
    def _one_width_per_level(self) -> Self:
        if len(self.network.widths) != self.preprocessing.levels:
            raise ValueError("network.widths must hold one width for each of preprocessing.levels")
        return self


PRESETS = {
    "airborne": Recipe(
        network=PointNestConfig(
            widths=(32, 48, 64, 96, 128),
            stem=None,
            convolution="max",
            encoder_convolutions=2,
            decoder_convolutions=1,
            nested=True,
            head=(48, 32),
            point_head=True,
            dropout=0,
        ),
        preprocessing=Preprocessing(
            voxel_width=1.2, voxel_height=0.8, levels=5, neighbours=12, block_size=192, halo=19.2, blend=2
        ),
        steps=21_000,
        learning_rate=0.005,
        crops_per_step=5,
        crop_columns=1600,
        simulated=0.6,
        bent=0.4,
        closed_crowns=0.15,
    ),
    "paper": Recipe(
        network=PointNestConfig(
            widths=(16, 64, 128, 256, 512),
            stem=8,
            convolution="attention",
            encoder_convolutions=2,
            decoder_convolutions=2,
            nested=True,
            head=(64, 32),
            point_head=False,
            dropout=0.5,
        ),
        preprocessing=Preprocessing(
            voxel_width=0.06, voxel_height=0.06, levels=5, neighbours=16, block_size=11.52, halo=1.92, blend=0.5
        ),
        steps=50_000,
        learning_rate=0.005,
        crops_per_step=2,
        crop_columns=20_000,
    ),
}
# The second stage of the shipped model. It starts from the first one's weights.
PRESETS["airborne-finish"] = PRESETS["airborne"].model_copy(
    update={
        "steps": 2500,
        "seed": 1,
        "learning_rate": 0.0007,
        "landscapes": PRESETS["airborne"].landscapes | {"hill-town": 9.0, "alpine": 2.0},
        "closed_crowns": 0.5,
        "hedges": 0.7,
        "frozen_from": 0.0,
        "averaged_from": 0.2,
    }
)


def find_recipe(name_or_file: str) -> Recipe:
    if name_or_file.lower() in PRESETS:
        return PRESETS[name_or_file.lower()]
    if not Path(name_or_file).is_file():
        raise BadOptionError(f"unknown preset {name_or_file!r}: use {', '.join(PRESETS)} or a recipe's JSON file")
    try:
        return Recipe.model_validate_json(Path(name_or_file).read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise BadOptionError(f"{name_or_file} is not a recipe: {describe_invalid(error.errors())}") from None
