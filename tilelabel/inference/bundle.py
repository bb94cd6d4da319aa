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
BUILT_IN = Path(__file__).parents[1] / "models"
MAX_ENSEMBLE = 8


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
            card = ModelCard.model_validate_json((folder / CARD_FILE).read_bytes())
            return cls(folder, card.model_copy(update={"name": folder.absolute().name}))  # even if it was renamed
        except ValidationError as error:
            raise ModelError(
                f"the card of model {folder.name!r} is invalid: {describe_invalid(error.errors())}"
            ) from None


def bundle_folders(models_dir: Path | None = None) -> dict[str, Path]:
    """By lower-case name: the built-in bundles, and those in `models_dir` that have other names."""
    folders: dict[str, Path] = {}
    for parent in filter(None, (BUILT_IN, models_dir)):
        for card in sorted(parent.glob(f"*/{CARD_FILE}")):
            folders.setdefault(card.parent.name.lower(), card.parent)
    return folders


def named_bundle(name: str, models_dir: Path | None = None) -> Bundle:
    """The name is never used as a path, so it may come from a stranger."""
    folders = bundle_folders(models_dir)
    if (folder := folders.get(name.strip().lower())) is None:
        raise ModelError(f"unknown model {name!r}: the models are {', '.join(folders)}")
    return Bundle.load(folder)


def find_bundle(name_or_folder: str, models_dir: Path | None = None) -> Bundle:
    if name_or_folder not in bundle_folders(models_dir) and name_or_folder and Path(name_or_folder).is_dir():
        return Bundle.load(Path(name_or_folder))
    return named_bundle(name_or_folder, models_dir)


def find_ensemble(names: str, models_dir: Path | None = None, *, by_name_only: bool = False) -> list[Bundle]:
    """One model, or several with commas between them that can vote on the same blocks."""
    parts = [names] if not by_name_only and Path(names).is_dir() else [name.strip() for name in names.split(",")]
    if len(parts) > MAX_ENSEMBLE:
        raise ModelError(f"an ensemble takes at most {MAX_ENSEMBLE} models")
    first, *others = [(named_bundle if by_name_only else find_bundle)(name, models_dir) for name in parts]
    for other in others:
        own, theirs = _shared_by_an_ensemble(first.card), _shared_by_an_ensemble(other.card)
        if differing := [name for name in own if own[name] != theirs[name]]:
            raise ModelError(
                f"{first.card.name!r} and {other.card.name!r} cannot vote together: "
                f"their cards differ in {', '.join(differing)}"
            )
    return [first, *others]


def _shared_by_an_ensemble(card: ModelCard) -> dict[str, object]:
    shared = card.preprocessing.model_dump(include={"block_size", "halo", "blend", "attributes", "intensity_range"})
    return shared | {"classes": card.classes}
