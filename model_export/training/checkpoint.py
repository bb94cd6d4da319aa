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

CHECKPOINT_FILE = "checkpoint.pt"


class HistoryEntry(BaseModel):
    """The loss and the validation scores after a number of steps."""

    step: int
    loss: float  # the mean since the previous entry
    validation: Evaluation | None


class Checkpoint(BaseModel):
    """All that is needed to resume a run, or to export its result."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    recipe: Recipe
    classes: list[ModelClass]
    training: Training  # its `steps` counts the steps done
    sources: dict[str, int]  # a checksum of each input of the run
    weights: dict[str, torch.Tensor]
    average: dict[str, torch.Tensor] = {}  # the running mean of the weights; empty before `recipe.averaged_from`
    optimizers: list[dict[str, Any]] = []  # the state of each
    losses: list[float] = []  # of each step
    history: list[HistoryEntry] = []

    def network(self) -> Segmenter:
        """A new network with the run's result so far: the averaged weights if there are any, or else the latest."""
        network = Segmenter(self.recipe.network, self.recipe.preprocessing, len(self.classes))
        network.load_state_dict(self.average or self.weights)
        return network

    def card(self, name: str, description: str = "") -> ModelCard:
        """The card for a bundle of `network()`."""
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
            accuracy=self._final_accuracy(),
        )

    def _final_accuracy(self) -> dict[str, float]:
        """The validation scores after the last step, in percent. Empty if the run is unfinished or has none."""
        is_finished = bool(self.history) and self.history[-1].step == self.recipe.steps
        scores = self.history[-1].validation if is_finished else None
        if scores is None:
            return {}
        shares = {"overall_accuracy": scores.overall_accuracy, "mean_iou": scores.mean_iou}
        for row in scores.classes:
            if row.reference_points:
                shares[f"{row.name}_iou"] = row.iou
        return {name: round(100 * share, 1) for name, share in shares.items()}

    def save(self, run: Path) -> None:
        """Replace the checkpoint in the folder `run`, atomically."""
        partial = run / f"{CHECKPOINT_FILE}.partial"
        torch.save(self.model_dump(), partial)
        partial.replace(run / CHECKPOINT_FILE)

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        """The checkpoint in the folder `run`."""
        path = run / CHECKPOINT_FILE
        if not path.is_file():
            raise ModelError(f"{run} holds no {CHECKPOINT_FILE}")
        try:
            return cls.model_validate(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # torch raises many kinds for a damaged file
            raise ModelError(f"{path} is damaged, or is not a checkpoint of `tilelabel train`") from error
