"""The report of a labelling run."""

from typing import Literal

from pydantic import BaseModel, Field

from api_schemas.metrics import ClassCount, Evaluation

Stage = Literal["inspect", "tile", "infer", "stitch"]


class Unit(BaseModel):
    """The unit in which coordinates were read."""

    name: str
    metres: float | None = Field(description="Null for degrees.")
    source: str = Field(description="Where the unit came from.")


class Report(BaseModel):
    """The metrics of a run, and how it was made."""

    points: int
    classes: list[ClassCount]
    evaluation: Evaluation | None = Field(description="Null without reference labels.")
    model: str
    provider: str = Field(description="What ran the network: an ONNX Runtime execution provider, or torch.")
    horizontal_unit: Unit
    vertical_unit: Unit
    products: dict[str, str] = Field({}, description="The name of each product's file, which lies beside the result.")
    warnings: list[str]
    seconds: dict[Stage, float]
