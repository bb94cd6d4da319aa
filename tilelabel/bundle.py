"""Model bundles: a folder with a card, two ONNX graphs and the weights as safetensors."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from api_schemas.model_card import ModelCard
from api_schemas.problem import describe_invalid
from tilelabel.errors import ModelError

CARD_FILE = "card.json"
BACKBONE_FILE = "backbone.onnx"
HEAD_FILE = "head.onnx"
WEIGHTS_FILE = "weights.safetensors"
BUILT_IN = Path(__file__).parent / "models"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: ModelCard

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        for name in (CARD_FILE, BACKBONE_FILE, HEAD_FILE):
            if not (folder / name).is_file():
                raise ModelError(f"the model bundle {folder.name!r} has no {name}")
        try:
            return cls(folder, ModelCard.model_validate_json((folder / CARD_FILE).read_bytes()))
        except ValidationError as error:
            raise ModelError(
                f"the card of model {folder.name!r} is invalid: {describe_invalid(error.errors())}"
            ) from None


def built_in_bundles() -> dict[str, Bundle]:
    return {card.parent.name: Bundle.load(card.parent) for card in sorted(BUILT_IN.glob(f"*/{CARD_FILE}"))}


def named_bundle(name: str) -> Bundle:
    """A built-in bundle. The name is never used as a path, so it may come from a stranger."""
    bundles = built_in_bundles()
    if (bundle := bundles.get(name.strip().lower())) is None:
        raise ModelError(f"unknown model {name!r}: the built-in models are {', '.join(bundles)}")
    return bundle


def find_bundle(name_or_folder: str) -> Bundle:
    if name_or_folder not in built_in_bundles() and Path(name_or_folder).is_dir():
        return Bundle.load(Path(name_or_folder))
    return named_bundle(name_or_folder)
