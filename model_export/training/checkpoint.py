"""The state of a training run, on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from api_schemas.model_card import Training
from model_export.presets import Recipe
from tilelabel.errors import ModelError

FILE_NAME = "checkpoint.pt"


@dataclass
class Checkpoint:
    recipe: Recipe
    training: Training  # its `steps` counts the steps done
    weights: dict[str, torch.Tensor]
    optimizers: list[dict[str, Any]]
    average: dict[str, torch.Tensor]  # of the weights; empty until the recipe starts one

    def save(self, run: Path) -> None:
        state = vars(self) | {"recipe": self.recipe.model_dump(), "training": self.training.model_dump()}
        partial = run / f"{FILE_NAME}.partial"
        torch.save(state, partial)
        partial.replace(run / FILE_NAME)

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        if not (run / FILE_NAME).is_file():
            raise ModelError(f"{run} holds no {FILE_NAME}")
        try:
            state = torch.load(run / FILE_NAME, map_location="cpu", weights_only=True)
            return cls(**state | {"recipe": Recipe(**state["recipe"]), "training": Training(**state["training"])})
        except Exception as error:  # torch raises many kinds for a damaged file
            raise ModelError(f"{run / FILE_NAME} is damaged, or is not a checkpoint of `tilelabel train`") from error
