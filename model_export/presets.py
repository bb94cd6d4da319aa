"""The built-in recipes."""

from pathlib import Path

from pydantic import ValidationError

from api_schemas.model_card import POINT_FEATURES, VOXEL_FEATURES, Preprocessing
from api_schemas.problem import describe_invalid
from model_export.networks.pointnest import PointNestConfig
from model_export.networks.pyramid_point import PyramidPointConfig
from model_export.recipe import Recipe, Variety
from tilelabel.errors import BadOptionError

_POINTNEST_SMALL = Recipe(
    network=PointNestConfig(
        widths=(32, 48, 64, 96, 128),
        stem=None,
        convolution="max",
        encoder_convolutions=2,
        decoder_convolutions=1,
        head=(48, 32),
        point_head=True,
        dropout=0,
    ),
    preprocessing=Preprocessing(
        voxel_width=1.2, voxel_height=0.8, levels=5, neighbours=12, block_size=192, halo=19.2, blend=2
    ),
    steps=1000,
    crops_per_step=5,
    crop_columns=1600,
    learning_rate=0.005,
    averaged_from=0.8,
)
_PYRAMID_POINT_SMALL = _POINTNEST_SMALL.changed(
    {
        "network": PyramidPointConfig(widths=(48, 64, 96, 128, 192), head=(48, 32), point_head=True, dropout=0),
        "preprocessing.pyramid": "radius",
        "preprocessing.neighbours": 16,
    }
)
_AIRBORNE = {  # what readies either network for strangers' tiles
    "crops_per_step": 4,
    "crop_voxel_limit": 6500,
    "variety": Variety(
        simulated=0.55,
        faults=0.4,
        thin_floors=0.25,
        scrub=0.09,
        normalised=0.04,
        bent=0.35,
        closed_crowns=0.45,
        hedges=0.6,
    ),
    "floor_share": 0.4,
    "averaged_from": 0.85,
}
_POINTNEST_AIRBORNE = _POINTNEST_SMALL.changed(
    _AIRBORNE
    | {
        "preprocessing.voxel_features": VOXEL_FEATURES,
        "preprocessing.point_features": POINT_FEATURES,
        "preprocessing.island_filter": True,
        "preprocessing.fills_ground_gaps": True,
        "steps": 30_000,
    }
)
_POINTNEST_FINISH = _POINTNEST_AIRBORNE.changed(  # a further stage, from an earlier one's weights
    {"steps": 7400, "seed": 3, "learning_rate": 0.002, "frozen_from": 0}
)
_PYRAMID_POINT_AIRBORNE = _PYRAMID_POINT_SMALL.changed(
    _AIRBORNE | {"steps": 3500, "learning_rate": 0.006, "frozen_from": 0.75}
)
_POINTNEST_PAPER = Recipe(
    network=PointNestConfig(
        widths=(16, 64, 128, 256, 512),
        inputs="coordinates",
        stem=8,
        convolution="edge",
        encoder_convolutions=2,
        decoder_convolutions=2,
        deep_supervision=True,
        head=(64, 32),
        point_head=False,
        dropout=0.5,
    ),
    preprocessing=Preprocessing(
        voxel_width=0.06,
        voxel_height=0.06,
        levels=5,
        pyramid="random",
        neighbours=16,
        block_size=30.72,
        halo=7.68,  # a crop's radius on level ground
        blend=0.5,
        crops_only=True,
    ),
    steps=50_000,
    crops_per_step=2,
    crop_columns=None,
    optimizer="adam",
    learning_rate=0.01,
    decay=0.95,
    class_weights=True,
    overlap_weight=0,
    frozen_from=1,
)
_PYRAMID_POINT_PAPER = _POINTNEST_PAPER.changed(
    {
        "network": PyramidPointConfig(
            widths=(64, 128, 256, 512, 1024), inputs="constant", head=(64,), point_head=False, dropout=0
        ),
        "preprocessing.pyramid": "radius",
        "preprocessing.neighbours": 32,
        "preprocessing.crop_radius": 3,
        "steps": 200_000,
        "crops_per_step": 8,
        "optimizer": "sgd",
        "epochs": 400,
        "decay": 0.1 ** (1 / 100),
        "class_weights": False,
    }
)
PRESETS = {
    "pointnest-small": _POINTNEST_SMALL,
    "pointnest-airborne": _POINTNEST_AIRBORNE,
    "pointnest-finish": _POINTNEST_FINISH,
    "pointnest-paper": _POINTNEST_PAPER,
    "pyramid-point-small": _PYRAMID_POINT_SMALL,
    "pyramid-point-airborne": _PYRAMID_POINT_AIRBORNE,
    "pyramid-point-paper": _PYRAMID_POINT_PAPER,
}


def find_recipe(name_or_file: str) -> Recipe:
    if name_or_file.lower() in PRESETS:
        return PRESETS[name_or_file.lower()]
    if not Path(name_or_file).is_file():
        raise BadOptionError(f"unknown preset {name_or_file!r}: use {', '.join(PRESETS)} or a recipe's JSON file")
    try:
        return Recipe.model_validate_json(Path(name_or_file).read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise BadOptionError(f"{name_or_file} is not a recipe: {describe_invalid(error.errors())}") from None
