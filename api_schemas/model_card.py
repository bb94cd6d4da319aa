"""The card that describes a model bundle."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, model_validator


class Preprocessing(BaseModel):
    """How points become network inputs, in training and in serving alike. Lengths are metres."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    voxel_width: float = Field(ge=0.01)
    voxel_height: float = Field(ge=0.01)
    levels: int = Field(ge=2, le=8, description="Pyramid levels. Voxels double in size at each.")
    neighbours: int = Field(ge=4, le=64, description="Nearest neighbours of a voxel, itself included.")
    block_size: PositiveFloat = Field(description="Spacing of the world-anchored grid of blocks.")
    halo: PositiveFloat = Field(description="How far past its edges a block sees.")
    blend: PositiveFloat = Field(description="How far past its edges a block votes.")

    @property
    def voxel_mm(self) -> tuple[int, int]:
        """Width and height."""
        return round(self.voxel_width * 1000), round(self.voxel_height * 1000)

    @model_validator(mode="after")
    def _margins_fit(self) -> Self:
        if not self.blend <= self.halo < self.block_size / 2:
            raise ValueError("blend must not exceed halo, and halo must be under half of block_size")
        return self


class ModelClass(BaseModel):
    """One output of a network."""

    name: str
    code: int = Field(ge=0, le=255, description="ASPRS code. By height, 5 becomes 3, 4 or 5, and 7 becomes 7 or 18.")


class Credit(BaseModel):
    """A producer whose labelled data the weights learned from."""

    producer: str
    licence: str


class Training(BaseModel):
    """What the weights learned from, and for how long."""

    files: int
    points: int
    simulated_share: float = Field(description="Of the crops trained on. `files` and `points` count real data.")
    densities: tuple[float, float] = Field(description="The least and most points per m².")
    unevenness: float = Field(description="The most in any tile: about 2 from the air, and 5 or more from the ground.")
    steps: int
    earlier_steps: int = Field(0, description="Of the model that the run started from.")
    seed: int
    credits: list[Credit]


class ModelCard(BaseModel):
    """What a bundle predicts, how it must be fed, and where it came from."""

    format_version: Literal[1] = 1
    name: str
    description: str = ""
    architecture: Literal["pointnest"]
    network: dict[str, JsonValue] = Field(description="The architecture's settings.")
    parameters: int
    classes: list[ModelClass] = Field(min_length=2)
    preprocessing: Preprocessing
    training: Training
    accuracy: dict[str, float] = Field(default={}, description="Measured on held-out tiles, in percent.")
