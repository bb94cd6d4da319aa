"""Chunks from fields of any numeric type that go by name, as those of a PLY file and of a caller's arrays do."""

from collections.abc import Iterable, Mapping

import numpy as np

from api_schemas.model_card import ATTRIBUTE_FIELDS, HIGHEST_SOURCE_CODE, NO_LABEL
from api_schemas.options import Attribute
from tilelabel.formats.cloud import Chunk

HIGHEST_CLASS = 255
HIGHEST_RETURN_NUMBER = 15
_FLOAT32_LIMIT = 2**17  # past it, float32 has steps of more than a hundredth


def attributes_among(roles: Iterable[str]) -> set[Attribute]:
    """The attributes whose fields are all present."""
    present = set(roles)
    return {attribute for attribute, fields in ATTRIBUTE_FIELDS.items() if present.issuperset(fields)}


def build_chunk(xyz: np.ndarray, fields: Mapping[str, np.ndarray], attributes: dict[Attribute, np.ndarray]) -> Chunk:
    """`fields` holds (N,) values by role, such as `return_number`. What is absent or not a valid code reads as 0."""

    def codes(role: str, highest: int, blank: int = 0) -> np.ndarray:
        if role not in fields:
            return np.full(xyz.shape[1], blank, np.min_scalar_type(highest))
        return as_codes(fields[role], highest, blank)

    return_number = codes("return_number", HIGHEST_RETURN_NUMBER)
    number_of_returns = codes("number_of_returns", HIGHEST_RETURN_NUMBER)
    return Chunk(
        xyz=xyz,
        returns=return_number | number_of_returns << 4,
        classes=codes("classification", HIGHEST_CLASS),
        labels=codes("classification", HIGHEST_SOURCE_CODE, NO_LABEL),
        withheld=codes("withheld", 1) != 0,
        attributes=attributes,
    )


def as_codes(values: np.ndarray, highest: int, blank: int = 0) -> np.ndarray:
    """The values as unsigned integers, with `blank` for those that are not whole numbers from 0 to `highest`."""
    codes = np.where(whole_numbers(values, highest), values, np.uint16(blank))
    return codes.astype(np.min_scalar_type(highest))


@np.errstate(invalid="ignore")
def whole_numbers(values: np.ndarray, highest: int) -> np.ndarray:
    """Mask of the values that are whole and from 0 to `highest`."""
    return np.asarray((values >= 0) & (values <= np.int64(highest)) & (values == np.floor(values)))


def too_large_for_float32(coordinates: np.ndarray) -> bool:
    """Whether most of (axes, N) points lie where float32 cannot hold centimetres."""
    is_too_large = (np.abs(coordinates) > _FLOAT32_LIMIT).any(0)
    return bool(is_too_large.sum() > coordinates.shape[1] / 2)
