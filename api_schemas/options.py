"""The options of a labelling run, the same in Python, on the command line and over HTTP."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

DEFAULT_MODEL = "pointnest-airborne"

FileFormat = Literal["las", "laz", "ply"]
LengthUnit = Literal["m", "ft", "us-ft"]
Device = Literal["auto", "cpu", "cuda"]
Voting = Literal["blocks", "potential"]
Attribute = Literal["colour", "intensity"]
FILE_FORMATS: tuple[FileFormat, ...] = get_args(FileFormat)

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class LabelOptions(BaseModel):
    """How to label a file."""

    model_config = ConfigDict(extra="forbid")

    model: str = Field(DEFAULT_MODEL, description="A model's name, or several with commas for an ensemble.")
    votes: int = Field(1, ge=1, le=32, description="Passes over each block, each turned differently.")
    voting: Annotated[Voting, AnyCase] = Field(
        "blocks", description="`potential` crops as the papers do, until every potential exceeds votes - 0.5."
    )
    device: Annotated[Device, AnyCase] = Field("auto", description="`auto` takes CUDA when it works.")
    units: Annotated[LengthUnit | None, AnyCase] = Field(None, description="Overrides the file's unit of X and Y.")
    z_units: Annotated[LengthUnit | None, AnyCase] = Field(None, description="Overrides the file's unit of Z.")
    vegetation_heights: str = Field(
        "0.5,2", description="LOW,HIGH: metres above ground at which vegetation becomes class 4, and class 5."
    )
    confidence: bool = Field(False, description="Add each point's confidence, from 0 to 1, as a dimension.")
    min_confidence: float = Field(0, ge=0, le=1, description="Points with a lower confidence get class 1.")
    evaluate: bool = Field(False, description="Score the new classes against the file's own.")
    merge_vegetation: bool = Field(False, description="Score classes 3, 4 and 5 as one.")

    @field_validator("vegetation_heights", mode="before")
    @classmethod
    def _two_rising_heights(cls, value: object) -> str:
        parts = value if isinstance(value, list | tuple) else str(value).split(",")
        try:
            low, high = map(float, parts)
            if 0 <= low <= high:
                return f"{low:g},{high:g}"
        except (TypeError, ValueError):
            pass
        raise ValueError("must be LOW,HIGH in metres with 0 <= LOW <= HIGH, such as 0.5,2")

    @property
    def vegetation_limits(self) -> tuple[float, float]:
        low, high = self.vegetation_heights.split(",")
        return float(low), float(high)
