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
MAX_ENSEMBLE = 8  # models


@dataclass(frozen=True)
class Bundle:
    """A model's folder, and its card."""

    folder: Path
    card: ModelCard

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        """The bundle in a folder. It takes the folder's name, whatever its card says."""
        for name in (CARD_FILE, BACKBONE_FILE, HEAD_FILE):
            if not (folder / name).is_file():
                raise ModelError(f"the model bundle {folder.name!r} has no {name}")
        try:
            card = ModelCard.model_validate_json((folder / CARD_FILE).read_bytes())
        except ValidationError as error:
            problem = describe_invalid(error.errors())
            raise ModelError(f"the card of model {folder.name!r} is invalid: {problem}") from None
        return cls(folder, card.model_copy(update={"name": folder.absolute().name}))


def bundle_folders(models_dir: Path | None = None) -> dict[str, Path]:
    """The folders of bundles by lower-case name: the built-in ones, and those in `models_dir` that have other names."""
    folders: dict[str, Path] = {}
    for parent in filter(None, (BUILT_IN, models_dir)):
        for card in sorted(parent.glob(f"*/{CARD_FILE}")):
            folders.setdefault(card.parent.name.lower(), card.parent)
    return folders


def named_bundle(name: str, models_dir: Path | None = None) -> Bundle:
    """The bundle of this name. The name is never used as a path, so it may be untrusted input."""
    folders = bundle_folders(models_dir)
    folder = folders.get(name.strip().lower())
    if folder is None:
        raise ModelError(f"unknown model {name!r}: the models are {', '.join(folders)}")
    return Bundle.load(folder)


def find_bundle(name_or_folder: str, models_dir: Path | None = None) -> Bundle:
    """The bundle of this name, or else the one in this folder."""
    is_name = name_or_folder in bundle_folders(models_dir)
    if not is_name and name_or_folder and Path(name_or_folder).is_dir():
        return Bundle.load(Path(name_or_folder))
    return named_bundle(name_or_folder, models_dir)


def find_ensemble(names: str, models_dir: Path | None = None, *, by_name_only: bool = False) -> list[Bundle]:
    """The bundles of one model, or of several with commas between them. They must be able to vote on the same blocks.

    With `by_name_only`, no name is taken for a folder.
    """
    is_one_folder = not by_name_only and Path(names).is_dir()  # whose name may hold a comma
    parts = [names] if is_one_folder else [name.strip() for name in names.split(",")]
    if len(parts) > MAX_ENSEMBLE:
        raise ModelError(f"an ensemble takes at most {MAX_ENSEMBLE} models")
    find = named_bundle if by_name_only else find_bundle
    bundles = [find(name, models_dir) for name in parts]
    for other in bundles[1:]:
        _check_can_vote_together(bundles[0].card, other.card)
    return bundles


def _check_can_vote_together(first: ModelCard, second: ModelCard) -> None:
    first_fields = _shared_fields(first)
    second_fields = _shared_fields(second)
    differing = [name for name in first_fields if first_fields[name] != second_fields[name]]
    if differing:
        raise ModelError(
            f"{first.name!r} and {second.name!r} cannot vote together: their cards differ in {', '.join(differing)}"
        )


def _shared_fields(card: ModelCard) -> dict[str, object]:
    """The fields of a card that all models of an ensemble must agree on."""
    shared = card.preprocessing.model_dump(include={"block_size", "halo", "blend", "attributes", "intensity_range"})
    return shared | {"classes": card.classes}
