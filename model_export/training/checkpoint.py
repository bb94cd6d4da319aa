"""The state of a training run, on disk."""

from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict

from api_schemas.metrics import Evaluation
from api_schemas.model_card import ModelCard, ModelClass, Training
from model_export.networks.segmenter import Segmenter, voxel_bytes
from model_export.recipe import Recipe
from tilelabel.errors import ModelError

FILE_NAME = "checkpoint.pt"


class Milestone(BaseModel):
    step: int
    loss: float  # the mean since the last one
    validation: Evaluation | None


class Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    recipe: Recipe
    classes: list[ModelClass]
    training: Training  # its `steps` counts the steps done
    sources: dict[str, int]  # a checksum of each thing that the run reads
    weights: dict[str, torch.Tensor]
    average: dict[str, torch.Tensor] = {}  # of the weights; empty until the recipe starts one
    optimizers: list[dict[str, Any]] = []
    losses: list[float] = []
    history: list[Milestone] = []

    def network(self) -> Segmenter:
        """A copy with the weights that are the run's result so far."""
        network = Segmenter(self.recipe.network, self.recipe.preprocessing, len(self.classes))
        network.load_state_dict(self.average or self.weights)
        return network

    def card(self, name: str, description: str = "") -> ModelCard:
        last = self.history[-1] if self.history and self.history[-1].step == self.recipe.steps else None
        accuracy = {}
        if last and (scores := last.validation):
            accuracy = {"overall_accuracy": scores.overall_accuracy, "mean_iou": scores.mean_iou}
            accuracy |= {f"{row.name}_iou": row.iou for row in scores.classes if row.reference_points}
        return ModelCard(
            name=name,
            description=description,
            architecture=self.recipe.network.architecture,
            network=self.recipe.network.model_dump(mode="json", exclude={"architecture"}),
            parameters=sum(weight.numel() for weight in self.network().parameters()),
            voxel_bytes=voxel_bytes(self.recipe.network, self.recipe.preprocessing),
            classes=self.classes,
            preprocessing=self.recipe.preprocessing,
            training=self.training,
            accuracy={key: round(100 * value, 1) for key, value in accuracy.items()},
        )

    def save(self, run: Path) -> None:
        partial = run / f"{FILE_NAME}.partial"
        torch.save(self.model_dump(), partial)
        partial.replace(run / FILE_NAME)

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        if not (run / FILE_NAME).is_file():
            raise ModelError(f"{run} holds no {FILE_NAME}")
        try:
            return cls.model_validate(torch.load(run / FILE_NAME, map_location="cpu", weights_only=True))
        except Exception as error:  # torch raises many kinds for a damaged file
            raise ModelError(f"{run / FILE_NAME} is damaged, or is not a checkpoint of `tilelabel train`") from error
