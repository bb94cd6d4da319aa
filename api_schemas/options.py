"""The options of a labelling run, the same in Python, on the command line and over HTTP.

A field of `LabelOptions` is accepted at once by the Python functions, the /v1 forms and the OGC process. The command
also needs a parameter for it in `tilelabel_cli/label.py`.
"""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from api_schemas.option_lists import MAX_QUOTED_LENGTH, NO_DEFAULTS, class_code, pairs, words

DEFAULT_MODEL = "pointnest-airborne"

FileFormat = Literal["las", "laz", "ply"]  # of an input
OutputFormat = Literal["las", "laz", "ply", "copc"]
Product = Literal["dtm", "dsm", "chm", "stac", "view"]
LengthUnit = Literal["m", "ft", "us-ft"]
Device = Literal["auto", "cpu", "cuda"]
Voting = Literal["blocks", "potential"]
Attribute = Literal["colour", "intensity"]  # what a model may read besides coordinates

# What `ply_fields` can map a PLY property to.
PLY_ROLES = ("x", "y", "z", "classification", "intensity", "red", "green", "blue", "return_number", "number_of_returns")
FILE_FORMATS: tuple[FileFormat, ...] = get_args(FileFormat)

# File name endings.
SUFFIXES: dict[OutputFormat, str] = {"copc": ".copc.laz", "las": ".las", "laz": ".laz", "ply": ".ply"}
PRODUCT_SUFFIXES: dict[Product, str] = {
    "dtm": ".dtm.tif",
    "dsm": ".dsm.tif",
    "chm": ".chm.tif",
    "stac": ".stac.json",
    "view": ".view",
}
RASTERS: tuple[Product, ...] = ("dtm", "dsm", "chm")

# Media types.
_COG = "image/tiff; application=geotiff; profile=cloud-optimized"
RESULT_TYPES: dict[OutputFormat, str] = {
    "las": "application/vnd.las",
    "laz": "application/vnd.laszip",
    "ply": "application/octet-stream",
    "copc": "application/vnd.laszip+copc",
}
INPUT_TYPES: dict[FileFormat, str] = {
    "las": RESULT_TYPES["las"],
    "laz": RESULT_TYPES["laz"],
    "ply": RESULT_TYPES["ply"],
}
PRODUCT_TYPES: dict[Product, str] = {
    **dict.fromkeys(RASTERS, _COG),
    "stac": "application/geo+json",
    "view": "application/octet-stream",
}


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower_case)  # annotates a choice that may be written in any case


