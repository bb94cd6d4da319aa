"""Class counts and accuracy scores of a labelled file. Scores run from 0 to 1."""

from pydantic import BaseModel, Field


class ClassCount(BaseModel):
    """The points that have one class in the output."""

    code: int
    name: str
    points: int
    mean_confidence: float | None = Field(
        description="The model's mean probability for its choice. Null when every such point kept its input class."
    )


class ClassScore(BaseModel):
    """How one class agrees with the reference. A ratio with nothing to divide by is 0."""

    code: int
    name: str
    reference_points: int
    predicted_points: int
    iou: float
    precision: float
    recall: float
    f1: float


class ConfusionMatrix(BaseModel):
    """`counts[i][j]` points are `codes[i]` in the reference, and were labelled `codes[j]`."""

    codes: list[int]
    counts: list[list[int]]


class Evaluation(BaseModel):
    """Agreement with reference labels. Points of reference class 0 (never classified) are not scored."""

    points: int
    overall_accuracy: float
    mean_iou: float = Field(description="Over the classes that the reference holds.")
    classes: list[ClassScore]
    confusion_matrix: ConfusionMatrix
