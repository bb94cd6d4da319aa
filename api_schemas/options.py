"""The options of a labelling run, the same in Python, on the command line and over HTTP."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from api_schemas.option_lists import NO_DEFAULTS, class_code, pairs, words

DEFAULT_MODEL = "pointnest-airborne"

FileFormat = Literal["las", "laz", "ply"]
OutputFormat = Literal["las", "laz", "ply", "copc"]
Product = Literal["dtm", "dsm", "chm", "stac", "view"]
LengthUnit = Literal["m", "ft", "us-ft"]
Device = Literal["auto", "cpu", "cuda"]
Voting = Literal["blocks", "potential"]
Attribute = Literal["colour", "intensity"]
PLY_ROLES = ("x", "y", "z", "classification", "intensity", "red", "green", "blue", "return_number", "number_of_returns")
FILE_FORMATS: tuple[FileFormat, ...] = get_args(FileFormat)
SUFFIXES: dict[OutputFormat, str] = {"copc": ".copc.laz", "las": ".las", "laz": ".laz", "ply": ".ply"}
PRODUCT_SUFFIXES: dict[Product, str] = {
    "dtm": ".dtm.tif",
    "dsm": ".dsm.tif",
    "chm": ".chm.tif",
    "stac": ".stac.json",
    "view": ".view",
}
RASTERS: tuple[Product, ...] = ("dtm", "dsm", "chm")
_COG = "image/tiff; application=geotiff; profile=cloud-optimized"
RESULT_TYPES: dict[OutputFormat, str] = {
    "las": "application/vnd.las",
    "laz": "application/vnd.laszip",
    "ply": "application/octet-stream",
    "copc": "application/vnd.laszip+copc",
}
PRODUCT_TYPES: dict[Product, str] = {
    **dict.fromkeys(RASTERS, _COG),
    "stac": "application/geo+json",
    "view": "application/octet-stream",
}

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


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

    @field_validator("vegetation_heights", mode="before")
    @classmethod
    def _two_rising_heights(cls, value: object) -> str:
        parts = value if isinstance(value, list | tuple) else str(value).split(",")
        try:
            low, high = map(float, parts)
            if 0 <= low <= high:
                return f"{low:g},{high:g}"
        except (TypeError, ValueError):
            pass
        raise ValueError("must be LOW,HIGH in metres with 0 <= LOW <= HIGH, such as 0.5,2")

    @field_validator("crs", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> str | None:
        return None if value is None else str(value).strip() or None

    @field_validator("keep_classes", "only_classes", mode="before")
    @classmethod
    def _codes(cls, value: object, field: ValidationInfo) -> str | None:
        given = [] if value is None else [word.lower() for word in words(value)]
        leading = [NO_DEFAULTS] if NO_DEFAULTS in given and field.field_name == "keep_classes" else []
        codes = sorted({class_code(word) for word in given if word not in leading})
        return ",".join([*leading, *map(str, codes)]) or None

    @field_validator("map_classes", mode="before")
    @classmethod
    def _pairs_of_codes(cls, value: object) -> str | None:
        given = {} if value is None else pairs(value, "6:64,14:20")
        return ",".join(f"{class_code(ours)}:{class_code(theirs)}" for ours, theirs in given.items()) or None

    @field_validator("ply_fields", mode="before")
    @classmethod
    def _roles_and_names(cls, value: object) -> str | None:
        given = {} if value is None else pairs(value, "z:height")
        if unknown := given.keys() - PLY_ROLES:
            raise ValueError(f"{min(unknown)[:40]!r} is not one of {', '.join(PLY_ROLES)}")
        return ",".join(f"{role}:{name}" for role, name in given.items()) or None

    @field_validator("products", mode="before")
    @classmethod
    def _known_products(cls, value: object) -> str | None:
        given = set() if value is None else {word.lower() for word in words(value)}
        if unknown := given - PRODUCT_SUFFIXES.keys():
            raise ValueError(f"{min(unknown)[:40]!r} is not one of {', '.join(PRODUCT_SUFFIXES)}")
        return ",".join(key for key in PRODUCT_SUFFIXES if key in given) or None

    @property
    def product_keys(self) -> list[Product]:
        return [key for key in PRODUCT_SUFFIXES if key in words(self.products or "")]

    @property
    def needs_confidence(self) -> bool:
        return self.confidence or "view" in self.product_keys

    @property
    def needs_terrain(self) -> bool:
        return self.height_above_ground or any(key in RASTERS for key in self.product_keys)

    @property
    def ply_names(self) -> dict[str, str]:
        return pairs(self.ply_fields or "", "")

    @property
    def vegetation_limits(self) -> tuple[float, float]:
        low, high = self.vegetation_heights.split(",")
        return float(low), float(high)