class LabelOptions(BaseModel):
    """How to label a file."""

    model_config = ConfigDict(extra="forbid")

    model: str = Field(DEFAULT_MODEL, description="A model's name, or several with commas for an ensemble.")
    votes: int = Field(1, ge=1, le=32, description="Passes over each block, each turned differently.")
    voting: Annotated[Voting, AnyCase] = Field(
        "blocks", description="`potential` crops as the papers do, until every potential exceeds votes - 0.5."
    )
    device: Annotated[Device, AnyCase] = Field("auto", description="`auto` takes CUDA when it works.")
    units: Annotated[LengthUnit | None, AnyCase] = Field(None, description="Overrides the file's unit of X and Y.")
    z_units: Annotated[LengthUnit | None, AnyCase] = Field(None, description="Overrides the file's unit of Z.")
    crs: str | None = Field(
        None, max_length=20_000, description="Overrides the file's CRS: a code such as EPSG:2263, or WKT."
    )
    ply_fields: str | None = Field(
        None, description="PLY properties with unusual names, such as z:height,classification:truth."
    )
    keep_classes: str | None = Field(
        None, description="Input classes that stay, such as 2,9, besides 7, 12 and 18. `none` releases those three."
    )
    only_classes: str | None = Field(
        None, description="The classes to write, such as 2,6. Points that get any other keep their input class."
    )
    map_classes: str | None = Field(None, description="Your own codes for the model's, such as 6:64,14:20.")
    vegetation_heights: str = Field(
        "0.5,2", description="LOW,HIGH: metres above ground at which vegetation becomes class 4, and class 5."
    )
    confidence: bool = Field(False, description="Add each point's confidence, from 0 to 1, as a dimension.")
    min_confidence: float = Field(0, ge=0, le=1, description="Points with a lower confidence get class 1.")
    evaluate: bool = Field(False, description="Score the new classes against the file's own.")
    merge_vegetation: bool = Field(False, description="Score classes 3, 4 and 5 as one.")
    height_above_ground: bool = Field(
        False, description="Add each point's height above the terrain, in the unit of Z, as HeightAboveGround."
    )
    products: str | None = Field(
        None, description="Files to make besides: dtm, dsm, chm (canopy height), stac, view (for the web page)."
    )
    resolution: float = Field(1, ge=0.1, le=100, description="The rasters' cell size in metres.")

    # These validators accept text or Python collections, and store one normal form as text.

    @field_validator("vegetation_heights", mode="before")
    @classmethod
    def _normalise_heights(cls, value: object) -> str:
        message = "must be LOW,HIGH in metres with 0 <= LOW <= HIGH, such as 0.5,2"
        parts = value if isinstance(value, list | tuple) else str(value).split(",")
        try:
            low, high = map(float, parts)
        except (TypeError, ValueError):
            raise ValueError(message) from None
        if not 0 <= low <= high:
            raise ValueError(message)
        return f"{low:g},{high:g}"

    @field_validator("crs", mode="before")
    @classmethod
    def _normalise_crs(cls, value: object) -> str | None:
        if value is None:
            return None
        return str(value).strip() or None

    @field_validator("keep_classes", "only_classes", mode="before")
    @classmethod
    def _normalise_codes(cls, value: object, field: ValidationInfo) -> str | None:
        given = [word.lower() for word in words(value)]
        keywords: list[str] = []
        if field.field_name == "keep_classes" and NO_DEFAULTS in given:
            keywords.append(NO_DEFAULTS)
        codes = {class_code(word) for word in given if word not in keywords}
        return _join_or_none([*keywords, *sorted(codes)])

    @field_validator("map_classes", mode="before")
    @classmethod
    def _normalise_class_map(cls, value: object) -> str | None:
        given = pairs(value, example="6:64,14:20")
        return _join_or_none(f"{class_code(source)}:{class_code(target)}" for source, target in given.items())

    @field_validator("ply_fields", mode="before")
    @classmethod
    def _normalise_ply_fields(cls, value: object) -> str | None:
        given = pairs(value, example="z:height")
        _check_choices(given, PLY_ROLES)
        return _join_or_none(f"{role}:{name}" for role, name in given.items())

    @field_validator("products", mode="before")
    @classmethod
    def _normalise_products(cls, value: object) -> str | None:
        given = {word.lower() for word in words(value)}
        _check_choices(given, PRODUCT_SUFFIXES)
        return _join_or_none(key for key in PRODUCT_SUFFIXES if key in given)

    @property
    def product_keys(self) -> list[Product]:
        """`products` as a list."""
        requested = words(self.products)
        return [key for key in PRODUCT_SUFFIXES if key in requested]

    @property
    def needs_confidence(self) -> bool:
        return self.confidence or "view" in self.product_keys

    @property
    def needs_terrain(self) -> bool:
        return self.height_above_ground or any(key in RASTERS for key in self.product_keys)

    @property
    def ply_names(self) -> dict[str, str]:
        """`ply_fields` as a mapping from role to property name."""
        return pairs(self.ply_fields, example="z:height")

    @property
    def vegetation_limits(self) -> tuple[float, float]:
        """`vegetation_heights` as numbers, in metres."""
        low, high = self.vegetation_heights.split(",")
        return float(low), float(high)


def _join_or_none(items: Iterable[object]) -> str | None:
    return ",".join(map(str, items)) or None


def _check_choices(given: Iterable[str], choices: Collection[str]) -> None:
    unknown = set(given) - set(choices)
    if unknown:
        raise ValueError(f"{min(unknown)[:MAX_QUOTED_LENGTH]!r} is not one of {', '.join(choices)}")
