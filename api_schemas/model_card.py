"""The card that describes a model bundle."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from api_schemas.options import Attribute

ATTRIBUTE_FIELDS: dict[Attribute, tuple[str, ...]] = {"colour": ("red", "green", "blue"), "intensity": ("intensity",)}
HIGHEST_SOURCE_CODE = 65534
NO_LABEL = HIGHEST_SOURCE_CODE + 1  # stands for a label that is missing or is no code; 0 may be a class
VOXEL_FEATURES = 64  # that this version can compute
POINT_FEATURES = 18

SourceCode = Annotated[int, Field(ge=0, le=HIGHEST_SOURCE_CODE)]


class Preprocessing(BaseModel):
    """How points become network inputs, in training and in serving alike. Lengths are metres."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    voxel_width: float = Field(ge=0.01, le=100)
    voxel_height: float = Field(ge=0.005, le=100)
    levels: int = Field(ge=2, le=8, description="Pyramid levels.")
    pyramid: Literal["voxel", "random", "radius"] = Field(
        "voxel",
        description="Each level doubles the voxels, or keeps a random quarter of them as PointNest's paper does, "
        "or doubles them and pools within a radius as Pyramid Point does.",
    )
    neighbours: int = Field(ge=4, le=64, description="Nearest neighbours of a voxel, itself included.")
    block_size: PositiveFloat = Field(description="Spacing of the world-anchored grid of blocks.")
    halo: PositiveFloat = Field(description="How far past its edges a block sees.")
    blend: PositiveFloat = Field(description="How far past its edges a block votes.")
    crop_voxels: int = Field(40_960, ge=256, description="A crop of potential voting holds this many nearest voxels.")
    crop_radius: PositiveFloat | None = Field(None, description="If set, such a crop is a sphere instead.")
    crops_only: bool = Field(False, description="Whether the model always votes by potential, as the papers' do.")
    voxel_features: int = Field(40, ge=1, le=VOXEL_FEATURES, description="The model reads the first so many.")
    point_features: int = Field(16, ge=1, le=POINT_FEATURES, description="The same, of a point's features.")
    low_noise_filter: bool = Field(
        True,
        description="Whether points far under the ground are taken out first, if the model has a class for noise.",
    )
    island_filter: bool = Field(
        False, description="Whether small, doubtful patches of ground high among buildings become building."
    )
    fills_ground_gaps: bool = Field(
        False, description="Whether a gap in the ground under plants gets its most probable ground point."
    )
    attributes: tuple[Attribute, ...] = Field((), description="What the model reads besides coordinates and returns.")
    intensity_range: tuple[float, float] = Field((0, 65535), description="Intensities beyond it are clipped.")

    @property
    def channels(self) -> int:
        return sum(len(ATTRIBUTE_FIELDS[name]) for name in set(self.attributes))

    @property
    def voxel_mm(self) -> tuple[int, int]:
        """Width and height."""
        return round(self.voxel_width * 1000), round(self.voxel_height * 1000)

    @model_validator(mode="after")
    def _margins_fit(self) -> Self:
        if not self.blend <= self.halo < self.block_size / 2:
            raise ValueError("blend must not exceed halo, and halo must be under half of block_size")
        if self.block_size > 1000 * self.voxel_width:
            raise ValueError("block_size must not exceed 1,000 times voxel_width")
        if self.crop_radius and self.crop_radius < 8 * self.voxel_width:
            raise ValueError("crop_radius must be at least 8 times voxel_width")
        return self


class ModelClass(BaseModel):
    """One output of a network."""

    name: str
    code: int = Field(ge=0, le=255, description="What is written for the class.")
    by_height: bool = Field(False, description="Whether height turns code 5 into 3, 4 or 5, or code 7 into 7 or 18.")
    source_codes: list[SourceCode] = Field(
        [], description="What stood for the class in the training files. References are read with these."
    )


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
    architecture: Literal["pointnest", "pyramid-point"]
    network: dict[str, JsonValue] = Field(description="The architecture's settings.")
    parameters: int
    voxel_bytes: PositiveInt = Field(2400, description="About how much memory the network needs per voxel of a block.")
    classes: list[ModelClass] = Field(min_length=2)
    preprocessing: Preprocessing
    training: Training
    accuracy: dict[str, float] = Field(default={}, description="Measured on held-out tiles, in percent.")
