"""From what the user asks for to a recipe and its corpus."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from api_schemas.options import Attribute, LengthUnit
from model_export.data import own_data
from model_export.data.class_map import ClassMap
from model_export.data.corpus import Corpus
from model_export.data.datasets.catalog import Dataset
from model_export.data.finding import split_clouds
from model_export.data.manifest import read_corpus
from model_export.data.scans import Scan, read_chunks
from model_export.networks.segmenter import config_of
from model_export.presets import PRESETS, find_recipe
from model_export.recipe import Recipe
from tilelabel.errors import BadOptionError
from tilelabel.inference.bundle import Bundle

FINE_TUNING = {"steps": 600, "learning_rate": 0.004}


@dataclass
class Request:
    data: Path
    class_map: ClassMap | None = None
    validation: Path | None = None
    dataset: Dataset | None = None
    preset: str | None = None
    parent: Bundle | None = None
    voxel: float | None = None
    attributes: tuple[Attribute, ...] | None = None
    units: LengthUnit | None = None
    settings: dict[str, object] = field(default_factory=dict)

    @property
    def is_manifest(self) -> bool:
        return self.data.suffix.lower() == ".json"


def plan(
    request: Request, warn: Callable[[str], None], on_read: Callable[[float], None] = lambda percent: None
) -> tuple[Recipe, Corpus]:
    recipe, dataset = _recipe(request), request.dataset
    attributes = recipe.preprocessing.attributes
    if request.is_manifest:
        if request.class_map or request.validation or dataset or attributes or request.units:
            raise BadOptionError(
                "a corpus manifest takes no class map, validation files, data set, attributes or units"
            )
        return recipe, read_corpus(request.data, recipe.preprocessing)
    if recipe.variety:
        raise BadOptionError("an airborne preset needs a corpus manifest: for your own classes, use a -small one")
    if not (class_map := request.class_map or (dataset and dataset.classes)):
        raise BadOptionError("name a class map with --classes, or a public data set with --dataset")

    if dataset:
        paths = dataset.split(request.data, request.validation)
    else:
        paths = split_clouds(request.data, request.validation)
    training: list[Scan] = []
    validation: list[Scan] = []
    for scans, own in zip((training, validation), paths, strict=True):
        for path in own:
            chunks = (dataset.chunks if dataset else read_chunks)(path, attributes, request.units, warn)
            scans.append(Scan.of(str(path), chunks, dataset.spacing if dataset else None))
            on_read(100 * (len(training) + len(validation)) / sum(map(len, paths)))
    recipe = _fitted(recipe, request, training)
    return recipe, own_data.own_corpus(training, validation, class_map, recipe.preprocessing, warn)


def _recipe(request: Request) -> Recipe:
    """The preset, then the parent's network, then the data set's settings, and last the user's."""
    dataset, parent = request.dataset, request.parent
    if request.preset:
        recipe = find_recipe(request.preset)
    elif parent:
        size = "paper" if config_of(parent).inputs != "features" else "airborne" if request.is_manifest else "small"
        recipe = PRESETS[f"{parent.card.architecture}-{size}"]
        recipe = recipe.changed({"network": config_of(parent), "preprocessing": parent.card.preprocessing.model_dump()})
        recipe = recipe.changed(FINE_TUNING if size == "small" else {})
    else:
        recipe = find_recipe(
            dataset.preset if dataset else f"pointnest-{'airborne' if request.is_manifest else 'small'}"
        )
    if parent:  # it cannot do without a feature that it has learned to read
        for name in ("voxel_features", "point_features"):
            count = max(getattr(recipe.preprocessing, name), getattr(parent.card.preprocessing, name))
            recipe = recipe.changed({f"preprocessing.{name}": count})
    if dataset and recipe.network.inputs != "features":
        is_the_papers = recipe == find_recipe(dataset.preset)
        recipe = recipe.with_voxels(dataset.voxel).changed(dataset.settings if is_the_papers else {})
    if request.voxel:
        recipe = recipe.with_voxels(request.voxel)
    attributes = dataset.attributes if dataset and request.attributes is None else request.attributes
    if attributes is not None:
        recipe = recipe.changed({"preprocessing.attributes": sorted(set(attributes))})
    return recipe.changed(request.settings)


def _fitted(recipe: Recipe, request: Request, scans: list[Scan]) -> Recipe:
    """Settle what the user left to the data."""
    is_own_recipe = request.preset is not None and request.preset.lower() not in PRESETS
    is_given = is_own_recipe or any(name.startswith("preprocessing.voxel") for name in request.settings)
    if not (request.voxel or is_given) and recipe.network.inputs == "features":
        recipe = recipe.with_voxels(own_data.suitable_voxel(scans, recipe.preprocessing)).changed(request.settings)
    if "intensity" in recipe.preprocessing.attributes and "preprocessing.intensity_range" not in request.settings:
        recipe = recipe.changed({"preprocessing.intensity_range": own_data.intensity_range(scans)})
    return recipe
