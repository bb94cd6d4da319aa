"""From the options of `tilelabel train` to a recipe and its corpus."""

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

FINE_TUNING = {"steps": 600, "learning_rate": 0.004}  # changes to a -small preset, when it starts from a model


@dataclass
class Request:
    """What the user asks for. None leaves a choice to the preset or to the data."""

    data: Path  # a folder, a pattern or a corpus manifest
    class_map: ClassMap | None = None
    validation: Path | None = None  # a folder or a pattern
    dataset: Dataset | None = None
    preset: str | None = None  # a preset's name, or the path of a recipe
    parent: Bundle | None = None  # the model to start from
    voxel: float | None = None  # its width in metres
    attributes: tuple[Attribute, ...] | None = None
    units: LengthUnit | None = None
    settings: dict[str, object] = field(default_factory=dict)  # changes to the recipe, by dotted name

    @property
    def is_manifest(self) -> bool:
        return self.data.suffix.lower() == ".json"


def plan(
    request: Request, warn: Callable[[str], None], on_read: Callable[[float], None] = lambda percent: None
) -> tuple[Recipe, Corpus]:
    """Choose the recipe and read the data. `on_read` is told the percentage of the files that have been read."""
    recipe = _choose_recipe(request)
    attributes = recipe.preprocessing.attributes
    if request.is_manifest:
        if request.class_map or request.validation or request.dataset or attributes or request.units:
            raise BadOptionError(
                "a corpus manifest takes no class map, validation files, data set, attributes or units"
            )
        return recipe, read_corpus(request.data, recipe.preprocessing)

    if recipe.variety:
        raise BadOptionError("an airborne preset needs a corpus manifest: for your own classes, use a -small one")
    class_map = request.class_map
    if class_map is None and request.dataset:
        class_map = request.dataset.classes
    if class_map is None:
        raise BadOptionError("name a class map with --classes, or a public data set with --dataset")
    training, validation = _read_scans(request, attributes, warn, on_read)
    recipe = _fit_to_data(recipe, request, training)
    return recipe, own_data.own_corpus(training, validation, class_map, recipe.preprocessing, warn)


def _read_scans(
    request: Request, attributes: tuple[Attribute, ...], warn: Callable[[str], None], on_read: Callable[[float], None]
) -> tuple[list[Scan], list[Scan]]:
    """The training scans and the validation scans."""
    dataset = request.dataset
    split = dataset.split if dataset else split_clouds
    read = dataset.chunks if dataset else read_chunks
    spacing = dataset.spacing if dataset else None

    training_paths, validation_paths = split(request.data, request.validation)
    paths = training_paths + validation_paths
    scans = []
    for path in paths:
        chunks = read(path, attributes, request.units, warn)
        scans.append(Scan.of(str(path), chunks, spacing))
        on_read(100 * len(scans) / len(paths))
    return scans[: len(training_paths)], scans[len(training_paths) :]


def _choose_recipe(request: Request) -> Recipe:
    """The base recipe, changed to suit the parent, then the data set, and last the user's options."""
    dataset = request.dataset
    recipe = _base_recipe(request)
    if request.parent:
        recipe = _with_features_of(request.parent, recipe)
    if dataset and recipe.network.inputs != "features":  # one of the papers' networks
        is_datasets_preset = recipe == find_recipe(dataset.preset)
        recipe = recipe.with_voxels(dataset.voxel)
        if is_datasets_preset:
            recipe = recipe.changed(dataset.settings)
    if request.voxel:
        recipe = recipe.with_voxels(request.voxel)
    attributes = request.attributes
    if attributes is None and dataset:
        attributes = dataset.attributes
    if attributes is not None:
        recipe = recipe.changed({"preprocessing.attributes": sorted(set(attributes))})
    return recipe.changed(request.settings)


def _base_recipe(request: Request) -> Recipe:
    """The preset that the user names, or else the one that suits the parent, the data set or the kind of data."""
    if request.preset:
        return find_recipe(request.preset)
    if request.parent:
        return _fine_tuning_recipe(request.parent, request.is_manifest)
    if request.dataset:
        return find_recipe(request.dataset.preset)
    return find_recipe("pointnest-airborne" if request.is_manifest else "pointnest-small")


def _fine_tuning_recipe(parent: Bundle, is_manifest: bool) -> Recipe:
    """The parent's network and preprocessing, with the schedule of the closest preset."""
    network = config_of(parent)
    if network.inputs != "features":
        variant = "paper"
    elif is_manifest:
        variant = "airborne"
    else:
        variant = "small"
    preset = PRESETS[f"{parent.card.architecture}-{variant}"]
    recipe = preset.changed({"network": network, "preprocessing": parent.card.preprocessing.model_dump()})
    return recipe.changed(FINE_TUNING) if variant == "small" else recipe


def _with_features_of(parent: Bundle, recipe: Recipe) -> Recipe:
    """The recipe with at least the parent's features, since the parent's weights depend on them all."""
    own = recipe.preprocessing
    inherited = parent.card.preprocessing
    return recipe.changed(
        {
            "preprocessing.voxel_features": max(own.voxel_features, inherited.voxel_features),
            "preprocessing.point_features": max(own.point_features, inherited.point_features),
        }
    )


def _fit_to_data(recipe: Recipe, request: Request, scans: list[Scan]) -> Recipe:
    """The recipe with a voxel size and an intensity range that suit the scans, unless the user gave them."""
    is_recipe_file = request.preset is not None and request.preset.lower() not in PRESETS
    has_voxel_setting = any(name.startswith("preprocessing.voxel") for name in request.settings)
    is_voxel_given = request.voxel or is_recipe_file or has_voxel_setting
    if not is_voxel_given and recipe.network.inputs == "features":
        voxel_width = own_data.suitable_voxel(scans, recipe.preprocessing)
        recipe = recipe.with_voxels(voxel_width).changed(request.settings)  # the user's lengths are not scaled
    if "intensity" in recipe.preprocessing.attributes and "preprocessing.intensity_range" not in request.settings:
        recipe = recipe.changed({"preprocessing.intensity_range": own_data.intensity_range(scans)})
    return recipe
