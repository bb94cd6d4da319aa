"""Flags and settings that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ValidationError
from typer import Option

from api_schemas.options import LabelOptions
from api_schemas.problem import describe_invalid
from tilelabel.errors import BadOptionError

if TYPE_CHECKING:
    from jobstore.settings import Settings

DEFAULTS = LabelOptions()
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
DataDir = Annotated[
    Path | None, Option(metavar="DIR", help="Where jobs are kept. By default TILELABEL_DATA_DIR, or ./tilelabel-data.")
]


def label_option(field: str, metavar: str | None = None, extra_help: str = "") -> Any:
    """The flag for a field of LabelOptions, with the field's description as its help. The library checks its value."""
    description = f"{LabelOptions.model_fields[field].description} {extra_help}".strip()
    return Option("--" + field.replace("_", "-"), metavar=metavar, help=description)


def read_settings(data_dir: Path | None) -> "Settings":
    """The service's settings from the environment, with `data_dir` in place of TILELABEL_DATA_DIR if it is given."""
    from jobstore.settings import ENVIRONMENT_PREFIX, Settings

    try:
        return Settings(data_dir=data_dir) if data_dir else Settings()
    except ValidationError as error:
        errors = []
        for entry in error.errors():
            variable = f"{ENVIRONMENT_PREFIX}{entry['loc'][0]}".upper()
            errors.append({**entry, "loc": [variable]})
        raise BadOptionError(f"bad setting {describe_invalid(errors)}") from None
